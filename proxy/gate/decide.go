package gate

import (
	"errors"
	"fmt"
	"time"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/catalog"
	"writegate/internal/engine"
	"writegate/internal/store"
)

// Cards lists the pending requests as operators see them, oldest first. If the store cannot be read there
// are none, and Failure says why.
func (g *Gate) Cards() []activity.Entry {
	cards := []activity.Entry{}
	waiting, err := g.Store.Waiting(g.ctx)
	for i := 0; i < len(waiting) && err == nil; i++ {
		request := waiting[i]
		if request.Card == nil {
			request, err = g.Store.Whole(g.ctx, request)
		}
		if err == nil && request.Pending() {
			cards = append(cards, g.withWaiters(request, request.Shown()))
		}
	}
	_ = g.recorder.note(err)
	return cards
}

// Decide puts an operator's decision on a pending request of this connection. The first decision wins; any
// other gets approvals.ErrNotPending. One that could not be carried out is an error, and leaves the card
// pending. An approval has been put on record as running when Decide returns nil.
func (c *Connection) Decide(request *approvals.Request, decision approvals.Decision) error {
	if !request.Pending() {
		return approvals.ErrNotPending
	}
	edited, err := c.validate(request, decision)
	if err != nil {
		return err
	}
	// The record of an approval is the one that its call writes next, as running.
	durability := store.Synced
	if decision.Approve {
		durability = store.Stored
	}
	h := c.gate.holdOf(request.ID)
	if h == nil && request.Owner == c.gate.owner {
		return approvals.ErrNotPending // its call has ended, though the store may not have that yet
	}
	now, rejection := time.Now().UTC(), rejectedDenial(request.ID, decision.Reason)
	decide := func(r *approvals.Request) error {
		if !decision.Approve {
			r.Error = rejection.Error()
		}
		if err := stateBound(r, &decision, edited); err != nil {
			return err
		}
		return r.Decide(decision, now)
	}
	_, err = c.gate.recorder.update(request.ID, durability, decide)
	switch {
	case errors.Is(err, store.ErrLocked):
		return approvals.ErrNotPending
	case h == nil || err != nil && !failure(err):
		return err
	case err != nil && !decision.Approve:
		// A rejection takes effect whether or not it can be recorded.
		c.gate.recorder.amend(request.ID, decide)
		h.admission.cancel(rejection)
	case err != nil:
		h.admission.cancel(unrecordedDenial(err))
	}
	<-h.done
	if decision.Approve && h.denial != nil {
		return fmt.Errorf("the request did not run: %s", h.denial.Text)
	}
	return nil
}

// validate refuses a decision that could not be carried out. It goes by the record alone, and gives the
// outline of any edit.
func (c *Connection) validate(request *approvals.Request, decision approvals.Decision) (edited *outline, _ error) {
	if !decision.Approve {
		return nil, nil
	}
	terms := request.Terms
	if terms == nil || request.Card == nil {
		return nil, approvals.ErrNotPending
	}
	switch {
	case decision.Always && decision.SQL != "":
		return nil, errors.New("an edited statement cannot be always-allowed; approve it once")
	case decision.Always && request.Kind == classify.Admin:
		return nil, errors.New("an admin statement cannot be always-allowed; approve it once")
	case decision.Always && len(terms.Rules) == 0:
		return nil, errors.New("this request cannot be always-allowed, since no rule could describe it; approve it once")
	case decision.SQL != "":
		part, err := c.accountOf(request.Agent).readEdit(catalog.Latest, decision.SQL, terms.Edit)
		if err != nil {
			return nil, err
		}
		alone := &engine.Request{Parts: []engine.Part{part}}
		if terms.Edit.ReadOnly {
			alone.Transaction = engine.ReadOnlyTransaction
		}
		edited = newOutline(alone, true, func(uint64) bool { return false })
		if edited.readOnly {
			return nil, errEditReadOnly
		}
	}
	return edited, nil
}
