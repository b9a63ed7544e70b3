package oracle

import (
	"slices"
	"strings"
	"time"
)

// shrinkTime bounds the search for a smaller culprit.
const shrinkTime = 2 * time.Minute

// symptom runs a batch in a new session, and describes what went wrong, if anything did.
type symptom func(batch []trial) string

// culprit finds the batch that shows a symptom by itself, and describes the least of it that does.
func culprit(shows symptom, batches ...[]trial) string {
	for _, batch := range batches {
		if shows(batch) != "" {
			least := shrink(shows, batch)
			return "the smallest culprit:\n" + script(least) + "gives:\n" + shows(least)
		}
	}
	return "no batch does it again by itself"
}

// shrink removes cases, then messages, then tokens, for as long as the symptom stays.
func shrink(shows symptom, batch []trial) []trial {
	deadline := time.Now().Add(shrinkTime)
	fails := func(batch []trial) bool { return time.Now().Before(deadline) && shows(batch) != "" }
	with := func(i int, one trial) []trial { return slices.Replace(slices.Clone(batch), i, i+1, one) }

	batch = minimise(batch, fails)
	for i := range batch {
		batch = with(i, minimise(batch[i], func(one trial) bool { return fails(with(i, one)) }))
		for j := range batch[i] {
			spelled := func(tokens []string) []trial {
				one := slices.Clone(batch[i])
				one[j].text = strings.Join(tokens, "")
				return with(i, one)
			}
			batch = spelled(minimise(tokenise(batch[i][j].text), func(tokens []string) bool { return fails(spelled(tokens)) }))
		}
	}
	return batch
}

// minimise tries to remove runs of items, halving their length down to one.
func minimise[S ~[]E, E any](items S, fails func(S) bool) S {
	for size := len(items) / 2; size > 0; size /= 2 {
		for end := len(items); end > 0; end -= size {
			if rest := slices.Concat(items[:max(0, end-size)], items[end:]); len(rest) > 0 && fails(rest) {
				items = rest
			}
		}
	}
	return items
}
