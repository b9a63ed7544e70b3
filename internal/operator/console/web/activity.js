// The newest entries of the log. It asks every two seconds rather than following the stream, which
// on a busy proxy carries thousands of reads a second.
import { newestEntries } from './api.js';
import { contextPart, outcomePart, sqlParts, transactionPart, warningsPart } from './details.js';
import { badge, byId, facts, fill, h } from './dom.js';
import { excerpt, moment } from './format.js';
import { impactPart } from './impact.js';
import { on } from './live.js';
import { progress, standingBadge, whatStands } from './outcome.js';

const limit = 100;
const interval = 2000;

// By id: {element, version}.
let rows = new Map();
let loading = new AbortController();
let timer;

function query() {
  const filters = new URLSearchParams({ limit });
  for (const field of byId('filters').elements) {
    if (field.value.trim()) filters.set(field.name, field.type === 'datetime-local' ? new Date(field.value).toISOString() : field.value.trim());
  }
  return filters;
}

function drawDetails(entry) {
  if (entry.action) return facts([['Action', entry.reason], ['By', entry.decided_by], ['At', moment(entry.time)]]);
  return [
    entry.status === 'pending' && h('p', h('a', { href: `#/inbox/${encodeURIComponent(entry.id)}` }, 'Decide on it in the inbox')),
    warningsPart(entry), sqlParts(entry), outcomePart(entry), entry.status !== 'pending' && impactPart(entry),
    transactionPart(entry), contextPart(entry),
  ];
}

function drawRow(element, entry) {
  const body = h('div.body');
  const expand = () => element.open && fill(body, drawDetails(entry));
  const who = entry.action ? entry.decided_by : entry.agent;
  fill(element,
    h('summary', moment(entry.time),
      h('span', entry.action ? badge('operator') : standingBadge(entry)),
      h('span.muted.kind', entry.action ? entry.tool : entry.kind),
      h('span.who', [who, entry.connection].filter(Boolean).join(' on ')),
      entry.action ? h('span.text', entry.reason) : h('code.text', whatStands(entry) && h('strong', whatStands(entry), ' '), excerpt(entry))),
    body);
  element.ontoggle = expand;
  expand();
}

// While the operator points at the list or has an entry open, entries change but none is added.
const reading = () => byId('entries').querySelector('details[open]') || (matchMedia('(hover: hover)').matches && byId('entries').matches(':hover'));

function draw(entries, filtersChanged) {
  const paused = !filtersChanged && rows.size > 0 && reading();
  const current = new Map();
  for (const entry of entries.reverse()) {
    if (paused && !rows.has(entry.id)) continue;
    const row = rows.get(entry.id) ?? { element: h('details') };
    const version = progress(entry);
    if (row.version !== version) drawRow(row.element, entry);
    current.set(entry.id, { ...row, version });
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
  const more = rows.size === limit ? ` These are the newest ${limit}; set “Before” to see older ones.` : '';
  fill(byId('activity-state'), rows.size ? `Live, newest first.${more}` : 'No entry matches.');
}

async function load(filtersChanged) {
  clearTimeout(timer);
  loading.abort();
  if (byId('activity').hidden) return;
  const { signal } = (loading = new AbortController());
  try {
    if (!document.hidden) draw(await newestEntries(query(), signal), filtersChanged);
  } catch (error) {
    if (signal.aborted) return;
    fill(byId('activity-state'), h('span.error', error.message));
  }
  timer = setTimeout(load, interval, false);
}

export const show = () => load(true);

export function start() {
  const filters = byId('filters');
  filters.oninput = show;
  filters.onsubmit = (event) => event.preventDefault();
  on('connections', (connections) => {
    const select = filters.elements.connection;
    const names = connections.map(({ name }) => name);
    if (select.dataset.names === names.join()) return;
    const chosen = select.value;
    select.dataset.names = names.join();
    fill(select, h('option', { value: '' }, 'any'), names.map((name) => h('option', { value: name, selected: name === chosen }, name)));
  });
}
