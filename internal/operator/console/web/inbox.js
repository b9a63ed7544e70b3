// The inbox: a queue that only grows at its end, and a desk that shows one card. Only the operator
// replaces the card on the desk, so no click or key can land on one that they have not chosen.
import { call } from './api.js';
import { Card, statusOf } from './card.js';
import { badge, byId, fill, h } from './dom.js';
import { drafts } from './edit.js';
import { excerpt, plural } from './format.js';
import { rowsTouched } from './impact.js';
import { on, state } from './live.js';
import { titleOf } from './summary.js';

// An ended request stays in the queue this long.
const lingering = 60_000;

// By id, in order of arrival: {entry, held, endedAt, link, status, weight}.
const items = new Map();
let card = null;
let wantedId;

const shown = () => !byId('inbox').hidden;

// The first statement of a batch says little, so a batch goes by its title.
const gist = (entry) => (entry.statements?.length > 1 ? `[${plural(entry.statements.length, 'statement')}] ${titleOf(entry)}` : excerpt(entry));

function record(entry, held) {
  if (!items.has(entry.id)) {
    const status = h('span.status');
    const weight = h('span.weight');
    const link = h('a.item', { href: `#/inbox/${encodeURIComponent(entry.id)}` },
      h('span.line', badge(entry.kind), h('span.who', `${entry.agent} on ${entry.connection}`), status),
      h('code', gist(entry)), weight);
    byId('queue').append(link);
    items.set(entry.id, { link, status, weight });
  }
  const item = Object.assign(items.get(entry.id), { entry, held });
  if (entry.proposal) fill(item.link.querySelector('code'), gist(entry));
  item.endedAt = held ? null : item.endedAt ?? Date.now();
  item.link.classList.toggle('ended', !held);
  fill(item.status, statusOf(entry, held));
  const warnings = entry.warnings?.length ?? 0;
  fill(item.weight, held && [entry.summary?.dangers && h('strong.error', 'destructive'), entry.repeats && h('strong', 'repeat'),
    warnings > 0 && h('strong', plural(warnings, 'warning')), rowsTouched(entry)]);
  if (card?.id === entry.id) card.update(entry, held);
}

// learnOutcome asks again while the request may still change.
async function learnOutcome(id) {
  const entry = await call('GET', ['requests', id]).catch(() => null);
  if (!items.has(id) || items.get(id).held) return;
  if (entry) record(entry, false);
  if (!entry || entry.outcome === 'open' || ['pending', 'approved', 'running'].includes(entry.status)) {
    setTimeout(learnOutcome, Math.min(250 + (Date.now() - items.get(id).endedAt) / 2, 10_000), id);
  }
}

function onPending(ids) {
  for (const [id, item] of items) {
    if (!item.held || ids.includes(id)) continue;
    record(item.entry, false);
    learnOutcome(id);
  }
  if (!card && !wantedId) open(ids[0]);
}

function clearDesk(title, text) {
  card?.close();
  card = null;
  fill(byId('desk'), h('div.empty', h('img', { src: 'icon.svg', alt: '', width: 48, height: 48 }), h('h2', title), h('p.muted', text)));
}

function open(id) {
  if (id && card?.id === id) return;
  for (const [itemId, { link }] of items) link.ariaCurrent = itemId === id ? 'true' : null;
  if (!items.has(id)) {
    clearDesk('Nothing is waiting', 'While a lock is lifted, each write appears here until you decide on it.');
    return;
  }
  const { entry, held, link } = items.get(id);
  card?.close();
  card = new Card(entry, held, () => step(1));
  fill(byId('desk'), card.element);
  if (wantedId) {
    link.scrollIntoView({ block: 'nearest', inline: 'nearest' });
    card.element.querySelector('.body').focus();
  }
}

async function openLinked(id) {
  clearDesk('Loading…', id);
  try {
    const entry = await call('GET', ['requests', id]);
    // The link may have only the start of the id.
    if (!items.has(entry.id)) {
      record(entry, false);
      learnOutcome(entry.id);
    }
    if (wantedId === id) open(entry.id);
  } catch (error) {
    if (wantedId === id) clearDesk('This request cannot be shown', error.message);
  }
}

export function show(id) {
  wantedId = id;
  if (id && !items.has(id)) openLinked(id);
  else open(id ?? state.pending[0]);
  card?.settle();
}

// step moves to the nearest held card in that direction, going round at the ends.
function step(by) {
  card?.settle();
  const ids = [...items.keys()];
  if (by < 0) ids.reverse();
  const at = ids.indexOf(card?.id);
  const next = [...ids.slice(at + 1), ...ids.slice(0, at + 1)].find((id) => items.get(id).held);
  location.hash = next ? `#/inbox/${encodeURIComponent(next)}` : '#/inbox';
  if (!next) show();
}

// These move about the page or start a chord, so they are not stray typing.
const moving = /^(Shift|Control|Alt|Meta|Tab|Arrow.*|Page.*|Home|End)$/;

function onKey(event) {
  const typing = event.target.closest('input, textarea, select') || document.querySelector('dialog[open]');
  const chord = event.ctrlKey || event.metaKey || event.altKey;
  // Enter and the space bar press a button that has the focus.
  const pressing = ['Enter', ' '].includes(event.key) && event.target.closest('button');
  if (!shown() || typing || event.repeat || chord) card?.settle();
  else if (moving.test(event.key) || pressing) card?.touch();
  else if (event.key === 'n' || event.key === 'p') step(event.key === 'n' ? 1 : -1);
  else if (card?.press(event.key)) event.preventDefault();
}

// sweep waits until the pointer and the focus are elsewhere, since removing an item moves the rest.
function sweep() {
  if (byId('queue').matches(':hover, :focus-within')) return;
  for (const [id, { held, endedAt, link }] of items) {
    if (held || id === card?.id || Date.now() - endedAt < lingering) continue;
    link.remove();
    items.delete(id);
    drafts.delete(id);
  }
}

export function start() {
  on('card', (entry) => record(entry, true));
  on('pending', onPending);
  on('fresh', () => card?.settle());
  addEventListener('keydown', onKey);
  addEventListener('pointerdown', () => card?.touch(), true);
  // After each of these, something else is under the finger, or the keys go elsewhere.
  for (const name of ['focus', 'blur', 'resize']) addEventListener(name, () => card?.settle());
  for (const name of ['cancel', 'close']) addEventListener(name, () => card?.settle(), true);
  addEventListener('click', (event) => event.target.closest('dialog') && card?.settle(), true);
  // The link is not a change of address when an ended card was opened by its own arrival.
  document.querySelector('[data-view=inbox]').addEventListener('click', () => location.hash === '#/inbox' && show());
  setInterval(sweep, 5000);
}
