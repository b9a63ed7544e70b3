// Each connection's lock, mode, always-allow rules and sessions.
import { call } from './api.js';
import { sqlBox } from './code.js';
import { ask, settleTime } from './dialog.js';
import { badge, byId, fill, h, notify, section } from './dom.js';
import { countdown, plural, proxyNow } from './format.js';
import { drawGrants, liftedAgents, writable } from './grants.js';
import { on, state } from './live.js';
import { paged } from './pager.js';
import { may, mayWaive } from './rights.js';
import { SessionTable } from './sessions.js';

const modes = {
  'supervised': 'Every write waits for an approval.',
  'auto-accept-edits': 'INSERT, UPDATE and DELETE run without asking, unless they have no WHERE. Other writes wait.',
  'full-access': 'Every write runs without asking, DROP included. Only admin statements wait.',
};
const durations = { '5m': '5 minutes', '15m': '15 minutes', '1h': '1 hour', '4h': '4 hours', '8h': '8 hours' };

const ruleBound = ({ max_rows: rows }) => (rows === 'unlimited' ? 'any number of rows' : rows != null && `at most ${plural(rows, 'row')}`);
const ruleScope = (rule) => [rule.agent, rule.mode, ruleBound(rule), rule.search_path && `search path ${rule.search_path}`].filter(Boolean).join(' · ');
const drawRule = (rule, dialect, button) =>
  h('div.rule', h('div.statement', h('p.caption', ruleScope(rule)), sqlBox(rule.statement, dialect)), button);

// modeChoice offers the modes, and lists the rules that would apply under the chosen one.
function modeChoice(connection, initial) {
  const rules = h('div');
  const choice = { mode: initial };
  const choose = (mode) => {
    choice.mode = mode;
    const applying = (connection.rules ?? []).filter((rule) => rule.mode === mode);
    fill(rules, section('Always allowed in this mode', applying.length ? plural(applying.length, 'rule') : 'nothing',
      applying.map((rule) => drawRule(rule, connection.dialect))));
  };
  choose(initial);
  const options = Object.entries(modes).filter(([mode]) => mode === 'supervised' || mayWaive(connection)).map(([mode, meaning]) => h('label.option',
    h('input', { type: 'radio', name: 'mode', value: mode, checked: mode === initial, onchange: () => choose(mode) }),
    h('span', h('strong', mode), h('span.muted', meaning))));
  choice.content = [h('fieldset', h('legend', 'Mode'), options), rules];
  return choice;
}

// The proxy refuses a widening that reaches it later than this many milliseconds after the click.
const widenWithin = 5000;

// The open dialog that widens access: {name, basis, dialog}.
let widening;

// What a widening was decided on.
const basisOf = (connection) => connection && `${connection.locked} ${connection.mode}`;

// askToWiden asks about something that lets agents do more. Only a deliberate click on a current page sends it.
function askToWiden(connection, question, route, body) {
  const dialog = ask({
    ...question,
    approves: true,
    action: () => call('POST', ['connections', connection.name, route], { ...body(), not_after: new Date(proxyNow() + widenWithin) }),
  });
  widening = { name: connection.name, basis: basisOf(connection), dialog };
  checkWidening();
}

function checkWidening() {
  if (!widening) return;
  const { name, basis, dialog } = widening;
  if (!state.fresh) dialog.withdraw('The page lost touch with the proxy. Close this, and look again once it is back.');
  else if (basisOf(state.connections.find((connection) => connection.name === name)) !== basis) dialog.withdraw(`${name} has changed. Close this, and look again.`);
}

const durationChoice = () => h('select', { name: 'duration' },
  Object.entries(durations).map(([value, text]) => h('option', { value, selected: value === '1h' }, text)));

function lift(connection) {
  const [choice, duration] = [modeChoice(connection, 'supervised'), durationChoice()];
  askToWiden(connection,
    { title: `Lift the lock on ${connection.name}?`, content: [h('label', 'Lock again after', duration), choice.content], confirm: 'Lift the lock' },
    'unlock', () => ({ mode: choice.mode, duration: duration.value }));
}

function extend(connection) {
  const duration = durationChoice();
  const content = [
    h('p', 'It locks again in ', countdown(connection.until), '. It stays in ', h('strong', connection.mode), ' mode, and held requests go on waiting.'),
    h('label', 'Lock again, counted from now, after', duration)];
  askToWiden(connection, { title: `Keep ${connection.name} writable for longer?`, content, confirm: 'Extend' },
    'unlock', () => ({ mode: connection.mode, duration: duration.value, extend: true }));
}

function changeMode(connection) {
  const choice = modeChoice(connection, connection.mode);
  askToWiden(connection, { title: `Change the mode of ${connection.name}?`, content: choice.content, confirm: 'Change the mode' },
    'mode', () => ({ mode: choice.mode }));
}

