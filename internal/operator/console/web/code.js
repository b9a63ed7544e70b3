// Shows SQL and values whole. A long text is cut into blocks that the browser lays out only as they
// scroll into view, and only its start is coloured.
import { spansOf } from './api.js';
import { fill, h } from './dom.js';
import { marked } from './visible.js';

const blockSize = 8192;

// blocks cuts after a newline where there is one, and never inside a character.
function* blocks(text) {
  for (let at = 0; at < text.length;) {
    let block = text.slice(at, at + blockSize);
    if (at + blockSize < text.length) {
      block = block.slice(0, block.lastIndexOf('\n') + 1) || block.replace(/[\r\ud800-\udbff]$/, '');
    }
    yield block;
    at += block.length;
  }
}

// Where a token ends may depend on what follows the block, so the proxy is sent this much of a text.
const readLength = 32 * blockSize;

/**
 * @param {string} text
 * @param {{type: string, start: number, end: number}[]} spans
 */
function coloured(text, spans) {
  const parts = [];
  let at = 0;
  for (const { type, start, end } of spans) {
    if (start >= text.length) break;
    parts.push(marked(text.slice(at, start)), h(`span.${type}`, marked(text.slice(start, end))));
    at = end;
  }
  return [parts, marked(text.slice(at))];
}

// code shows any text at once; with a dialect it is coloured as SQL when the proxy answers.
export function code(text, dialect) {
  const [first = '', ...rest] = blocks(text);
  const start = h('span.block', marked(first));
  if (dialect) {
    // Without an answer the text stays plain.
    spansOf([text.slice(0, readLength)], dialect).then(([spans]) => fill(start, coloured(first, spans)), () => {});
  }
  return [start, rest.map((block) => h('span.block.lazy', block))];
}

export const sqlBox = (sql, dialect) => h('pre.sql', { tabindex: 0 }, code(sql, dialect));

// value keeps NULL and the empty string apart from text that spells them.
export function value(text) {
  if (text == null) return h('span.absent', 'NULL');
  return text === '' ? h('span.absent', 'empty') : h('div.value', code(text));
}
