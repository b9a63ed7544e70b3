package gate

import (
	"errors"
	"fmt"
	"slices"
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
		var request *approvals.Request
		if request, err = g.withCard(waiting[i]); err == nil && request.Pending() {
			card := g.withWaiters(request, request.Shown())
			if needed := g.Config().Connections[card.Connection].Approvers; needed > 1 {
				card.Approvers, card.Rules = needed, nil
			}
			cards = append(cards, card)
		}
	}
	_ = g.recorder.note(err)
	return cards
}

// Decide puts an operator's decision on a pending request of this connection. The first decision wins; any
// other gets approvals.ErrNotPending. One that could not be carried out is an error, and leaves the card
// pending. When Decide returns nil, an approval is on record as running, or waits for its request to be
// sent again, or is a vote on a card that needs more.
func (c *Connection) Decide(request *approvals.Request, decision approvals.Decision) error {
	for {
		if err := c.decide(request, decision); !errors.Is(err, errCallChanged) {
			return err
		}
		latest, err := c.gate.Store.Head(c.gate.ctx, request.ID)
		if err != nil {
			return err
		}
		if latest.Version == request.Version {
			return approvals.ErrNotPending // its call has ended, though the store does not have that yet
		}
		request = latest
	}
}

// errCallChanged says that the call which a copy of a record names no longer waits for it.
var errCallChanged = errors.New("the request's call has changed")

func (c *Connection) decide(request *approvals.Request, decision approvals.Decision) error {
	if !request.Pending() {
		return approvals.ErrNotPending
	}
	if decision.Approve && request.Volatile && request.Card == nil && c.gate.HeldElsewhere(request) {
		return errors.New("the request holds a password, which this proxy cannot read; decide on the proxy that holds it")
	}
	request, err := c.gate.withCard(request)
	if err != nil {
		return err
	}
	needed := c.approvers()
	if decision.Approve && request.Terms != nil {
		decision.Preview = request.Card.PreviewOf(decision.Operator, decision.SQL)
		if decision, err = request.Ballot(decision, needed); err != nil {
			return err
		}
	}
	edited, err := c.validate(request, decision)
	if err != nil {
		return err
	}
	// The record of a sole approval is the one that its call writes next, as running.
	durability := store.Synced
	if decision.Approve && !request.Unattended() && needed == 1 {
		durability = store.Stored
	}
	h := c.gate.holdOf(request.Call)
	if h == nil && !request.Unattended() && request.Owner == c.gate.owner {
		return errCallChanged
	}
	secretEdit := decision.Approve && decision.SQL != "" && (request.Volatile || c.mayHoldPassword(request, decision.SQL))
	var proposed *approvals.EditedCard
	if edited != nil && needed > 1 {
		if secretEdit {
			return errSecretProposal
		}
		if proposed, err = describeEdit(request, edited, decision.Preview); err != nil {
			return err
		}
	}
	now, rejection := time.Now().UTC(), rejectedDenial(request.ID, decision.Reason)
	epoch := c.Access().Epoch
	decide := func(r *approvals.Request) error {
		if r.Call != request.Call {
			return errCallChanged
		}
		if !r.Pending() {
			return approvals.ErrNotPending
		}
		restoreCard(r, request.Card)
		if r.AsksToLift() {
			r.Epoch = epoch
		}
		if decision.Approve {
			if err := stateBound(r, &decision, edited); err != nil {
				return err
			}
			if err := r.Vote(decision, proposed, needed, now); err != nil || !r.HasVotes(needed) {
				return err
			}
		}
		if secretEdit {
			r.Volatile = true
		} else {
			r.Edit = decision.SQL
		}
		if !decision.Approve {
			r.Error = rejection.Error()
		}
		return r.Decide(decision, now)
	}
	record, err := c.gate.recorder.update(request.ID, durability, decide)
	switch {
	case errors.Is(err, store.ErrLocked):
		return approvals.ErrNotPending
	case err == nil && record.Pending():
		return nil
	case err == nil && request.Unattended():
		return c.decidedLate(record)
	case h == nil && err == nil && c.gate.HeldElsewhere(record):
		return c.gate.awaitStart(record)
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
	if decision.Approve && h.denial != nil && h.denial.Code != engine.StillWaiting {
		return fmt.Errorf("the request did not run: %s", h.denial.Text)
	}
	return nil
}

// decidedLate does for a decision what its call would have done, if one were waiting.
func (c *Connection) decidedLate(record *approvals.Request) error {
	if record.Access != nil && record.Status == activity.Approved {
		if err := c.grant(record); err != nil {
			return err
		}
	}
	if record.Undo != nil && record.Status == activity.Approved {
		return c.runUndo(record)
	}
	c.gate.announceUnattended(record)
	if decision := record.Decision; decision != nil && decision.Always {
		if err := c.allow(decision.Operator, boundedRules(record)); err != nil {
			return fmt.Errorf("the request was approved once, but its rule was not stored: %w", err)
		}
	}
	return nil
}

// mayHoldPassword reports whether an edit must be kept off the disk.
func (c *Connection) mayHoldPassword(request *approvals.Request, sql string) bool {
	part, err := c.accountOf(request.Agent).readEdit(catalog.Latest, sql, request.Terms.Edit)
	return err != nil || part.Verdict.Masked != "" || part.Verdict.Secrets != nil ||
		slices.ContainsFunc(part.Verdict.Statements, func(s classify.Statement) bool { return s.Body != "" })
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
	if err := checkGrant(request, decision); err != nil {
		return nil, err
	}
	switch {
	case request.Undo != nil && (decision.Always || decision.Session || decision.SQL != "" || decision.MaxRows != nil):
		return nil, errors.New("an undo is approved once and as it is, with no edit, rule, bound or session")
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
		if decision.NoAdmin && edited.kind == classify.Admin {
			return nil, approvals.ErrAdminOnly
		}
	}
	return edited, nil
}
