// Each connection's lock, mode, always-allow rules and sessions.
import { call } from './api.js';
import { sqlBox } from './code.js';
import { ask } from './dialog.js';
import { badge, byId, fill, h, notify, section, table } from './dom.js';
import { age, countdown, plural } from './format.js';
import { on, state } from './live.js';
import { paged } from './pager.js';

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
  const options = Object.entries(modes).map(([mode, meaning]) => h('label.option',
    h('input', { type: 'radio', name: 'mode', value: mode, checked: mode === initial, onchange: () => choose(mode) }),
    h('span', h('strong', mode), h('span.muted', meaning))));
  choice.content = [h('fieldset', h('legend', 'Mode'), options), rules];
  return choice;
}

function lift(connection) {
  const choice = modeChoice(connection, 'supervised');
  const duration = h('select', { name: 'duration' },
    Object.entries(durations).map(([value, text]) => h('option', { value, selected: value === '1h' }, text)));
  ask({
    title: `Lift the lock on ${connection.name}?`,
    content: [h('label', 'Lock again after', duration), choice.content],
    confirm: 'Lift the lock',
    action: () => call('POST', ['connections', connection.name, 'unlock'], { mode: choice.mode, duration: duration.value }),
  });
}

function changeMode(connection) {
  const choice = modeChoice(connection, connection.mode);
  ask({
    title: `Change the mode of ${connection.name}?`,
    content: choice.content,
    confirm: 'Change the mode',
    action: () => call('POST', ['connections', connection.name, 'mode'], { mode: choice.mode }),
  });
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

function endSession(session) {
  ask({
    title: `End session ${session.id} of ${session.agent}?`,
    content: h('p', `The client at ${session.client} is disconnected, and its open transaction is rolled back.`),
    confirm: 'End the session',
    tone: 'danger',
    action: () => call('DELETE', ['sessions', session.id]),
  });
}

function drawHeader(connection) {
  const lock = () => call('POST', ['connections', connection.name, 'lock']).catch((error) => notify(`Locking failed. ${error.message}`));
  const access = connection.locked ? 'Writes are refused.'
    : [h('strong', connection.mode), connection.until ? [', locks again in ', countdown(connection.until)] : ', with no deadline'];
  return [
    h('div.subject',
      h('h2', connection.name, badge(connection.locked ? 'read-only' : 'write')),
      h('p', access, h('span.muted', ` · ${connection.dialect === 'mysql' ? 'MySQL' : 'PostgreSQL'} on ${connection.listen}`))),
    h('div.buttons', connection.locked
      ? h('button', { onclick: () => lift(connection) }, 'Lift the lock…')
      : [h('button', { onclick: () => changeMode(connection) }, 'Change the mode…'), h('button.danger', { onclick: lock }, 'Lock')]),
    connection.problem && h('p.failure', connection.problem),
    connection.upstream_problem && h('p.failure', connection.upstream_problem),
  ];
}

function drawRules(connection) {
  const rules = connection.rules ?? [];
  return section('Always allowed', rules.length ? plural(rules.length, 'rule') : 'nothing',
    paged(rules, 10, 'Rules', (page) => page.map((rule) =>
      drawRule(rule, connection.dialect, h('button.quiet', { onclick: () => removeRule(connection, rule) }, 'Remove…')))));
}

function drawSessions(sessions) {
  return section('Sessions', sessions.length ? `${sessions.length} open` : 'none',
    sessions.length > 0 && table('Sessions', ['Id', 'Agent', 'Client', 'Backend', 'State', 'For', 'Uncommitted', 'SQL', 'Action'], sessions.map((session) =>
      h('tr', h('th', { scope: 'row' }, session.id), h('td', session.agent), h('td', session.client), h('td', session.backend), h('td', session.state),
        h('td', age(session.since)), h('td', plural(session.uncommitted, 'write')),
        h('td', h('code', { title: session.sql }, session.sql.length > 120 ? `${session.sql.slice(0, 120)}…` : session.sql)),
        h('td', h('button.quiet', { onclick: () => endSession(session) }, 'End…'))))));
}

// By name: each panel's parts, and what each part last showed. A part is redrawn only when that changes.
const panels = new Map();

function drawPanel(connection) {
  if (!panels.has(connection.name)) {
    const parts = [h('header'), h('div'), h('div')];
    panels.set(connection.name, { parts, showing: [], element: h('article.panel.connection', { 'data-name': connection.name }, parts) });
    byId('connection-list').append(panels.get(connection.name).element);
  }
  const { parts, showing } = panels.get(connection.name);
  const sessions = state.sessions.filter((session) => session.connection === connection.name);
  const contents = [
    [{ ...connection, sessions: 0, pending: 0 }, () => drawHeader(connection)],
    [connection.rules, () => drawRules(connection)],
    [sessions, () => drawSessions(sessions)],
  ];
  contents.forEach(([data, draw], index) => {
    const json = JSON.stringify(data);
    if (showing[index] !== json) fill(parts[index], draw());
    showing[index] = json;
  });
}

export function show() {
  if (byId('connections').hidden) return;
  state.connections.forEach(drawPanel);
  for (const [name, { element }] of panels) {
    if (state.connections.some((connection) => connection.name === name)) continue;
    element.remove();
    panels.delete(name);
  }
}

export function start() {
  on('connections', show);
  on('sessions', show);
}
