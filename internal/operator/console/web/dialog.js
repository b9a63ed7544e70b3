// A modal question with one action. An error from the action is shown, and the dialog stays.
import { fill, h } from './dom.js';

// ask opens the dialog. Focus starts on the first field or on Cancel, never on the action, so a
// stray Enter confirms nothing. The result's withdraw(why) takes the action away.
export function ask({ title, content, confirm, tone = 'primary', action }) {
  const problem = h('p.error', { role: 'alert' });
  const submit = h(`button.${tone}`, confirm);
  const cancel = h('button', { type: 'button', onclick: () => dialog.close() }, 'Cancel');
  const form = h('form', { onsubmit, onkeydown },
    h('h2', { id: 'dialog-title' }, title), h('div.content', content), h('footer', problem, cancel, submit));
  const dialog = h('dialog', { 'aria-labelledby': 'dialog-title', onclose: () => dialog.remove() }, form);
  let withdrawn = false;

  async function onsubmit(event) {
    event.preventDefault();
    if (submit.disabled) return;
    submit.disabled = true;
    try {
      await action();
      dialog.close();
    } catch (error) {
      fill(problem, error.message);
      submit.disabled = withdrawn;
    }
  }

  function onkeydown(event) {
    if (event.key !== 'Enter') return;
    if (event.repeat || event.ctrlKey || event.metaKey) event.preventDefault();
    if (!event.repeat && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  }

  document.body.append(dialog);
  dialog.showModal();
  (form.querySelector('input, textarea, select') ?? cancel).focus();
  return {
    withdraw(why) {
      withdrawn = true;
      submit.disabled = true;
      fill(problem, why);
    },
  };
}
