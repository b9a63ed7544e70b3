// What an operator reads before the SQL. The proxy words all of it.
import { badge, h, section } from './dom.js';
import { paged } from './pager.js';

/**
 * @typedef {{first: number, last: number, kind: string, text: string}} Danger
 * @typedef {{title: string, total?: string, exact: boolean, dangers?: Danger[]}} Summary
 * @typedef {{tool: string, summary?: Summary, statements: object[], bound?: string, access?: object}} Summarized
 */

const harms = { loses_data: 'loses data', unknown: 'effect unknown', rewrites_table: 'rewrites a table', blocks_application: 'blocks the application' };

/** @param {Summarized} entry */
export const titleOf = ({ summary, tool, access }) => (access ? (summary ? `Plan: ${summary.title}` : 'Request for access') : summary?.title ?? tool);

/** @param {Summarized} entry */
export const boundLine = ({ bound }) => bound && h('p.bound', h('span.muted', 'Bound: '), bound);

/**
 * Lists the destructive statements, gravest first.
 * @param {Summarized} entry
 * @param {(number: number) => void} [jump] Brings a statement into view.
 */
export function dangersPart({ summary, statements }, jump) {
  const dangers = summary?.dangers;
  if (!dangers) return null;
  const draw = ({ first, last, kind, text }) => {
    const number = statements.length > 1 && (last > first ? `#${first}–${last}` : `#${first}`);
    return h('p.danger-line', h('span', badge(harms[kind] ?? kind, kind === 'loses_data' ? 'failed' : 'write'), ' ', text),
      number && (jump ? h('button', { type: 'button', onclick: () => jump(first) }, `Go to ${number}`) : h('span.caption', number)));
  };
  return section('Destructive', null, paged(dangers, 5, 'Statements', (page) => page.map(draw)));
}
