// The decisions on a card. Each is bound to the id and the revision of the card it was opened for.
import { call } from './api.js';
import { sqlBox } from './code.js';
import { ask } from './dialog.js';
import { h } from './dom.js';
import { paged } from './pager.js';
import { boundLine, dangersPart } from './summary.js';

export const approve = (card, body = {}) => call('POST', ['requests', card.id, 'approve'], { ...body, revision: card.revision });

export const approveDestructive = (card) => ask({
  title: 'Approve a destructive write',
  content: [dangersPart(card), boundLine(card)],
  confirm: 'Approve',
  tone: 'danger',
  approves: true,
  action: () => approve(card),
});

export function reject(card) {
  const reason = h('input', { name: 'reason', maxlength: 1000, autocomplete: 'off' });
  return ask({
    title: card.access ? 'Reject this request' : 'Reject this write',
    content: h('label', 'Reason, which the agent will read (optional)', reason),
    confirm: 'Reject',
    tone: 'danger',
    action: () => call('POST', ['requests', card.id, 'reject'], { reason: reason.value }),
  });
}

export function alwaysAllow(card) {
  return ask({
    title: 'Approve and always allow',
    content: [
      h('p', 'From now on ', h('strong', card.agent), ' may run this on ', h('strong', card.connection),
        ' without asking, ', h('strong', 'with any values'), ' where the rule has a placeholder, whenever the lock is lifted in the present mode.'),
      dangersPart(card),
      boundLine(card),
      paged(card.rules, 10, 'Rules', (page) => page.map((rule) => sqlBox(rule, card.dialect))),
    ],
    confirm: 'Always allow',
    approves: true,
    action: () => approve(card, { always: true }),
  });
}

export function limit(card) {
  const rows = h('input', { type: 'number', name: 'rows', min: 0, max: Number.MAX_SAFE_INTEGER, required: true });
  const unlimited = h('input', { type: 'checkbox', onchange: () => { rows.disabled = unlimited.checked; } });
  return ask({
    title: 'Approve with a row bound',
    content: [
      dangersPart(card),
      h('label', 'Roll the write back if it touches more rows than', rows),
      h('label.option', unlimited, h('span', 'Let it touch any number of rows')),
    ],
    confirm: 'Approve',
    approves: true,
    action: () => approve(card, { max_rows: unlimited.checked ? 'unlimited' : rows.valueAsNumber }),
  });
}
