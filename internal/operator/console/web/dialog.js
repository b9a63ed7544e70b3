// A modal question with one action. An error from the action is shown, and the dialog stays.
import { fill, h, notify } from './dom.js';

/** A control that approves takes no input until it has been in view for this many milliseconds. */
export const settleTime = 700;

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {unknown} content
 * @property {string} confirm The label of the action's button.
 * @property {string} [tone]
 * @property {boolean} [approves] The action cannot be taken back, so neither a double tap nor Enter in a field confirms it.
 * @property {() => Promise<unknown>} action The dialog closes when this succeeds, unless it gives `stay`.
 *
 * @typedef {object} Dialog
 * @property {(why: string) => void} withdraw Takes the action away.
 * @property {(why: string) => void} dismiss Closes the dialog.
 * @property {(confirm: string) => void} relabel
 */

export const stay = Symbol('stay');

/**
 * Focus starts on the first field or on Cancel, never on the action, so a stray Enter confirms nothing.
 * @param {Question} question
 * @returns {Dialog}
 */
export function ask({ title, content, confirm, tone = 'primary', approves = false, action }) {
  const problem = h('p.error', { role: 'alert' });
  const submit = h(`button.${tone}`);
  const cancel = h('button', { type: 'button', onclick: () => dialog.close() });
  const form = h('form', { onsubmit, onkeydown },
    h('h2', { id: 'dialog-title' }, title), h('div.content', content), h('footer', problem, cancel, submit));
  const dialog = h('dialog', { 'aria-labelledby': 'dialog-title', onclose: () => dialog.remove() }, form);
  let withdrawn = false;
  let sending = false;
  let settling = null;

  function draw() {
    submit.disabled = withdrawn || sending || settling !== null;
    submit.ariaBusy = sending;
    fill(submit, sending ? 'Sending…' : confirm);
    // What has been sent cannot be cancelled.
    fill(cancel, sending ? 'Close' : 'Cancel');
  }

  function settle() {
    clearTimeout(settling);
    settling = approves ? setTimeout(() => { settling = null; draw(); }, settleTime) : null;
    draw();
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (submit.disabled) return;
    sending = true;
    fill(problem);
    draw();
    try {
      if (await action() !== stay) dialog.close();
    } catch (error) {
      if (dialog.open) fill(problem, error.message);
      else notify(error.message);
    }
    sending = false;
    settle();
  }

  function onkeydown(event) {
    if (event.key !== 'Enter') return;
    const chord = event.ctrlKey || event.metaKey;
    if (event.repeat || chord || (approves && event.target.matches('input, select'))) event.preventDefault();
    if (!event.repeat && chord) form.requestSubmit();
  }

  dialog.addEventListener('pointerdown', () => settling !== null && settle());
  settle();
  document.body.append(dialog);
  dialog.showModal();
  (form.querySelector('input:not(.pager *), textarea, select') ?? cancel).focus({ preventScroll: true });
  return {
    withdraw(why) {
      withdrawn = true;
      fill(problem, why);
      draw();
    },
    dismiss(why) {
      if (dialog.open) notify(why);
      dialog.close();
    },
    relabel(label) {
      confirm = label;
      draw();
    },
  };
}
