// What single agents ask for and are granted: a lifted lock, a plan, or a session without cards.
import { call } from './api.js';
import { sqlBox } from './code.js';
import { ask } from './dialog.js';
import { h, notify, section, table } from './dom.js';
import { countdown, plural } from './format.js';
import { state } from './live.js';
import { boundLine, dangersPart } from './summary.js';

/**
 * @typedef {object} Grant
 * @property {string} id
 * @property {'agent' | 'plan' | 'session'} kind
 * @property {string} agent
 * @property {string} until
 * @property {string} [mode]
 * @property {number} [session]
 * @property {string} [purpose]
 * @property {number} [writes]
 * @property {number} [sent]
 *
 * @typedef {{name: string, locked: boolean, grants?: Grant[]}} Connection
 * @typedef {{id: string, agent: string, connection: string, revision: number, purpose?: string, access?: {lifts: boolean, grants: string[]}}} Card
 */

const durations = { '5m': '5 minutes', '15m': '15 minutes', '30m': '30 minutes', '1h': '1 hour', '4h': '4 hours', '8h': '8 hours' };

/**
 * The agents that have a lifting of their own.
 * @param {Connection} connection
 */
export const liftedAgents = ({ grants }) => (grants ?? []).filter(({ kind }) => kind === 'agent').map(({ agent }) => agent);

/**
 * Whether some agent can write.
 * @param {Connection} connection
 */
export const writable = (connection) => !connection.locked || liftedAgents(connection).length > 0;

/** @param {Card} card */
export const purposePart = ({ purpose }) => purpose && section('Purpose', 'the agent’s own claim', h('p.purpose', purpose));

/** @param {Card} card */
export const grantsPart = ({ access }) => access && section('What an approval grants', null, access.grants.map((text) => h('p', text)));

/** @type {(card: Card, body: object) => Promise<unknown>} */
const approve = (card, body) => call('POST', ['requests', card.id, 'approve'], { ...body, revision: card.revision });

/** @param {Card} card */
export function approveAccess(card) {
  const connection = state.connections.find(({ name }) => name === card.connection);
  const rules = (connection?.rules ?? []).filter(({ agent, mode }) => agent === card.agent && mode === 'supervised');
  const proposed = card.proposal?.for_seconds;
  const duration = h('select', { name: 'duration' },
    proposed && h('option', { value: `${proposed}s`, selected: true }, `${plural(Math.ceil(proposed / 60), 'minute')}, as ${card.proposal.operator} asked`),
    Object.entries(durations).map(([value, text]) => h('option', { value, selected: !proposed && value === '30m' }, text)));
  return ask({
    title: card.access.lifts ? `Lift the lock on ${card.connection} for ${card.agent}?` : `Approve this request of ${card.agent}?`,
    content: [
      dangersPart(card), boundLine(card), grantsPart(card),
      card.access.lifts && section('Always allowed in this mode', rules.length ? plural(rules.length, 'rule') : 'nothing',
        rules.map((rule) => sqlBox(rule.statement, connection.dialect))),
      h('label', 'It ends after', duration),
    ],
    confirm: card.access.lifts ? 'Lift the lock' : 'Approve',
    tone: card.summary?.dangers ? 'danger' : 'primary',
    approves: true,
    action: () => approve(card, { for: duration.value }),
  });
}

/** @param {Card} card */
export const approveSession = (card) => ask({
  title: 'Approve the rest of this session',
  content: [
    h('p', 'Until it ends, or for 10 minutes, this session of ', h('strong', card.agent), ' may run every write on ', h('strong', card.connection),
      ' without asking, ', h('strong', 'DROP included'), '. Only admin statements wait.'),
    dangersPart(card),
  ],
  confirm: 'Approve the session',
  tone: 'danger',
  approves: true,
  action: () => approve(card, { session: true }),
});

/** @type {Record<Grant['kind'], (grant: Grant) => unknown>} */
const allows = {
  agent: ({ mode }) => `The lock is lifted, in ${mode} mode`,
  session: ({ session }) => `Session ${session} runs as in full-access`,
  plan: ({ id, purpose, sent = 0, writes = 0 }) =>
    [h('a', { href: `#/inbox/${encodeURIComponent(id)}` }, `Plan ${id}`), `, ${sent} of ${plural(writes, 'write')} sent: `, purpose],
};

/** @param {Connection} connection */
export function drawGrants({ name, grants }) {
  const revoke = ({ id }) => call('DELETE', ['connections', name, 'grants', id]).catch((error) => notify(`Revoking failed. ${error.message}`));
  return grants?.length > 0 && section('Granted to single agents', plural(grants.length, 'grant'),
    table('Grants', ['Agent', 'What', 'Ends in', 'Action'], grants.map((grant) =>
      h('tr', h('th', { scope: 'row' }, grant.agent), h('td', allows[grant.kind](grant)), h('td', countdown(grant.until)),
        h('td', h('button.quiet', { onclick: () => revoke(grant) }, 'Revoke'))))));
}
