// The rows that writes changed, before and after. The proxy keeps them for a time, apart from the log.
import { changedRows } from './api.js';
import { fill, h, section, table } from './dom.js';
import { addressOf } from './filters.js';
import { moment, plural } from './format.js';
import { changeCells, changeVerb } from './impact.js';
import { authorOf, decidersOf, outcomeBadge } from './outcome.js';
import { paged } from './pager.js';
import { may } from './rights.js';

/**
 * @typedef {{before?: (string | null)[], after?: (string | null)[]}} Change
 * @typedef {{table: string, statement: number, outcome?: string, columns: string[], rows: Change[], keys: string[], omitted?: number}} TableChanges
 */

/** @param {TableChanges} changes */
function drawTable({ table: name, statement, outcome, columns, rows, keys, omitted }, batch) {
  const draw = (change, key) => h('tr',
    h('th', { scope: 'row' }, changeVerb(change), ' ', h('a', { href: addressOf({ table: name, key }), title: 'This row’s history' }, key)),
    changeCells(columns, change));
  return h('div.impact',
    h('p.headline', batch && h('span.caption', `#${statement}`), h('strong', name), outcome && outcomeBadge(outcome),
      omitted > 0 && h('span.muted', `${plural(omitted, 'more row')} not shown`)),
    paged(rows, 10, 'Rows', (page, from) => table(`Rows of ${name}`, ['Row', ...columns], page.map((change, index) => draw(change, keys[from + index])))));
}

// rowsPart fills itself in when the rows arrive. An operator who may not see rows gets nothing.
export function rowsPart({ id, outcome, statements }) {
  if (!outcome || !may('see_rows')) return null;
  const part = h('div.changed');
  changedRows(id).then(
    (all) => all.length > 0 && fill(part, section('Changed rows', null,
      paged(all, 5, 'Tables', (page) => page.map((changes) => drawTable(changes, statements.length > 1))))),
    (error) => fill(part, h('p.error', `The changed rows could not be read. ${error.message}`)));
  return part;
}

/**
 * Shows what each entry did to one row.
 * @param {{entry: object, changes: TableChanges[]}[]} writes Newest first.
 * @param {(id: string) => void} reveal Opens an entry in the list.
 */
export function rowHistory(name, key, writes, reveal) {
  // A table's columns may have changed between the writes.
  const names = [...new Set(writes.flatMap(({ changes }) => changes.flatMap(({ columns }) => columns)))];
  const who = (entry, outcome) => [
    h('th', { scope: 'row' }, h('button.quiet', { onclick: () => reveal(entry.id) }, moment(entry.time))),
    h('td', authorOf(entry)), h('td', decidersOf(entry)), h('td', outcome && outcomeBadge(outcome))];
  const lines = writes.flatMap(({ entry, changes }) => (changes.length === 0
    ? h('tr', who(entry, entry.outcome), h('td.muted', { colspan: names.length + 1 }, 'The values are no longer kept.'))
    : changes.flatMap(({ columns, rows, outcome }) => rows.map((change) => {
      const cells = changeCells(columns, change);
      return h('tr', who(entry, outcome), h('td', changeVerb(change)), names.map((column) => cells[columns.indexOf(column)] ?? h('td')));
    })).reverse()));
  return section('Row history', `${name}, key ${key}, newest first`,
    table('The row’s history', ['When', 'Who', 'Decided by', 'Outcome', 'Row', ...names], lines));
}
