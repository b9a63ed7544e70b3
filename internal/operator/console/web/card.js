// One request on the desk. Its buttons keep their place whatever the text above them does.
import { alwaysAllow, approve, approveDestructive, limit, reject } from './decisions.js';
import { contextPart, outcomePart, sqlParts, transactionPart, warningsPart } from './details.js';
import { settleTime } from './dialog.js';
import { badge, fill, h, notify } from './dom.js';
import { drafts, edit } from './edit.js';
import { countdown } from './format.js';
import { approveAccess, approveSession, grantsPart, purposePart } from './grants.js';
import { impactPart } from './impact.js';
import { state } from './live.js';
import { decisionOf, progress, standingBadge } from './outcome.js';
import { hasVoted, mayApprove, mayWaive, tallyLine } from './rights.js';
import { boundLine, dangersPart, titleOf } from './summary.js';
import { undoPart } from './undo.js';

// An approval is sent this long after its key or click, unless another key or click takes it back.
const graceTime = 1000;

// An action that can lead to an approval waits for the card to settle. Reject and Edit never wait, since the
// keys that follow them must go to their field. One that is not allowed to the operator is left out.
const actions = [
  { key: 'a', label: 'Approve', button: 'button.primary', waits: true, allowed: mayApprove, offered: (card) => !hasVoted(card) },
  { key: 'r', label: 'Reject', button: 'button.danger', open: reject },
  { key: 'e', label: 'Edit', button: 'button', open: edit, allowed: mayApprove, offered: (card) => card.editable },
  { key: 'A', label: 'Always allow', button: 'button', waits: true, open: alwaysAllow, allowed: mayWaive, offered: (card) => card.rules?.length },
  { key: 'b', label: 'Bound rows', button: 'button', waits: true, open: limit, allowed: mayApprove, offered: (card) => card.kind === 'edit' && !card.undo && !card.access },
  { key: 'S', label: 'Session', button: 'button', waits: true, open: approveSession, allowed: mayWaive, offered: (card) => !card.undo && !card.access },
];

/** @typedef {'settling' | 'ready' | 'approving' | 'sending'} Stage */

