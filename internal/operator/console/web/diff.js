// The difference between two texts: line by line, and then word by word within the lines that differ.

/** @typedef {{change: 'kept' | 'removed' | 'added', text: string}} Run */

// Past so many differences a stretch of text counts as replaced.
const maxEdits = 1500;

const lines = (text) => text.match(/[^\n]*\n|[^\n]+/g) ?? [];
const words = (text) => text.match(/[\p{L}\p{N}_]+|\r\n|[^]/gu) ?? [];

/**
 * Finds the fewest removals and additions, by Myers's algorithm. Its time grows with their number.
 * @param {string[]} before
 * @param {string[]} after
 * @returns {Run[]}
 */
function align(before, after) {
  // A path has used x of before and y of after. There is one on each diagonal: the one that has got furthest.
  let paths = [];
  for (let edits = 0; edits <= maxEdits; edits++) {
    const longer = [];
    for (let diagonal = 0; diagonal <= edits; diagonal++) {
      const [removing, adding] = [paths[diagonal - 1], paths[diagonal]];
      let path = { x: 0, y: 0 };
      if (adding && (!removing || removing.x < adding.x)) path = { x: adding.x, y: adding.y + 1, from: adding, change: 'added' };
      else if (removing) path = { x: removing.x + 1, y: removing.y, from: removing, change: 'removed' };
      while (path.x < before.length && before[path.x] === after[path.y]) {
        path.x++;
        path.y++;
      }
      if (path.x >= before.length && path.y >= after.length) return retrace(path, before, after);
      longer.push(path);
    }
    paths = longer;
  }
  return [{ change: 'removed', text: before.join('') }, { change: 'added', text: after.join('') }];
}

function retrace(last, before, after) {
  const runs = [];
  for (let path = last; path; path = path.from) {
    const { from, change } = path;
    runs.push({ change: 'kept', text: before.slice(from ? from.x + Number(change === 'removed') : 0, path.x).join('') });
    if (from) runs.push({ change, text: change === 'removed' ? before[from.x] : after[from.y] });
  }
  return runs.reverse();
}

// regroup calls replace(removed, added) for each stretch between kept runs.
function regroup(runs, replace) {
  const groups = [];
  let stretch = { removed: '', added: '' };
  for (const run of runs.filter(({ text }) => text)) {
    if (run.change === 'kept') {
      groups.push(replace(stretch.removed, stretch.added), run);
      stretch = { removed: '', added: '' };
    } else {
      stretch[run.change] += run.text;
    }
  }
  return [groups, replace(stretch.removed, stretch.added)].flat(2).filter(({ text }) => text);
}

/** @returns {Run[]} */
export function diff(before, after) {
  const whole = (removed, added) => [{ change: 'removed', text: removed }, { change: 'added', text: added }];
  const byWords = (removed, added) => regroup(align(words(removed), words(added)), whole);
  const runs = [];
  for (const run of regroup(align(lines(before), lines(after)), byWords)) {
    if (runs.at(-1)?.change === run.change) runs.at(-1).text += run.text;
    else runs.push(run);
  }
  return runs;
}
