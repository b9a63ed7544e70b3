// Shows SQL and values whole. A long text is cut into blocks that the browser lays out only as they
// scroll into view, and only its start is coloured.
import { h } from './dom.js';
import { tokens } from './lexer.js';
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

// The lexer is given the whole text, since where a token ends may depend on what follows the block.
function coloured(sql, dialect, length) {
  const parts = [];
  let plain = '';
  let left = length;
  for (const token of tokens(sql, dialect)) {
    if (left <= 0) break;
    const text = token.text.slice(0, left);
    left -= text.length;
    if (token.type === 'plain') {
      plain += text;
    } else {
      parts.push(marked(plain), h(`span.${token.type}`, marked(text)));
      plain = '';
    }
  }
  return [parts, marked(plain)];
}

// code shows any text; with a dialect it is coloured as SQL.
export function code(text, dialect) {
  const [first = '', ...rest] = blocks(text);
  return [h('span.block', coloured(text, dialect, first.length)), rest.map((block) => h('span.block.lazy', block))];
}

export const sqlBox = (sql, dialect) => h('pre.sql', { tabindex: 0 }, code(sql, dialect));

// value keeps NULL and the empty string apart from text that spells them.
export function value(text) {
  if (text == null) return h('span.absent', 'NULL');
  return text === '' ? h('span.absent', 'empty') : h('div.value', code(text));
}
