// The dialog in which an operator rewrites a request, sees what the new text would do, and approves it.
import { call } from './api.js';
import { code } from './code.js';
import { approve } from './decisions.js';
import { warningsPart } from './details.js';
import { ask, stay } from './dialog.js';
import { diff } from './diff.js';
import { fill, h, section } from './dom.js';
import { plural } from './format.js';
import { impactPart } from './impact.js';
import { boundLine, dangersPart } from './summary.js';

/** @type {Map<string, string>} The text of each unfinished edit, by its card's id. */
export const drafts = new Map();

// So many unchanged lines are shown on each side of a change.
const context = 2;

/** @param {import('./diff.js').Run} run */
function drawRun({ change, text }, index, runs) {
  if (change !== 'kept') return h(change === 'added' ? 'ins' : 'del', code(text));
  const lines = text.split('\n');
  const head = index === 0 ? 0 : context + 1;
  const tail = index === runs.length - 1 ? 0 : context + 1;
  const hidden = lines.length - head - tail;
  if (hidden <= context) return code(text);
  return [code(lines.slice(0, head).join('\n')), h('span.fold', plural(hidden, 'unchanged line')), code(lines.slice(head + hidden).join('\n'))];
}

/** @returns {import('./dialog.js').Dialog} */
export function edit(card) {
  const editor = h('textarea', { name: 'sql', rows: 6, spellcheck: 'false', autocapitalize: 'off', autocorrect: 'off', required: true });
  const changes = h('pre.sql.diff', { tabindex: 0 });
  const preview = h('div.preview');
  // A textarea turns CR into LF, which can change where a comment or a value ends. The difference shows that.
  editor.value = card.editable;
  const untouched = editor.value;
  editor.value = drafts.get(card.id) ?? untouched;
  let previewed = null;
  let timer;

  const draw = () => fill(changes, diff(card.editable, editor.value).map(drawRun));

  editor.oninput = () => {
    if (editor.value === untouched) drafts.delete(card.id);
    else drafts.set(card.id, editor.value);
    previewed = null;
    fill(preview);
    dialog.relabel('Preview');
    clearTimeout(timer);
    timer = setTimeout(draw, editor.value.length > 20_000 ? 500 : 0);
  };

  async function action() {
    const sql = editor.value;
    if (sql === untouched) throw new Error('Nothing is changed. To run it as it is, cancel and approve.');
    if (previewed?.sql === sql) {
      await approve(previewed.card, { sql });
      drafts.delete(card.id);
      return null;
    }
    const answer = await call('POST', ['requests', card.id, 'preview'], { sql });
    if (editor.value !== sql) return stay;
    previewed = { sql, card: answer };
    fill(preview, boundLine(answer), warningsPart(answer), dangersPart(answer), impactPart(answer));
    preview.scrollIntoView({ block: 'start' });
    dialog.relabel('Approve the edit');
    return stay;
  }

  draw();
  const dialog = ask({
    title: 'Edit and approve',
    content: [
      h('label', 'SQL to run instead', editor),
      section('Changes', null, changes),
      preview,
      h('p.muted', 'The edit must take the same parameters. The agent is told, and the log keeps both texts. If you cancel, your draft is kept.'),
    ],
    confirm: 'Preview',
    approves: true,
    action,
  });
  return dialog;
}
