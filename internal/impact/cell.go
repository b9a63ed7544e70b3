package impact

import "fmt"

// These are in characters.
const (
	// cellLength is the most that a sample shows of a value.
	cellLength = 200
	// comparedLength is the most that is read of it. A read asks for one more, to learn that a value goes on.
	comparedLength = 8000
	// leadLength is how much is shown before a change that lies deep in a value.
	leadLength = 40
)

func shorten(cell *string) *string {
	if cell != nil {
		count := 0
		for i := range *cell {
			if count++; count > cellLength {
				return new((*cell)[:i] + "…")
			}
		}
	}
	return cell
}

// fromDifference drops the start that an old and a new value share, if shortening them would hide the change.
func fromDifference(before, after *string) (_, _ *string) {
	if before == nil || after == nil {
		return before, after
	}
	old, changed := []rune(*before), []rune(*after)
	shared := 0
	for shared < min(len(old), len(changed)) && old[shared] == changed[shared] {
		shared++
	}
	switch {
	case shared > comparedLength:
		return before, new(fmt.Sprintf("(not compared past its first %d characters, which do not change)", comparedLength))
	case shared < cellLength-leadLength, *before == *after, max(len(old), len(changed)) <= cellLength:
		return before, after
	default:
		return new("…" + string(old[shared-leadLength:])), new("…" + string(changed[shared-leadLength:]))
	}
}
