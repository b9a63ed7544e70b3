package gate

import (
	"context"
	"slices"
	"strings"
	"time"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/impact"
	"writegate/internal/socket"
	"writegate/internal/store"
)

// hold is a call that waits for its request's record to change. It implements engine.Held. Operators
// decide on the record, and never touch the call.
type hold struct {
	admission *admission
	timeout   time.Duration
	woken     chan struct{}
	// done is closed when the call has its answer, of which denial is then a part.
	done   chan struct{}
	denial *engine.Denial
}

// hold stores the request as a card.
func (a *admission) hold() engine.Answer {
	g := a.session.gate()
	limits := g.Config().Approvals
	h := &hold{admission: a, timeout: limits.Timeout, woken: make(chan struct{}, 1), done: make(chan struct{})}
	if a.session.tx.size() > 0 {
		h.timeout = min(h.timeout, limits.TimeoutHoldingLocks)
	}
	record := a.newCard(time.Now().Add(h.timeout).UTC())

	g.queueing.Lock()
	defer g.queueing.Unlock()
	waiting, err := g.Store.Waiting(g.ctx)
	if err != nil {
		return a.unrecorded(record, g.recorder.note(err))
	}
	waiting = slices.DeleteFunc(waiting, func(r *approvals.Request) bool { return r.Agent != record.Agent || !r.Pending() })
	if len(waiting) >= limits.MaxPendingPerAgent {
		return a.refuse(activity.Refused, engine.Deny(engine.Rejected,
			"declined: agent %q is at its limit of %d waiting for approval. Wait for a decision", record.Agent, limits.MaxPendingPerAgent))
	}
	g.holds.Store(record.ID, h)
	if err := g.recorder.put(record, store.Logged); err != nil {
		g.holds.Delete(record.ID)
		return a.unrecorded(record, err)
	}
	g.Notifier.Held(new(record.Entry))
	return engine.Answer{Action: engine.Hold, Held: h}
}

// ID implements engine.Held.
func (h *hold) ID() string { return h.admission.entry.ID }

// Deadline implements engine.Held.
func (h *hold) Deadline() time.Time { return *h.admission.entry.Deadline }

func (h *hold) wake() {
	select {
	case h.woken <- struct{}{}:
	default:
	}
}

// Wait implements engine.Held.
func (h *hold) Wait() (answer engine.Answer) {
	a := h.admission
	s, g := a.session, a.session.gate()
	h.denial = engine.ErrPanicked
	defer func() {
		g.holds.Delete(h.ID())
		a.close()
		close(h.done)
	}()

	s.SetPhase(engine.Waiting)
	began := time.Now()
	stopPreview := a.startPreview()
	record, status, denial := h.await()
	s.connection.Meter.Waited(time.Since(began))
	if record != nil {
		a.adopt(record)
	}
	// A denial goes on record at once, though a preview on a stalled database may take a while to stop.
	if denial != nil {
		answer = a.deny(status, denial)
	}
	stopPreview()
	s.SetPhase(engine.Running)
	if denial == nil {
		answer = a.runApproved(record)
	}

	h.denial = answer.Denial
	if status == activity.Expired {
		g.Notifier.Expired(new(a.masked()))
	} else {
		g.Notifier.Decided(new(a.masked()))
	}
	return answer
}

// await blocks until the request is approved, or else says how it ends. It gives the record if it could be read.
func (h *hold) await() (*approvals.Request, activity.Status, *engine.Denial) {
	a := h.admission
	g := a.session.gate()
	expiry := time.NewTimer(time.Until(h.Deadline()))
	defer expiry.Stop()
	for {
		var status activity.Status
		var denial *engine.Denial
		select {
		case <-h.woken:
		case <-expiry.C:
			status, denial = activity.Expired, expiredDenial(h.ID(), h.timeout)
		case <-a.ctx.Done():
			status, denial = a.withdrawnStatus(), a.withdrawal()
		}
		// The call's own reason counts only if it gets to the record before an operator does.
		record, err := g.recorder.update(h.ID(), store.Logged, func(r *approvals.Request) error {
			if denial == nil || !r.Pending() {
				return errSkip
			}
			return r.Deny(status, denial.Error())
		})
		switch {
		case record == nil && denial == nil:
			return nil, activity.Refused, unrecordedDenial(err)
		case record == nil, denial != nil && record.Status == status:
			return record, status, denial
		case record.Status == activity.Approved:
			return record, record.Status, nil
		case !record.Pending():
			return record, record.Status, recordedDenial(record)
		}
	}
}

