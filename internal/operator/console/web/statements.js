// A request's SQL and values. Executions of one text in a row share the text and a table of values.
import { verbsOf } from './api.js';
import { sqlBox, value } from './code.js';
import { fill, h, section, table } from './dom.js';
import { plural } from './format.js';
import { numbersWith, outcomeBadge } from './outcome.js';
import { paged } from './pager.js';

function group(statements) {
  const groups = [];
  statements.forEach((statement, index) => {
    const last = groups.at(-1);
    if (last?.sql === statement.sql && last.body === statement.body) last.executions.push(statement);
    else groups.push({ sql: statement.sql, body: statement.body, first: index + 1, executions: [statement] });
  });
  return groups;
}

function values({ executions, first }, dialect) {
  const count = executions.reduce((most, { params }) => Math.max(most, params?.length ?? 0), 0);
  if (count === 0) return null;
  const name = (index) => `${dialect === 'mysql' ? '?' : '$'}${index + 1}`;
  if (executions.length === 1) {
    return paged(executions[0].params, 200, 'Values', (params, from) =>
      h('dl.values', params.map((param, index) => h('div', h('dt', name(from + index)), h('dd', value(param))))));
  }
  const headings = ['#', ...Array.from({ length: count }, (_, index) => name(index))];
  return paged(executions, Math.min(20, Math.ceil(1000 / count)), 'Executions', (page, from) =>
    table('Values', headings, page.map(({ params }, index) =>
      h('tr', h('th', { scope: 'row' }, first + from + index), params?.map((param) => h('td', value(param)))))));
}

// The tally keeps one DROP among 10,000 INSERTs from hiding on a page that nobody opens.
function tally(groups, dialect) {
  const element = h('span', 'counting…');
  verbsOf(groups.map(({ sql }) => sql), dialect).then((verbs) => {
    const counts = new Map();
    verbs.forEach((verb, index) => counts.set(verb, (counts.get(verb) ?? 0) + groups[index].executions.length));
    fill(element, [...counts].map(([verb, count]) => `${count.toLocaleString('en')} × ${verb}`).join(', '));
  }, () => fill(element, 'not counted; read every page'));
  return element;
}

function extent(sql) {
  const lines = sql.split('\n').length;
  return (lines > 12 || sql.length > 1000) && `${plural(lines, 'line')}, ${plural(sql.length, 'character')}`;
}

function outcomes({ executions, first }) {
  const all = new Set(executions.map(({ outcome }) => outcome));
  const found = [...all].filter(Boolean);
  return found.length > 0 && h('p.caption.outcomes', found.map((outcome) =>
    [outcomeBadge(outcome), ' ', all.size > 1 && numbersWith(outcome, executions, first), ' ']));
}

function drawGroup(item, dialect, numbered) {
  const last = item.first + item.executions.length - 1;
  const number = numbered && (last > item.first ? `#${item.first}–${last}` : `#${item.first}`);
  const caption = [number, extent(item.sql)].filter(Boolean).join(' · ');
  return h('div.statement', { 'data-first': item.first },
    caption && h('p.caption', caption),
    sqlBox(item.sql, dialect),
    item.body && [h('p.caption', ['which runs', extent(item.body)].filter(Boolean).join(' · ')), sqlBox(item.body, dialect)],
    values(item, dialect),
    (numbered || item.executions.length > 1) && outcomes(item));
}

export function statementsPart(title, statements, dialect) {
  if (!statements?.length) return null;
  const groups = group(statements);
  return section(title, statements.length > 1 && tally(groups, dialect),
    paged(groups, 10, 'Texts', (page) => page.map((item) => drawGroup(item, dialect, groups.length > 1)), ({ first }) => first));
}