function removeRule(connection, rule) {
  ask({
    title: 'Remove this rule?',
    content: drawRule(rule, connection.dialect),
    confirm: 'Remove',
    tone: 'danger',
    action: () => call('DELETE', ['connections', connection.name, 'rules', rule.id]),
  });
}

function drawHeader(connection, settling) {
  const opener = (label, open) => h('button', { disabled: !state.fresh || settling, onclick: () => open(connection) }, label);
  const lock = () => call('POST', ['connections', connection.name, 'lock']).catch((error) => notify(`Locking failed. ${error.message}`));
  const access = connection.locked ? `Writes are refused${writable(connection) ? `, except for ${liftedAgents(connection).join(', ')}` : ''}.`
    : [h('strong', connection.mode), connection.until ? [', locks again in ', countdown(connection.until)] : ', with no deadline'];
  return [
    h('div.subject',
      h('h2', connection.name, badge(writable(connection) ? 'write' : 'read-only')),
      h('p', access, h('span.muted', ` · ${connection.dialect === 'mysql' ? 'MySQL' : 'PostgreSQL'} on ${connection.listen}`))),
    h('div.buttons', connection.locked
      ? [may('lift') && opener('Lift the lock…', lift), writable(connection) && h('button.danger', { onclick: lock }, 'Lock')]
      : [connection.until && may(connection.mode === 'supervised' ? 'lift' : 'administer') && opener('Extend…', extend),
        mayWaive(connection) && opener('Change the mode…', changeMode), h('button.danger', { onclick: lock }, 'Lock')]),
    connection.approvers > 1 && h('p.muted', `Each write needs ${connection.approvers} people’s approval.`),
    connection.problem && h('p.failure', connection.problem),
    connection.upstream_problem && h('p.failure', connection.upstream_problem),
  ];
}

function drawRules(connection) {
  const rules = connection.rules ?? [];
  return section('Always allowed', rules.length ? plural(rules.length, 'rule') : 'nothing',
    paged(rules, 10, 'Rules', (page) => page.map((rule) =>
      drawRule(rule, connection.dialect, may('remove') && h('button.quiet', { onclick: () => removeRule(connection, rule) }, 'Remove…')))));
}

// By name: each panel's parts, and what each part last showed. A part is redrawn only when that changes.
const panels = new Map();

// “Lift the lock…” takes the place of “Lock”, so it takes no click until the second half of a double click has passed.
function settle(panel) {
  clearTimeout(panel.settling);
  panel.settling = setTimeout(() => {
    panel.settling = null;
    show();
  }, settleTime);
}

function drawPanel(connection) {
  if (!panels.has(connection.name)) {
    const parts = [h('header'), h('div'), h('div')];
    const sessions = new SessionTable();
    const element = h('article.panel.connection', { 'data-name': connection.name }, parts, sessions.element);
    panels.set(connection.name, { parts, showing: [], sessions, element, lockable: false, settling: null });
    byId('connection-list').append(panels.get(connection.name).element);
  }
  const panel = panels.get(connection.name);
  const { parts, showing } = panel;
  const lockable = !connection.locked || connection.grants?.length > 0;
  if (panel.lockable && !lockable) settle(panel);
  panel.lockable = lockable;
  const settling = panel.settling !== null;
  panel.sessions.update(state.sessions.filter((session) => session.connection === connection.name));
  const contents = [
    [{ ...connection, sessions: 0, pending: 0, grants: liftedAgents(connection), fresh: state.fresh, settling }, () => drawHeader(connection, settling)],
    [connection.grants, () => drawGrants(connection)],
    [connection.rules, () => drawRules(connection)],
  ];
  contents.forEach(([data, draw], index) => {
    const json = JSON.stringify(data);
    if (showing[index] !== json) fill(parts[index], draw());
    showing[index] = json;
  });
}

// Nothing moves between a press and its release, or the click would be lost.
let pressed = false;

export function show() {
  if (byId('connections').hidden || pressed) return;
  state.connections.forEach(drawPanel);
  for (const [name, { element }] of panels) {
    if (state.connections.some((connection) => connection.name === name)) continue;
    element.remove();
    panels.delete(name);
  }
}

export function start() {
  for (const name of ['connections', 'sessions', 'fresh']) on(name, show);
  for (const name of ['connections', 'fresh']) on(name, checkWidening);
  byId('connection-list').addEventListener('pointerdown', (event) => {
    pressed = event.button === 0;
  });
  // The timeout lets the click come first.
  const release = () => pressed && setTimeout(() => {
    pressed = false;
    show();
  });
  for (const name of ['pointerup', 'pointercancel', 'blur']) addEventListener(name, release);
}
