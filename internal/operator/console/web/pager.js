// Shows a long list a page at a time, so that every item can be reached and few are drawn.
import { fill, h } from './dom.js';

// paged calls draw(items, indexOfFirst) for the page in view. If numberOf(item) gives the number of an
// item's first statement, the pager's reveal(number) turns to that statement.
export function paged(items, perPage, noun, draw, numberOf) {
  if (items.length <= perPage) return draw(items, 0);
  const pages = Math.ceil(items.length / perPage);
  const body = h('div');
  const range = h('span');
  const field = h('input', { type: 'number', min: 1, max: pages, 'aria-label': `Page of ${noun}`, onchange: () => turn(0) });

  function turn(step) {
    const page = Math.min(Math.max((Math.floor(field.valueAsNumber) || 1) + step, 1), pages);
    const [from, to] = [(page - 1) * perPage, Math.min(page * perPage, items.length)];
    field.value = page;
    fill(range, `${noun} ${(from + 1).toLocaleString('en')}–${to.toLocaleString('en')} of ${items.length.toLocaleString('en')}`);
    fill(body, draw(items.slice(from, to), from));
  }

  turn(0);
  const step = (label, by) => h('button', { type: 'button', onclick: () => turn(by) }, label);
  const pager = h('div.pager', range, step('Previous', -1), field, step('Next', 1));
  pager.reveal = numberOf && ((number) => {
    field.value = Math.floor(items.findLastIndex((item) => numberOf(item) <= number) / perPage) + 1;
    turn(0);
  });
  return [pager, body];
}
