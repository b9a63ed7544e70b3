// What the operator of this tab may do. The proxy enforces it; the page only leaves out what would be refused.
import { h } from './dom.js';

/**
 * @typedef {'look' | 'stop' | 'see_rows' | 'approve' | 'lift' | 'remove' | 'administer'} Right
 * @typedef {{name: string, role: string, connections: string[] | null, may: Right[]}} Operator
 * @typedef {{kind: string, approvers?: number, votes?: {operator: string}[]}} Card
 */

/** @type {Operator} */
export const operator = { name: '', role: '', connections: null, may: [] };

/** @param {Right} right */
export const may = (right) => operator.may.includes(right);

/** @param {Card} card */
export const mayApprove = ({ kind }) => may(kind === 'admin' ? 'administer' : 'approve');

/**
 * Whether the operator may let writes run with no card, by a mode, a rule or an approval of a session.
 * @param {{approvers?: number}} subject A card or a connection.
 */
export const mayWaive = ({ approvers }) => may('administer') && !(approvers > 1);

/** @param {Card} card */
export const hasVoted = ({ approvers, votes }) => approvers > 1 && (votes ?? []).some((vote) => vote.operator === operator.name);

/**
 * Says who has approved a card that needs several people.
 * @param {Card} card
 */
export const tallyLine = ({ approvers, votes = [] }) => approvers > 1 && h('p.tally',
  h('strong', `${votes.length} of ${approvers} approvals`), votes.length > 0 && `: ${votes.map((vote) => vote.operator).join(', ')}`);