// recordedDenial is what the client is told of a request that someone else has ended.
func recordedDenial(record *approvals.Request) *engine.Denial {
	code := engine.Rejected
	if record.Status == activity.Withdrawn {
		code = engine.Locked
	}
	return &engine.Denial{Code: code, Text: strings.TrimPrefix(record.Error, engine.DenialPrefix)}
}

// withdrawnStatus is the status of a request whose ctx has ended.
func (a *admission) withdrawnStatus() activity.Status {
	if a.withdrawal().Code == engine.Unrecorded {
		return activity.Refused
	}
	return activity.Withdrawn
}

// adopt takes what operators have put on the record.
func (a *admission) adopt(record *approvals.Request) {
	entry := &a.entry
	entry.DecidedBy, entry.DecidedAt, entry.Reason, entry.Votes = record.DecidedBy, record.DecidedAt, record.Reason, record.Votes
	entry.Statements = slices.Clone(entry.Statements)
	for i, s := range a.outline.steps {
		if record.Card != nil {
			entry.Statements[i].Impact = record.Card.Statements[i].Impact
		} else if s.part.Verdict.Masked == "" {
			entry.Statements[i].Impact = record.Statements[s.slot].Impact
		}
	}
}

// startPreview has the card's impact counted, until stop is called. The session is the engine's again once
// stop has returned.
func (a *admission) startPreview() (stop func()) {
	ctx, cancel := context.WithCancel(a.ctx)
	stopped := make(chan struct{})
	job, id := a.impactJob(), a.entry.ID
	go func() {
		defer close(stopped)
		defer engine.RecoverPanic(a.session.log, a.session.abort)
		if job.Classifier != nil {
			impact.Preview(ctx, job, func(part, statement int, found *activity.Impact) { a.showImpact(id, part, statement, found) })
		}
		a.endCounting(id)
		a.runErrands(ctx)
	}()
	return func() {
		cancel()
		<-stopped
	}
}

// showImpact puts an impact on a card that is still pending. If the store fails, the card goes without.
func (a *admission) showImpact(id string, part, statement int, found *activity.Impact) {
	_, _ = a.session.gate().recorder.update(id, store.Stored, func(r *approvals.Request) error {
		if !r.Pending() {
			return errSkip
		}
		found := r.Overrun.Correct(a.outline.first[part]+statement, found)
		card := *r.Card
		card.Statements, r.Card = slices.Clone(card.Statements), &card
		card.Statements[a.outline.first[part]+statement].Impact = found
		if s := a.outline.step(part, statement); s.part.Verdict.Masked == "" {
			r.Statements[s.slot].Impact = s.recordable(found)
		}
		r.Revise()
		return nil
	})
}

// endCounting says on a card that no more numbers will come.
func (a *admission) endCounting(id string) {
	_, _ = a.session.gate().recorder.update(id, store.Stored, func(r *approvals.Request) error {
		if !r.Counting {
			return errSkip
		}
		r.Counting = false
		return nil
	})
}

// runApproved carries out an approval.
func (a *admission) runApproved(record *approvals.Request) engine.Answer {
	decision := record.Decision
	if status, denial := a.lapsed(); denial != nil {
		return a.deny(status, denial)
	}
	if edit := record.Card.Edit; edit != "" {
		if err := a.applyEdit(edit, record.Terms.Edit); err != nil {
			return a.deny(activity.Withdrawn, engine.Deny(engine.Rejected, "an operator's edit failed: %v", err))
		}
		if decision.Reason != "" {
			a.entry.Reason = decision.Reason
		}
	}
	limit, denial := a.approvedBound(record)
	if denial != nil {
		return a.deny(activity.Withdrawn, denial)
	}
	if decision.Always {
		if err := a.session.connection.allow(decision.Operator, boundedRules(record)); err != nil {
			return a.deny(activity.Withdrawn, unrecordedDenial(err))
		}
	}
	if a.ctx.Err() != nil {
		return a.deny(a.withdrawnStatus(), a.withdrawal())
	}
	return a.permit(record, limit)
}

// lapsed says why an approval can no longer be used, if it cannot.
func (a *admission) lapsed() (activity.Status, *engine.Denial) {
	s := a.session
	access := s.connection.Access()
	switch {
	case a.ctx.Err() != nil:
		return a.withdrawnStatus(), a.withdrawal()
	case socket.Gone(s.Client.Conn):
		return activity.Withdrawn, errClientGone
	case s.readOnlyAgent():
		return activity.Withdrawn, readOnlyAgentDenial(s.Client.Agent, a.outline.reason)
	case access.Locked, access.Epoch != a.access.Epoch:
		return activity.Withdrawn, errRelocked
	default:
		return "", nil
	}
}