export class Card {
  #entry;
  #held;
  /** @type {Stage} */
  #stage;
  #timer;
  #action;
  #dialog;
  #title = h('h2', { id: 'card-title' });
  #kind = h('span');
  #status = h('div.status');
  #notices = h('div');
  #outcome = h('div');
  #dangers = h('div');
  #sql = h('div');
  #impact = h('div');
  #transaction = h('div');
  #terms = h('div.terms', { role: 'status' });
  #buttons = new Map(actions.map((action) => [action,
    h(action.button, { 'aria-keyshortcuts': action.key.replace(/[A-Z]/, 'Shift+$&'), 'data-key': action.key, onclick: () => this.#act(action) }, action.label)]));

  /** @param {() => void} next Opens the next held card. */
  constructor(entry, held, next) {
    this.element = h('article.card', { 'data-id': entry.id, 'aria-labelledby': 'card-title', tabindex: -1 },
      h('header',
        h('div.subject', this.#title, h('p', this.#kind, ' from ', h('strong', entry.undo?.asked_by ?? entry.agent), ' on ', h('strong', entry.connection))),
        this.#status,
        h('button.next', { onclick: next }, 'Next')),
      h('div.body', { tabindex: 0, role: 'group', 'aria-label': 'The request' },
        this.#outcome, this.#dangers, purposePart(entry), grantsPart(entry), this.#notices, this.#sql, this.#impact, this.#transaction, contextPart(entry)),
      h('footer', this.#terms, [...this.#buttons.values()]));
    this.update(entry, held);
    this.settle();
  }

  get id() {
    return this.#entry.id;
  }

  // update redraws only what can have changed, so scrolling and paging through the SQL survive it.
  update(entry, held) {
    const previous = this.#entry;
    if (held && this.#held === false) this.settle();
    [this.#entry, this.#held] = [entry, held];
    // Where several people approve, one of them may have changed the card.
    const revised = held && previous && (entry.approvers > 1 || previous.proposal) && previous.revision !== entry.revision;
    if (!previous || revised || progress(previous) !== progress(entry)) {
      fill(this.#kind, badge(entry.kind));
      fill(this.#title, titleOf(entry)).title = this.#title.textContent;
      fill(this.#dangers, dangersPart(entry, (number) => this.#jump(number)));
      fill(this.#sql, sqlParts(entry));
    }
    if (previous?.status !== entry.status) fill(this.#transaction, transactionPart(entry));
    if (entry !== previous) {
      // The log has no sample rows, so an ended card keeps the preview that it had, unless an edit ran instead.
      if (!previous || held || entry.original) fill(this.#impact, entry.statements.length > 0 && impactPart(entry));
      fill(this.#outcome, outcomePart(entry));
      fill(this.#notices, (held || !entry.original) && warningsPart(entry), undoPart(entry), held && !entry.undo && !entry.access && !entry.held_until && h('p.muted',
        'The agent’s call is no longer waiting. If you approve, the write runs when the agent sends it again, within 10 minutes.'),
      entry.rows_hidden && h('p.muted', 'Your role does not show rows.'));
    }
    fill(this.#status, statusOf(entry, held), held && h('span.muted', entry.ends_with_lock ? 'until it locks' : 'left to decide'));
    this.element.dataset.status = held ? 'held' : entry.status;
    if (!held) {
      this.#dialog?.withdraw(decisionOf(entry));
      this.#enter('ready');
    } else if (revised || (previous && (entry.max_rows ?? Infinity) > (previous.max_rows ?? Infinity))) {
      // The proxy refuses an approval of the card as it was.
      if (this.#action?.waits) this.#dialog?.dismiss('The card has changed, so it is not approved. Read it again.');
      this.settle();
    }
    this.#drawFooter();
  }

  /** Moves to a stage, and calls then() if the card is still at that stage after the delay. */
  #enter(stage, delay, then) {
    clearTimeout(this.#timer);
    this.#stage = stage;
    if (then) this.#timer = setTimeout(then, delay);
    this.#drawFooter();
  }

  #drawFooter() {
    const stage = this.#stage;
    const open = this.#held && state.fresh && stage !== 'sending';
    for (const [action, button] of this.#buttons) {
      if (this.#held || !button.hidden) button.hidden = action.allowed?.(this.#entry) === false;
      button.disabled = !open || button.hidden || (action.waits && stage !== 'ready') || (action.offered && !action.offered(this.#entry));
      if (action.open === edit) button.classList.toggle('drafted', drafts.has(this.id));
    }
    this.element.dataset.stage = stage;
    const doing = { approving: 'Approving… Any key or tap takes it back.', sending: 'Sending the approval…' }[stage];
    const held = () => (doing ? h('p.doing', doing) : [tallyLine(this.#entry), boundLine(this.#entry)]);
    const lines = h('div', this.#held ? held() : h('p', decisionOf(this.#entry)));
    if (this.#terms.textContent !== lines.textContent) fill(this.#terms, [...lines.children]);
  }

  // settle starts the quiet time again, and takes back an approval that has not been sent.
  settle() {
    if (this.#stage === 'approving') notify('Not approved. Press Approve once, and wait a second.');
    if (this.#stage !== 'sending') this.#enter('settling', settleTime, () => this.#enter('ready'));
  }

  // touch reports a click or a tap. One that comes too early was meant for something else.
  touch() {
    if (this.#stage !== 'ready') this.settle();
  }

  // press reports whether the key did anything. One that does nothing is typing meant for somewhere else.
  press(key) {
    this.touch();
    const button = this.#buttons.get(actions.find((action) => action.key === key));
    if (!button || button.disabled) {
      this.settle();
      return false;
    }
    button.click();
    return true;
  }

  // close is called when the card leaves the desk.
  close() {
    this.#dialog?.withdraw('This request is no longer in view.');
    this.touch();
  }

  #jump(number) {
    for (const pager of this.element.querySelectorAll('.pager')) pager.reveal?.(number);
    const found = [...this.#sql.querySelector('.part').querySelectorAll('.statement')].findLast(({ dataset }) => dataset.first <= number);
    found.scrollIntoView({ block: 'start' });
    found.querySelector('.sql').focus({ preventScroll: true });
  }

  #act(action) {
    const entry = this.#entry;
    const open = action.open ?? (entry.access && approveAccess) ?? (entry.summary?.dangers && approveDestructive);
    if (open) {
      this.settle();
      [this.#action, this.#dialog] = [action, open(entry)];
    } else {
      this.#enter('approving', graceTime, () => this.#send(entry));
    }
  }

  async #send(entry) {
    this.#enter('sending');
    try {
      await approve(entry);
      // The card may stay, for someone else to approve too.
      if (entry.approvers > 1) this.#enter('settling', settleTime, () => this.#enter('ready'));
    } catch (error) {
      notify(error.message);
      this.#enter('ready');
      this.settle();
    }
  }
}

// statusOf is a countdown, or how the request ended as far as that is known yet.
export function statusOf(entry, held) {
  if (held) return countdown(entry.deadline);
  return entry.status === 'pending' ? badge('ended') : standingBadge(entry);
}
