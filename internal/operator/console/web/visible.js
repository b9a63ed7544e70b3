// Finds the characters that would hide or reorder text: controls, direction marks, zero-width
// characters and unusual spaces. Space, tab, newline and the CR of a CRLF are left alone.
const hidden = /(?![ \t\n]|\r\n)[\p{Cc}\p{Cf}\p{Cs}\p{Co}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;

const spell = (character) => `<U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, '0')}>`;

export const visible = (text) => text.replace(hidden, spell);

// marked is visible with each such character in an element of its own, which no text can imitate.
export function marked(text) {
  const parts = [];
  let at = 0;
  for (const match of text.matchAll(hidden)) {
    const mark = document.createElement('mark');
    mark.textContent = spell(match[0]);
    parts.push(text.slice(at, match.index), mark);
    at = match.index + match[0].length;
  }
  return [...parts, text.slice(at)];
}
