package approvals

import (
	"slices"
	"sync"
	"time"

	"writegate/internal/activity"
	"writegate/internal/engine"
)

// hold is a card in a Memory, whose mutex guards outcome.
type hold struct {
	queue    *Memory
	outcome  Outcome
	deadline time.Time
	timer    *time.Timer
	// validate is set once, on the way to Pending.
	validate func(Decision) error
	done     chan struct{}

	confirm   sync.Once
	confirmed chan struct{}
	result    error
}

// move is the only place where a state changes. It reports whether the transition was allowed.
func (h *hold) move(next State) bool {
	if !h.outcome.State.leadsTo(next) {
		return false
	}
	q := h.queue
	q.stale = q.stale || h.outcome.State == Pending || next == Pending
	h.outcome.State = next
	if next.final() {
		h.timer.Stop()
		q.holds = slices.DeleteFunc(q.holds, func(other *hold) bool { return other == h })
		close(h.done)
	}
	return true
}

func (h *hold) withdraw(cause *engine.Denial) bool {
	won := h.move(Withdrawn)
	if won {
		h.outcome.Cause = cause
	}
	return won
}

func (h *hold) Show(validate func(Decision) error) {
	h.queue.locked(func() {
		if h.move(Pending) {
			h.validate = validate
		}
	})
}

func (h *hold) Update(change func(*activity.Entry)) (changed bool) {
	h.queue.locked(func() {
		if changed = !h.outcome.State.final(); changed {
			// Copies of the card are in readers' hands, and share these slices.
			card := &h.outcome.Card
			card.Statements, card.Warnings = slices.Clone(card.Statements), slices.Clone(card.Warnings)
			change(card)
			h.queue.stale = h.queue.stale || h.outcome.State == Pending
		}
	})
	return changed
}

func (h *hold) Withdraw(cause *engine.Denial) (won bool) {
	h.queue.locked(func() { won = h.withdraw(cause) })
	return won
}

func (h *hold) Done() <-chan struct{} { return h.done }

func (h *hold) Wait() (outcome Outcome) {
	<-h.done
	h.queue.locked(func() { outcome = h.outcome })
	return outcome
}

func (h *hold) Confirm(err error) {
	h.confirm.Do(func() {
		h.Withdraw(engine.ErrCancelled)
		h.result = err
		close(h.confirmed)
	})
}
