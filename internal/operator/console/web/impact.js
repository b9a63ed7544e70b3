// What a request would touch: the count, a few rows before and after, and what else would fire.
import { value } from './code.js';
import { badge, facts, h, section, table } from './dom.js';
import { plural, size } from './format.js';
import { paged } from './pager.js';

function cell(before, after) {
  if (before === undefined) return h('td', h('ins', value(after)));
  if (after === undefined) return h('td', h('del', value(before)));
  if (before === after) return h('td', value(before));
  return h('td', h('div.change', h('del', value(before)), h('span', { role: 'img', 'aria-label': 'becomes' }, '→'), h('ins', value(after))));
}

function sampleTable({ columns, rows }) {
  return table('Sample rows', ['Row', ...columns], rows.map(({ before, after }) =>
    h('tr', h('th', { scope: 'row' }, before ? (after ? 'updated' : 'deleted') : 'inserted'),
      columns.map((_, index) => cell(before?.[index], after?.[index])))));
}

// A schema change's impact has a size, and its rows are those that the table holds.
const spell = ({ rows, exact, bytes }) => `${exact ? '' : 'about '}${plural(rows, 'row')}${bytes == null ? '' : ' in the table'}`;

const count = (impact) => [h('strong', spell(impact)),
  impact.exact ? badge('exact', 'read-only') : badge(impact.estimate ? 'estimate' : 'not exact', 'write')];

const sum = (impacts) => ({ rows: impacts.reduce((rows, impact) => rows + impact.rows, 0), exact: impacts.every(({ exact }) => exact) });

// rowsTouched is the count in a few words, if every statement has one.
export function rowsTouched({ statements }) {
  const impacts = (statements ?? []).map(({ impact }) => impact);
  if (impacts.length === 0 || impacts.some((impact) => impact?.rows == null)) return null;
  return h('span', spell(impacts.length === 1 ? impacts[0] : sum(impacts)));
}

function drawImpact(impact, label) {
  const sampled = impact.sample?.rows?.length ?? 0;
  const list = (names) => names?.map((name) => h('div', name));
  return h('div.impact',
    h('p.headline', label && h('span.caption', label),
      impact.rows != null && count(impact),
      sampled > 0 && sampled < impact.rows && h('span.muted', `${sampled} shown`),
      impact.note && h('span.muted', impact.note)),
    impact.irreversible && h('p.warning', 'This table cannot roll back, so no row bound is promised.'),
    sampled > 0 && sampleTable(impact.sample),
    facts([
      ['Size', impact.bytes != null && size(impact.bytes)],
      ['Blocks', impact.blocks],
      ['Triggers', list(impact.triggers)],
      ['Cascades', list(impact.cascades)],
      ['Depended on by', list(impact.dependents)],
    ]));
}

function total(known, statements) {
  const counted = known.filter(({ impact }) => impact.rows != null);
  if (counted.length < 2) return null;
  const whole = counted.length === statements.length;
  return h('p.headline', count(sum(counted.map(({ impact }) => impact))),
    h('span.muted', whole ? 'in all' : `in the ${counted.length.toLocaleString('en')} counted of ${plural(statements.length, 'statement')}`));
}

export function impactPart({ statements, status }) {
  const known = (statements ?? []).map(({ impact }, index) => ({ impact, number: index + 1 })).filter(({ impact }) => impact);
  if (known.length === 0) return status === 'pending' && section('Impact', null, h('p.muted', 'No preview so far.'));
  return section('Impact', null, total(known, statements),
    paged(known, 5, 'Previews', (page) => page.map(({ impact, number }) => drawImpact(impact, statements.length > 1 && `#${number}`))));
}
