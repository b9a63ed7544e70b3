// The log, a page at a time. It asks every two seconds rather than following the stream, which
// on a busy proxy carries thousands of reads a second.
import { changedRows, entryPage } from './api.js';
import { contextPart, outcomePart, sqlParts, transactionPart, warningsPart } from './details.js';
import { badge, byId, facts, fill, h } from './dom.js';
import { addressOf, choose, chosen, queryOf } from './filters.js';
import { excerpt, moment } from './format.js';
import { impactPart } from './impact.js';
import { on } from './live.js';
import { authorOf, decidersOf, progress, standingBadge, whatStands } from './outcome.js';
import { rowHistory, rowsPart } from './rows.js';
import { undoPart } from './undo.js';

const limit = 100;
const interval = 2000;
// A search waits so long for the next key.
const typingTime = 200;

// By id: {element, version, changes}.
let rows = new Map();
let loading = new AbortController();
let timer;
// The filters and the page that the address names.
let choices = new URLSearchParams();
// What the row's history and the links to other pages last showed.
let historyVersion;
let pagesVersion;

function drawDetails(entry) {
  if (entry.action && !entry.undo) {
    return facts([['Action', entry.reason], ['Connection', entry.connection], ['By', entry.decided_by], ['At', moment(entry.time)]]);
  }
  return [
    entry.status === 'pending' && h('p', h('a', { href: `#/inbox/${encodeURIComponent(entry.id)}` }, 'Decide on it in the inbox')),
    undoPart(entry), warningsPart(entry), sqlParts(entry), outcomePart(entry), rowsPart(entry), entry.status !== 'pending' && impactPart(entry),
    transactionPart(entry), contextPart(entry),
  ];
}

const column = (name, text) => h(`span.${name}`, { title: text || null }, text);

function drawRow(element, entry) {
  const body = h('div.body');
  const expand = () => element.open && fill(body, drawDetails(entry));
  const action = entry.action && !entry.undo;
  fill(element,
    h('summary', moment(entry.time),
      h('span', action ? badge('operator') : standingBadge(entry)),
      h('span.muted.kind', action ? entry.tool : entry.kind),
      column('where', entry.connection), column('who', authorOf(entry)), column('by', decidersOf(entry) && `by ${decidersOf(entry)}`),
      action ? h('span.text', entry.reason) : h('code.text', whatStands(entry) && h('strong', whatStands(entry), ' '), excerpt(entry))),
    body);
  element.ontoggle = expand;
  expand();
}

// While the operator points at the list or has an entry open, entries change but none is added.
const reading = () => byId('entries').querySelector('details[open]') || (matchMedia('(hover: hover)').matches && byId('entries').matches(':hover'));

function drawPages(next) {
  const pageAt = (before) => addressOf([...chosen(), ...(before ? [['before', before]] : [])]);
  const version = `${choices} ${Boolean(next)}`;
  if (pagesVersion !== version) {
    fill(byId('pages'), choices.has('before') && h('a', { href: pageAt() }, 'Newest'), next && h('a', { rel: 'next' }, 'Older'));
  }
  pagesVersion = version;
  byId('pages').querySelector('[rel=next]')?.setAttribute('href', pageAt(next));
}

function draw({ entries, next }, filtersChanged) {
  const paused = !filtersChanged && rows.size > 0 && reading();
  const current = new Map();
  for (const entry of entries) {
    if (paused && !rows.has(entry.id)) continue;
    const row = rows.get(entry.id) ?? { element: h('details') };
    const version = progress(entry);
    if (row.version !== version) drawRow(row.element, entry);
    current.set(entry.id, Object.assign(row, { version }));
  }
  if (paused) {
    fill(byId('activity-state'), 'Paused while you read.');
    return;
  }
  // Rows that stay are not moved, so they keep the focus.
  for (const [id, { element }] of rows) if (!current.has(id)) element.remove();
  const list = byId('entries');
  [...current.values()].forEach(({ element }, index) => {
    if (list.children[index] !== element) list.insertBefore(element, list.children[index] ?? null);
  });
  rows = current;
  drawPages(next);
  const order = choices.has('before') ? 'Older entries, newest first.' : 'Live, newest first.';
  fill(byId('activity-state'), rows.size ? `${order}${next ? ` The list is cut at ${limit}; “Older” has the next.` : ''}` : 'No entry matches.');
}

function reveal(id) {
  const element = rows.get(id)?.element;
  if (!element) return;
  element.open = true;
  element.scrollIntoView({ block: 'nearest' });
  element.firstChild.focus();
}

// The changes of the row whose history is shown, by the entry's id and progress.
let rowChanges = new Map();

async function drawRowHistory(entries, signal) {
  const [table, key] = [choices.get('table'), choices.get('key')];
  const nameOf = (entry) => JSON.stringify([table, key, entry.id, progress(entry)]);
  const shown = key ? entries : [];
  const version = shown.map(nameOf).join();
  if (version === historyVersion) return;
  const known = new Map();
  for (const entry of shown) known.set(nameOf(entry), rowChanges.get(nameOf(entry)) ?? await changedRows(entry.id, { table, key }, signal));
  signal.throwIfAborted();
  [rowChanges, historyVersion] = [known, version];
  fill(byId('row-history'), shown.length > 0 && rowHistory(table, key, shown.map((entry) => ({ entry, changes: known.get(nameOf(entry)) })), reveal));
}

function cancel() {
  clearTimeout(timer);
  loading.abort();
}

async function load(filtersChanged) {
  cancel();
  if (byId('activity').hidden) return;
  const { signal } = (loading = new AbortController());
  try {
    if (!document.hidden) {
      const query = queryOf(choices);
      query.set('limit', limit);
      const page = await entryPage(query, signal);
      draw(page, filtersChanged);
      filtersChanged = false;
      await drawRowHistory(page.entries, signal);
    }
  } catch (error) {
    if (signal.aborted) return;
    // The entries of other filters must not pass for an answer.
    if (filtersChanged) {
      draw({ entries: [] }, true);
      historyVersion = undefined;
      fill(byId('row-history'));
    }
    fill(byId('activity-state'), h('span.error', error.message));
  }
  timer = setTimeout(load, interval, filtersChanged);
}

function remember(current) {
  choices = current;
  document.querySelector('[data-view=activity]').href = addressOf(choices);
}

/** @param {string} [address] The part of the address that addressOf makes of the filters. */
export function show(address) {
  remember(new URLSearchParams(address));
  choose(choices);
  byId('activity').scrollTop = 0;
  load(true);
}

export function start() {
  const filters = byId('filters');
  filters.oninput = () => {
    remember(chosen());
    history.replaceState(null, '', addressOf(choices));
    cancel();
    timer = setTimeout(load, typingTime, true);
  };
  filters.onsubmit = (event) => event.preventDefault();
  on('connections', (connections) => {
    const select = filters.elements.connection;
    const names = connections.map(({ name }) => name);
    if (select.dataset.names === names.join()) return;
    const current = select.value;
    select.dataset.names = names.join();
    fill(select, [...new Set(['', ...names, current])].map((name) => h('option', { value: name, selected: name === current }, name || 'any')));
  });
}
