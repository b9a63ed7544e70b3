// One request on the desk. Its buttons keep their place whatever the text above them does.
import { alwaysAllow, approve, edit, limit, reject } from './decisions.js';
import { contextPart, outcomePart, sqlParts, transactionPart, warningsPart } from './details.js';
import { badge, fill, h, notify } from './dom.js';
import { countdown } from './format.js';
import { impactPart } from './impact.js';
import { state } from './live.js';
import { progress, standingBadge } from './outcome.js';

// A card takes no decision until it has been in view, with no key or click, for this long.
const settleTime = 700;

const actions = [
  { key: 'a', label: 'Approve', button: 'button.primary' },
  { key: 'r', label: 'Reject', button: 'button.danger', open: reject },
  { key: 'e', label: 'Edit', button: 'button', open: edit, offered: (card) => card.editable },
  { key: 'A', label: 'Always allow', button: 'button', open: alwaysAllow, offered: (card) => card.rules?.length },
  { key: 'b', label: 'Bound rows', button: 'button', open: limit, offered: (card) => card.kind === 'edit' },
];

export class Card {
  #entry;
  #held;
  #settled = false;
  #settling;
  #sending = false;
  #dialog;
  #status = h('div.status');
  #outcome = h('div');
  #sql = h('div');
  #impact = h('div');
  #transaction = h('div');
  #buttons = new Map(actions.map((action) => [action,
    h(action.button, { 'aria-keyshortcuts': action.key.replace(/[A-Z]/, 'Shift+$&'), 'data-key': action.key, onclick: () => this.#act(action) }, action.label)]));

  constructor(entry, held) {
    this.element = h('article.card', { 'data-id': entry.id, 'aria-labelledby': 'card-title', tabindex: -1 },
      h('header',
        h('div.subject',
          h('h2', { id: 'card-title' }, entry.tool, ' ', h('span.tables', entry.tables?.join(', '))),
          h('p', badge(entry.kind), ' from ', h('strong', entry.agent), ' on ', h('strong', entry.connection))),
        this.#status),
      h('div.body', { tabindex: 0, role: 'group', 'aria-label': 'The request' },
        this.#outcome, warningsPart(entry), this.#sql, this.#impact, this.#transaction, contextPart(entry)),
      h('footer', [...this.#buttons.values()]));
    this.update(entry, held);
    this.settle();
  }

  get id() {
    return this.#entry.id;
  }

  // update redraws only what can have changed, so scrolling and paging through the SQL survive it.
  update(entry, held) {
    const previous = this.#entry;
    [this.#entry, this.#held] = [entry, held];
    if (!previous || progress(previous) !== progress(entry)) fill(this.#sql, sqlParts(entry));
    if (previous?.status !== entry.status) fill(this.#transaction, transactionPart(entry));
    // The log has no sample rows, so an ended card keeps the preview that it had.
    if (entry !== previous && (!previous || held)) fill(this.#impact, impactPart(entry));
    if (entry !== previous) fill(this.#outcome, outcomePart(entry));
    fill(this.#status, statusOf(entry, held), held && h('span.muted', 'left to decide'));
    this.element.dataset.status = held ? 'held' : entry.status;
    if (!held) this.#dialog?.withdraw('This request has ended.');
    this.drawButtons();
  }

  drawButtons() {
    const open = this.#held && this.#settled && !this.#sending && state.fresh;
    for (const [action, button] of this.#buttons) button.disabled = !open || (action.offered && !action.offered(this.#entry));
  }

  // settle starts the quiet time again.
  settle() {
    this.#settled = false;
    clearTimeout(this.#settling);
    this.#settling = setTimeout(() => {
      this.#settled = true;
      this.drawButtons();
    }, settleTime);
    this.drawButtons();
  }

  // touch reports a key or a click. One that comes too early was meant for something else.
  touch() {
    if (!this.#settled) this.settle();
  }

  press(key) {
    const action = actions.find((candidate) => candidate.key === key);
    if (action) this.#buttons.get(action).click();
    return Boolean(action);
  }

  // close is called when the card leaves the desk.
  close() {
    this.#dialog?.withdraw('This request is no longer in view.');
  }

  async #act(action) {
    if (action.open) {
      this.#dialog = action.open(this.#entry);
      return;
    }
    this.#sending = true;
    this.drawButtons();
    try {
      await approve(this.#entry);
    } catch (error) {
      notify(error.message);
      this.#sending = false;
      this.drawButtons();
    }
  }
}

// statusOf is a countdown, or how the request ended as far as that is known yet.
export function statusOf(entry, held) {
  if (held) return countdown(entry.deadline);
  return entry.status === 'pending' ? badge('ended') : standingBadge(entry);
}
