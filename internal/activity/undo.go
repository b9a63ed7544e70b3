package activity

import (
	"fmt"
	"strings"
	"time"
)

// Undoable says whether a write can be taken back. On a card it is a forecast.
type Undoable struct {
	Possible bool `json:"possible"`
	// Why is the reason that it cannot.
	Why string `json:"why,omitempty"`
	// Until is when its rows expire. A card has none.
	Until *time.Time `json:"until,omitempty"`
}

// Undo is what an undo was asked to do, and what it found. It holds no value of any row.
type Undo struct {
	// Of is the request that the operator named.
	Of          string `json:"of"`
	AskedBy     string `json:"asked_by"`
	Transaction bool   `json:"transaction,omitempty"`
	SkipChanged bool   `json:"skip_changed,omitempty"`
	// Skipped is how many rows it leaves as they are, because they have changed since.
	Skipped int64 `json:"skipped,omitempty"`
	// Inexact names the columns that triggers kept from their old values, once it has run.
	Inexact []string `json:"inexact,omitempty"`
}

// Shortfalls say, in sentences, which of its rows and columns an undo has not restored.
func (u *Undo) Shortfalls() (sentences []string) {
	if u.Skipped > 0 {
		sentences = append(sentences, fmt.Sprintf("Skipped %s that changed since the write.", count(u.Skipped, "row")))
	}
	if len(u.Inexact) > 0 {
		sentences = append(sentences, fmt.Sprintf("Triggers set %s, so those values are not the old ones.", strings.Join(u.Inexact, ", ")))
	}
	return sentences
}
