// A word-by-word difference between two texts.
const maxCells = 1_000_000;

const words = (text) => text.match(/[\p{L}\p{N}_]+|\r\n|[^]/gu) ?? [];

// align marks the longest common subsequence as kept. Past maxCells it says that all was replaced.
function align(before, after) {
  if (before.length * after.length > maxCells) return [['removed', before.join('')], ['added', after.join('')]];
  const width = after.length + 1;
  const common = new Uint16Array((before.length + 1) * width);
  for (let i = before.length - 1; i >= 0; i--) {
    for (let j = after.length - 1; j >= 0; j--) {
      const at = i * width + j;
      common[at] = before[i] === after[j] ? common[at + width + 1] + 1 : Math.max(common[at + width], common[at + 1]);
    }
  }
  const steps = [];
  for (let i = 0, j = 0; i < before.length || j < after.length;) {
    const at = i * width + j;
    if (before[i] === after[j]) {
      steps.push(['kept', before[i++]]);
      j++;
    } else if (j === after.length || (i < before.length && common[at + width] >= common[at + 1])) {
      steps.push(['removed', before[i++]]);
    } else {
      steps.push(['added', after[j++]]);
    }
  }
  return steps;
}

// diff gives runs of {change, text}, where change is 'kept', 'removed' or 'added'.
export function diff(beforeText, afterText) {
  const [before, after] = [words(beforeText), words(afterText)];
  const shorter = Math.min(before.length, after.length);
  let head = 0;
  let tail = 0;
  while (head < shorter && before[head] === after[head]) head++;
  while (head + tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const steps = [
    ['kept', before.slice(0, head).join('')],
    ...align(before.slice(head, before.length - tail), after.slice(head, after.length - tail)),
    ['kept', before.slice(before.length - tail).join('')],
  ];
  const runs = [];
  for (const [change, text] of steps) {
    if (runs.at(-1)?.change === change) runs.at(-1).text += text;
    else if (text) runs.push({ change, text });
  }
  return runs;
}
