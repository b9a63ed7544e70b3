// Starts the page: the login, the bar at the top, and which view is shown.
import * as activity from './activity.js';
import { call, login, logOut } from './api.js';
import * as connections from './connections.js';
import { byId, fill, notify } from './dom.js';
import { writable } from './grants.js';
import * as inbox from './inbox.js';
import { follow, on, state } from './live.js';
import { admit } from './login.js';
import { may, operator } from './rights.js';

const views = { inbox, connections, activity };

function route() {
  const [, asked, id] = location.hash.split('/');
  const current = Object.hasOwn(views, asked) ? asked : 'inbox';
  for (const name of Object.keys(views)) {
    byId(name).hidden = name !== current;
    document.querySelector(`[data-view=${name}]`).ariaCurrent = name === current ? 'page' : null;
  }
  views[current].show(id);
}

function drawBar() {
  const waiting = state.pending.length;
  const lifted = state.connections.filter(writable).length;
  const locks = lifted ? `${lifted} of ${state.connections.length} writable` : 'All read-only';
  const health = state.fresh ? locks : 'Stale: reconnecting…';
  if (byId('health').textContent !== health) fill(byId('health'), health);
  byId('health').dataset.tone = state.fresh ? (lifted ? 'write' : 'read-only') : 'failed';
  fill(byId('count'), waiting).classList.toggle('some', waiting > 0);
  byId('app').classList.toggle('stale', !state.fresh);
  document.title = state.fresh && waiting ? `(${waiting}) writegate` : 'writegate';
}

// A reload of the config may change an operator's rights, which also breaks the stream.
async function checkRights() {
  const now = state.fresh && await call('GET', ['operator']).catch(() => null);
  if (now && JSON.stringify(now) !== JSON.stringify(operator)) location.reload();
}

function start(admitted) {
  Object.assign(operator, admitted);
  on('fresh', checkRights);
  // Loading afresh leaves nothing of the ended login in the page.
  login.addEventListener('ended', () => location.reload());
  fill(byId('who'), operator.name, operator.role !== 'admin' && ` (${operator.role})`);
  byId('filters').elements.key.closest('label').hidden = !may('see_rows');
  byId('logout').title = `Logged in as ${operator.name}`;
  byId('logout').onclick = () => logOut().then(() => location.reload(), (error) => notify(error.message));
  byId('lock-all').onclick = () => call('POST', ['lock'])
    .then(() => notify('Every connection is locked.'), (error) => notify(`Locking failed. ${error.message}`));
  for (const name of ['fresh', 'connections', 'pending']) on(name, drawBar);
  for (const view of Object.values(views)) view.start();
  addEventListener('hashchange', route);
  byId('login').remove();
  byId('app').hidden = false;
  route();
  follow();
}

admit(start);
