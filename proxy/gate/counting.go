package gate

import (
	"context"
	"slices"
	"time"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/impact"
	"writegate/internal/store"
)

// countingRest is how many times longer than a change to a card the pause after it is. Each change stores
// the whole card, so a long one gets its numbers in few batches.
const countingRest = 4

// stepImpact is what a preview has found of one step.
type stepImpact struct {
	step  int
	found *activity.Impact
}

// countImpacts puts a card's numbers on it as they are found. It has stopped using the session when it returns.
func (a *admission) countImpacts(ctx context.Context, id string, job impact.Job) {
	found, ended := make(chan stepImpact, len(a.outline.steps)), make(chan struct{})
	go func() {
		defer close(ended)
		defer close(found)
		defer engine.RecoverPanic(a.session.log, a.session.abort)
		impact.Preview(ctx, job, func(part, statement int, one *activity.Impact) {
			found <- stepImpact{a.outline.first[part] + statement, one}
		})
	}()
	defer func() { <-ended }()
	for first := range found {
		batch, began := []stepImpact{first}, time.Now()
		for len(found) > 0 {
			batch = append(batch, <-found)
		}
		a.showImpacts(id, batch)
		select {
		case <-ended:
		case <-time.After(countingRest * time.Since(began)):
		}
	}
}

// showImpacts puts impacts on a card that is still pending. If the store fails, the card goes without.
func (a *admission) showImpacts(id string, batch []stepImpact) {
	_, _ = a.session.gate().recorder.update(id, store.Stored, func(r *approvals.Request) error {
		if !r.Pending() || r.Call != a.call || r.Card == nil {
			return errSkip
		}
		card := *r.Card
		card.Statements, r.Card = slices.Clone(card.Statements), &card
		for _, one := range batch {
			found := r.Overrun.Correct(one.step, one.found)
			card.Statements[one.step].Impact = found
			if s := &a.outline.steps[one.step]; s.part.Verdict.Masked == "" {
				r.Statements[s.slot].Impact = s.recordable(found)
			}
		}
		r.Revise()
		r.Undoable = a.outline.forecastUndo(a.session.gate().Config().Undo, card.Statements, true)
		return nil
	})
}

// endCounting says on a card that no more numbers will come.
func (a *admission) endCounting(id string) {
	_, _ = a.session.gate().recorder.update(id, store.Stored, func(r *approvals.Request) error {
		if !r.Counting || r.Call != a.call {
			return errSkip
		}
		r.Counting = false
		if r.Card != nil {
			r.Undoable = a.outline.forecastUndo(a.session.gate().Config().Undo, r.Card.Statements, false)
		}
		return nil
	})
}
