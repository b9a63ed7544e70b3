// Package approvals keeps held requests until the first of a decision, an expiry or a withdrawal
// ends each. It neither logs nor runs anything: that is the holder's job.
//
// A holder calls Reserve, defers Confirm, logs the card, calls Show, waits, acts on the Outcome, and
// calls Confirm with the result.
package approvals

import (
	"errors"

	"writegate/internal/activity"
	"writegate/internal/engine"
)

// Decision is an operator's answer to a card.
type Decision struct {
	Approve          bool
	Operator, Reason string
	// Always asks for always-allow rules as well.
	Always bool
	// SQL, if not empty, replaces the card's editable text.
	SQL string
	// MaxRows, if not nil, replaces the bound that the card's impact would set.
	MaxRows *int64
}

// Errors that a Queue returns.
var (
	ErrFull       = errors.New("the agent has too many requests waiting")
	ErrNotPending = errors.New("no request with that id is pending")
)

// Queue holds the cards of every connection. It is safe for concurrent use. Callers do not change
// what a returned card points to.
type Queue interface {
	// Reserve claims one of an agent's limit places for a card, or returns ErrFull. Nobody sees the
	// card yet, but it can be withdrawn, and it expires at its Deadline: at once, if it has none.
	Reserve(card activity.Entry, limit int) (Hold, error)
	// List gives the pending cards, oldest first.
	List() []activity.Entry
	Get(id string) (activity.Entry, bool)
	// Decide ends a pending card, waits for its holder's Confirm, and returns that error. An error
	// from the holder's validation leaves the card pending. A decision that lost gets ErrNotPending.
	Decide(id string, decision Decision) error
	// WithdrawAll withdraws a connection's cards, shown or not, and counts them.
	WithdrawAll(connection string, cause *engine.Denial) int
}

// Hold is one card as its holder sees it. Its methods may be called from any goroutine.
type Hold interface {
	// Show puts the card before operators, unless it has ended. validate, if not nil, may refuse a
	// decision. It runs on the operator's goroutine, perhaps for several decisions at once, and a
	// decision that it accepts may still lose.
	Show(validate func(Decision) error)
	// Update changes a card that has not ended, and reports whether it did. change may set the card's
	// fields and those of its Statements, and append to its Warnings. It must not call the queue.
	Update(change func(card *activity.Entry)) bool
	// Withdraw ends the card, and reports whether it was this call that did.
	Withdraw(cause *engine.Denial) bool
	// Done is closed when the card has ended, which frees its place.
	Done() <-chan struct{}
	// Wait blocks until then.
	Wait() Outcome
	// Confirm answers the operator's Decide: nil if the decision took effect, or why it did not. It
	// also withdraws a card that has not ended. Only the first call counts, so it can be deferred.
	Confirm(err error)
}

// Outcome is how a card ended.
type Outcome struct {
	// State is Decided, Expired or Withdrawn.
	State State
	// Card is the card as it stood at that moment.
	Card activity.Entry
	// Decision is set for Decided.
	Decision Decision
	// Cause is what Withdraw was given.
	Cause *engine.Denial
}
