// The decisions on a card. Each is bound to the id of the card it was opened for.
import { call } from './api.js';
import { code, sqlBox } from './code.js';
import { ask } from './dialog.js';
import { diff } from './diff.js';
import { fill, h, section } from './dom.js';
import { paged } from './pager.js';

export const approve = (card, body = {}) => call('POST', ['requests', card.id, 'approve'], body);

export function reject(card) {
  const reason = h('input', { name: 'reason', maxlength: 1000, autocomplete: 'off' });
  return ask({
    title: 'Reject this write',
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
        ' without asking', card.kind === 'edit' && ', with any values', ', whenever the lock is lifted in the present mode.'),
      paged(card.rules, 10, 'Rules', (page) => page.map((rule) => sqlBox(rule, card.dialect))),
    ],
    confirm: 'Always allow',
    action: () => approve(card, { always: true }),
  });
}

export function limit(card) {
  const rows = h('input', { type: 'number', name: 'rows', min: 0, max: Number.MAX_SAFE_INTEGER, required: true });
  return ask({
    title: 'Approve with a row bound',
    content: h('label', 'Roll the write back if it touches more rows than', rows),
    confirm: 'Approve',
    action: () => approve(card, { max_rows: rows.valueAsNumber }),
  });
}

const tags = { kept: 'span', removed: 'del', added: 'ins' };

export function edit(card) {
  const editor = h('textarea', { name: 'sql', rows: 7, spellcheck: 'false', autocapitalize: 'off', autocorrect: 'off', required: true });
  const changes = h('pre.sql.diff', { tabindex: 0 });
  const draw = () => fill(changes, diff(card.editable, editor.value).map(({ change, text }) => h(tags[change], code(text))));
  let timer;
  editor.value = card.editable;
  editor.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(draw, editor.value.length > 20_000 ? 500 : 0);
  };
  const untouched = editor.value;
  draw();
  return ask({
    title: 'Edit and approve',
    content: [
      h('label', 'SQL to run instead', editor),
      section('Changes', null, changes),
      h('p.muted', 'The edit must take the same parameters. The agent is told, and the log keeps both texts.'),
    ],
    confirm: 'Approve the edit',
    action() {
      // A textarea turns CR into LF, which can change where a comment or a value ends.
      if (editor.value === untouched) throw new Error('Nothing is changed. To run it as it is, cancel and approve.');
      return approve(card, { sql: editor.value });
    },
  });
}
