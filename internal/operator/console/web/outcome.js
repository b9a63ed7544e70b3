// What became of a write, in the words that the commands use.
import { badge } from './dom.js';

/**
 * @typedef {'open' | 'committed' | 'rolled_back' | 'partial' | 'unknown'} Outcome
 * @typedef {{outcome?: Outcome}} Statement
 * @typedef {{status: string, outcome?: Outcome, statements?: Statement[]}} Entry
 */

/** @type {Partial<Record<Outcome, string>>} */
const meanings = {
  open: 'Its transaction has not ended.',
  partial: 'Only some of it stands.',
  unknown: 'It may or may not stand, so check the data.',
};

/** @param {Outcome} outcome */
export const outcomeBadge = (outcome) => badge(outcome.replace('_', ' '));

/**
 * The badge of a request: its outcome if it ran a write, and its status otherwise.
 * @param {Entry} entry
 */
export const standingBadge = ({ status, outcome }) => (outcome && status !== 'running' ? outcomeBadge(outcome) : badge(status));

/**
 * Lists the statements that have an outcome, as in "#1, #3–5".
 * @param {Outcome} outcome
 * @param {Statement[]} statements
 * @param {number} first The number of the first statement.
 */
export function numbersWith(outcome, statements, first) {
  const runs = [];
  statements.forEach((statement, index) => {
    if (statement.outcome !== outcome) return;
    if (statements[index - 1]?.outcome === outcome) runs.at(-1).to = first + index;
    else runs.push({ from: first + index });
  });
  return runs.map(({ from, to }) => (to ? `#${from}–${to}` : `#${from}`)).join(', ');
}

/**
 * Names the committed statements of a request that is not committed as a whole.
 * @param {Entry} entry
 */
export function whatStands({ outcome, statements }) {
  const numbers = outcome !== 'committed' && numbersWith('committed', statements ?? [], 1);
  return numbers ? `Statements that stand: ${numbers}.` : '';
}

/** @param {Entry} entry */
export const explainOutcome = (entry) => entry.outcome && [outcomeBadge(entry.outcome), ' ', meanings[entry.outcome], ' ', whatStands(entry)];

/**
 * A text that changes whenever the entry's status or any of its outcomes does.
 * @param {Entry} entry
 */
export const progress = ({ status, outcome, statements, undone_by: undoneBy }) =>
  [status, outcome, undoneBy, statements?.map((statement) => statement.outcome)].join();

/**
 * Names each operator who approved an entry, and who or what decided on it.
 * @param {{votes?: {operator: string}[], decided_by?: string}} entry
 */
export const decidersOf = ({ votes, decided_by: by }) =>
  [...new Set([...(votes ?? []).map(({ operator }) => operator), by])].filter(Boolean).join(', ');

/**
 * Says who ended a card, and how.
 * @param {Entry & {decided_by?: string, reason?: string, kind_reason?: string, original?: Statement[]}} entry
 */
export function decisionOf({ status, decided_by: by, reason, kind_reason: kindReason, original, access, votes }) {
  if (status === 'rejected') return `Rejected by ${by || 'an operator'}${reason && reason !== kindReason ? `: ${reason}` : '.'}`;
  if (by) return `Approved by ${decidersOf({ votes, decided_by: by })}${original ? ', with an edit' : ''}.${status === 'approved' && !access ? ' It runs when the agent sends it again.' : ''}`;
  return status === 'pending' ? 'This request has ended.' : `This request has ended: ${status}.`;
}

/**
 * Says who asked for an entry: its agent, or the operator who asked for an undo.
 * @param {{agent: string, undo?: {asked_by: string}}} entry
 */
export const authorOf = ({ agent, undo }) => undo?.asked_by ?? agent;
