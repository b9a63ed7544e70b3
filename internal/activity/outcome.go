package activity

import (
	"fmt"
	"slices"
)

// Outcome is what became of a write. It is empty for what never ran, and for reads and actions.
type Outcome string

// The outcomes.
const (
	// Uncommitted is a write whose transaction is still open.
	Uncommitted Outcome = "open"
	Committed   Outcome = "committed"
	RolledBack  Outcome = "rolled_back"
	// Partial is a write of which some stands and some does not.
	Partial Outcome = "partial"
	// InDoubt is a write that may or may not stand.
	InDoubt Outcome = "unknown"
)

// Outcomes lists every outcome.
func Outcomes() []Outcome { return []Outcome{Uncommitted, Committed, RolledBack, Partial, InDoubt} }

// ParseOutcome reads an outcome's name.
func ParseOutcome(name string) (Outcome, error) {
	if !slices.Contains(Outcomes(), Outcome(name)) {
		return "", fmt.Errorf("%q is not an outcome; use one of %v", name, Outcomes())
	}
	return Outcome(name), nil
}

// And gives the outcome of two writes taken together.
func (o Outcome) And(other Outcome) Outcome {
	switch {
	case o == "" || o == other:
		return other
	case other == "":
		return o
	case o == Uncommitted || other == Uncommitted:
		return Uncommitted
	case o == InDoubt || other == InDoubt:
		return InDoubt
	default:
		return Partial
	}
}

// SetOutcome sets the entry's outcome, and Committed to match.
func (e *Entry) SetOutcome(outcome Outcome) {
	e.Outcome, e.Committed = outcome, nil
	if outcome == Committed || outcome == RolledBack {
		e.Committed = new(outcome == Committed)
	}
}

// DeriveOutcome gives an outcome to a write that was recorded without one.
func (e *Entry) DeriveOutcome() {
	ran := e.Status == Succeeded || e.Status == Failed || e.Status == Unknown
	switch {
	case e.Outcome != "" || e.Action || e.Access != nil || e.DecidedBy == "" || !ran:
	case e.Committed == nil:
		e.Outcome = InDoubt
	case *e.Committed:
		e.Outcome = Committed
	default:
		e.Outcome = RolledBack
	}
}
