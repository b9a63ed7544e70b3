// A connection's sessions. Each keeps its row and its button while its other cells change many times a second.
import { call } from './api.js';
import { ask } from './dialog.js';
import { fill, h, section, table } from './dom.js';
import { age, plural } from './format.js';
import { may } from './rights.js';

const headings = ['Id', 'Agent', 'Client', 'Backend', 'State', 'For', 'Uncommitted', 'SQL', 'Action'];

function endSession(session) {
  ask({
    title: `End session ${session.id} of ${session.agent}?`,
    content: h('p', `The client at ${session.client} is disconnected, and its open transaction is rolled back.`),
    confirm: 'End the session',
    tone: 'danger',
    action: () => call('DELETE', ['sessions', session.id]),
  });
}

const cellsOf = (session) => [
  h('th', { scope: 'row' }, session.id), h('td', session.agent), h('td', session.client), h('td', session.backend), h('td', session.state),
  h('td', age(session.since)), h('td', plural(session.uncommitted, 'write')), h('td.last-sql', h('code', { title: session.sql }, session.sql)),
];

export class SessionTable {
  #count = h('span');
  #table = table('Sessions', headings, []);
  /** @type {Map<number, {element: HTMLElement, showing?: string}>} */
  #rows = new Map();
  element = section('Sessions', this.#count, this.#table);

  update(sessions) {
    fill(this.#count, sessions.length ? `${sessions.length} open` : 'none');
    this.#table.hidden = sessions.length === 0;
    const open = new Set(sessions.map(({ id }) => id));
    for (const [id, { element }] of this.#rows) {
      if (open.has(id)) continue;
      element.remove();
      this.#rows.delete(id);
    }
    for (const session of sessions) {
      const row = this.#rows.get(session.id) ?? this.#add(session);
      const json = JSON.stringify(session);
      if (row.showing !== json) cellsOf(session).forEach((cell, index) => row.element.children[index].replaceWith(cell));
      row.showing = json;
    }
  }

  #add(session) {
    const row = { element: h('tr', cellsOf(session), h('td.action', may('remove') && h('button.quiet', { onclick: () => endSession(session) }, 'End…'))) };
    this.#table.querySelector('tbody').append(row.element);
    this.#rows.set(session.id, row);
    return row;
  }
}
