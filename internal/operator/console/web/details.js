// The parts of a request that a card and an entry in the log both show.
import { sqlBox, value } from './code.js';
import { badge, facts, h, section, table } from './dom.js';
import { age, elapsed, moment, plural } from './format.js';
import { explainOutcome } from './outcome.js';
import { paged } from './pager.js';
import { statementsPart } from './statements.js';

export const warningsPart = ({ warnings }) => warnings?.map((warning) => h('p.warning', warning));

export const sqlParts = (entry) => [
  entry.truncated && h('p.warning', 'The log keeps only the start of so long a read.'),
  statementsPart(entry.original ? 'SQL, as edited' : 'SQL', entry.statements, entry.dialect),
  statementsPart('SQL, as the agent sent it', entry.original, entry.dialect),
];

export function transactionPart({ transaction, dialect, status }) {
  if (!transaction) return null;
  const writes = transaction.writes ?? [];
  const since = status === 'pending' ? ['open for ', age(transaction.began)] : ['begun at ', moment(transaction.began)];
  return section('Its transaction', [since, `, ${plural(writes.length, 'earlier write')}`],
    paged(writes, 5, 'Writes', (page) => page.map((write) =>
      h('div.statement', h('p.caption', `${write.id} · ${plural(write.rows, 'row')}`), sqlBox(write.sql, dialect)))));
}

export function contextPart(entry) {
  const claim = [entry.speaker, entry.tokens != null && plural(entry.tokens, 'token')].filter(Boolean).join(', ');
  return section('Context', null, facts([
    [`Why it is “${entry.kind}”`, entry.kind_reason],
    ['Connection', entry.connection],
    ['Agent', entry.agent],
    ['Tables', entry.tables?.join(', ')],
    ['Database', entry.database],
    ['Search path', entry.search_path],
    ['Client', entry.client],
    ['Speaker (agent’s claim)', claim],
    ['Plan', entry.plan && h('a', { href: `#/inbox/${encodeURIComponent(entry.plan)}` }, entry.plan)],
    ['Received', moment(entry.time)],
    ['Request', entry.id],
  ]));
}

export function outcomePart(entry) {
  if (entry.status === 'pending') return null;
  const { output } = entry;
  return section('Result', null,
    facts([
      ['Outcome', explainOutcome(entry)],
      ['Status', badge(entry.status)],
      ['Decided by', entry.decided_by && [entry.decided_by, entry.decided_at && [' at ', moment(entry.decided_at)]]],
      ['Reason', entry.reason !== entry.kind_reason && entry.reason],
      ['Rows', entry.rows?.toLocaleString('en')],
      ['Row bound', entry.bound ?? entry.max_rows?.toLocaleString('en')],
      ['Took', entry.duration_ms > 0 && elapsed(entry.duration_ms)],
    ]),
    entry.error && h('p.failure', entry.error),
    output?.rows && paged(output.rows, 20, 'Rows', (page) =>
      table('Result rows', output.columns, page.map((row) => h('tr', row.map((cell) => h('td', value(cell))))))));
}
