// Builds elements. Strings only ever become text nodes, with their invisible characters shown.
import { visible } from './visible.js';

const nodes = (children) => children.flat(Infinity)
  .filter((child) => child || child === 0)
  .map((child) => (child instanceof Node ? child : visible(String(child))));

// h('button.primary', {onclick}, 'Approve'). The attributes may be left out; so may a false child.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name.startsWith('on')) element.addEventListener(name.slice(2), value);
      else if (value !== false && value != null) element.setAttribute(name, value === true ? '' : value);
    }
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const node of nodes(children)) fragment.append(node);
  element.replaceChildren(fragment);
  return element;
}

export const byId = (id) => document.getElementById(id);

export const badge = (text, tone = text) => h('span.badge', { 'data-tone': tone }, text);

export const section = (title, aside, ...content) =>
  h('section.part', h('h3', title, aside && h('span.aside', aside)), content);

// facts lists [name, value] pairs, leaving out those with no value.
export const facts = (pairs) =>
  h('dl.facts', pairs.filter(([, value]) => value || value === 0).map(([name, value]) => h('div', h('dt', name), h('dd', value))));

export const table = (label, headings, rows) =>
  h('div.scroller', { tabindex: 0, role: 'group', 'aria-label': label },
    h('table', h('thead', h('tr', headings.map((text) => h('th', { scope: 'col' }, text)))), h('tbody', rows)));

let noticeTimer;

export function notify(message) {
  fill(byId('notice'), message);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => fill(byId('notice')), 6000);
}
