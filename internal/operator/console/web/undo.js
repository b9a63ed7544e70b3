// Whether a write can be undone, the button that asks for it, and what an undo takes back.
import { call } from './api.js';
import { ask } from './dialog.js';
import { facts, h, section } from './dom.js';
import { moment, plural, proxyNow } from './format.js';
import { paged } from './pager.js';
import { may } from './rights.js';

const linkTo = (id) => h('a', { href: `#/inbox/${encodeURIComponent(id)}` }, id);

const option = (input, title, meaning) => h('label.option', input, h('span', h('strong', title), h('span.muted', meaning)));

function askToUndo(entry) {
  const transaction = h('input', { type: 'checkbox', name: 'transaction' });
  const skipChanged = h('input', { type: 'checkbox', name: 'skip_changed' });
  ask({
    title: `Undo this write on ${entry.connection}?`,
    content: [
      h('p', 'The next step is a card that shows what would be restored. Nothing changes until that card is approved.'),
      option(transaction, 'The whole transaction', 'Also undo the other writes that were committed with this one.'),
      option(skipChanged, 'Skip rows that have changed since', 'Restore the other rows. Otherwise one changed row stops the undo.'),
    ],
    confirm: 'Show the card',
    async action() {
      const card = await call('POST', ['requests', entry.id, 'undo'], { transaction: transaction.checked, skip_changed: skipChanged.checked });
      location.hash = `#/inbox/${encodeURIComponent(card.id)}`;
    },
  });
}

function standing(entry) {
  const { undoable, undone_by: undoneBy, outcome, status } = entry;
  if (undoneBy) return h('p', 'It was undone by ', linkTo(undoneBy), '.');
  if (!undoable || outcome === 'rolled_back' || (!outcome && status !== 'pending' && status !== 'approved')) return null;
  if (!undoable.possible) return h(outcome ? 'p.muted' : 'p.warning', `It cannot be undone: ${undoable.why}`);
  if (!outcome || outcome === 'open') return h('p.muted', 'It can be undone once it is committed.');
  if (undoable.until && Date.parse(undoable.until) <= proxyNow()) return h('p.muted', 'It can no longer be undone: its rows expired on ', moment(undoable.until), '.');
  return h('p.undo', may('approve') && h('button', { onclick: () => askToUndo(entry) }, 'Undo…'),
    undoable.until && h('span.muted', 'Its rows are kept until ', moment(undoable.until), '.'));
}

const takenBack = ({ undo, undoes, status }) => undo && section('Takes back', null,
  facts([['Writes', paged(undoes ?? [], 20, 'Writes', (page) => page.map((id) => [linkTo(id), ' ']))], ['Asked by', undo.asked_by],
    ['Skipped', status !== 'pending' && undo.skipped > 0 && plural(undo.skipped, 'row')]]),
  undo.inexact && h('p.warning', `Triggers set ${undo.inexact.join(', ')}, so those values are not the old ones.`));

export const undoPart = (entry) => [takenBack(entry), standing(entry)];
