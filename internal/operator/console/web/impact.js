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

export const changeVerb = ({ before, after }) => (before ? (after ? 'updated' : 'deleted') : 'inserted');

export const changeCells = (columns, { before, after }) => columns.map((_, index) => cell(before?.[index], after?.[index]));

function sampleTable({ columns, rows }) {
  return table('Sample rows', ['Row', ...columns], rows.map((change) =>
    h('tr', h('th', { scope: 'row' }, changeVerb(change)), changeCells(columns, change))));
}

// A schema change's impact has a size, and its rows are those that the table holds.
const spell = ({ rows, exact, bytes }) => `${exact ? '' : 'about '}${plural(rows, 'row')}${bytes == null ? '' : ' in the table'}`;

const count = (impact) => [h('strong', spell(impact)),
  impact.exact ? badge('exact', 'read-only') : badge(impact.estimate ? 'estimate' : 'not exact', 'write')];

// rowsTouched is the count in a few words.
export function rowsTouched({ summary, statements, counting }) {
  const lone = statements?.length === 1 && statements[0].impact;
  const text = summary?.total ?? (lone?.rows == null ? counting && 'counting…' : spell(lone));
  return text && h('span', text);
}

function drawImpact(impact, label) {
  const sampled = impact.sample?.rows?.length ?? 0;
  const list = (names) => names?.map((name) => h('div', name));
  return h('div.impact',
    h('p.headline', label && h('span.caption', label),
      impact.rows != null && count(impact),
      sampled > 0 && sampled < impact.rows && h('span.muted', `${sampled} shown`),
      impact.note && h('span.muted', impact.note)),
    impact.cascaded && h('p.warning', `With what cascades it touches ${plural(impact.total_rows ?? 0, 'row')}: `,
      impact.cascaded.map(({ table: name, rows }) => `${plural(rows, 'row')} of ${name}`).join(', '), '.'),
    impact.irreversible && h('p.warning', 'This table cannot roll back, so no row bound is promised.'),
    sampled > 0 && sampleTable(impact.sample),
    impact.sample?.omitted_columns > 0 && h('p.caption', `${plural(impact.sample.omitted_columns, 'column')} not shown`),
    facts([
      ['Size', impact.bytes != null && size(impact.bytes)],
      ['Blocks', impact.blocks],
      ['Triggers', list(impact.triggers)],
      ['Cascades', list(impact.cascades)],
      ['Depended on by', list(impact.dependents)],
    ]));
}

export function impactPart({ statements, status, summary, counting }) {
  const known = (statements ?? []).map(({ impact }, index) => ({ impact, number: index + 1 })).filter(({ impact }) => impact);
  const waiting = status === 'pending';
  if (known.length === 0) return waiting && section('Impact', null, h('p.muted', counting ? 'Counting the rows…' : 'This request has no preview.'));
  const batch = statements.length > 1;
  return section('Impact', waiting && counting && 'still counting…',
    batch && summary?.total && h('p.headline', h('span.caption', 'Written in all'), h('strong', summary.total)),
    paged(known, 5, 'Previews', (page) => page.map(({ impact, number }) => drawImpact(impact, batch && `#${number}`)), ({ number }) => number));
}
