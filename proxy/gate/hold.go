package gate

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/socket"
	"writegate/internal/store"
)

// hold is a call that waits for its request's record to change. It implements engine.Held. Operators
// decide on the record, and never touch the call.
type hold struct {
	admission *admission
	// id is the request that the call waits for.
	id atomic.Pointer[string]
	// until is when the call stops waiting.
	until time.Time
	// counted says that the card has its impact from an earlier call.
	counted   bool
	woken     chan struct{}
	drainOnce sync.Once
	// done is closed when the call has its answer, of which denial is then a part.
	done   chan struct{}
	denial *engine.Denial
}

// newHold counts from the request's arrival, as its client does.
func (a *admission) newHold() *hold {
	until := a.entry.Time.Add(a.session.gate().Config().Hold(a.entry.Agent))
	return &hold{admission: a, until: until, woken: make(chan struct{}, 1), done: make(chan struct{})}
}

// cardDeadline is when the card expires. One that no later call could join ends with its own call.
func (a *admission) cardDeadline(h *hold) time.Time {
	limits := a.session.gate().Config().Approvals
	timeout := limits.Timeout
	if a.session.tx.size() > 0 {
		timeout = min(timeout, limits.TimeoutHoldingLocks)
	}
	if a.scopeDigest() == "" {
		timeout = min(timeout, h.until.Sub(a.entry.Time))
	}
	return a.entry.Time.Add(timeout)
}

// hold stores the request as a card.
func (a *admission) hold() engine.Answer {
	g, h := a.session.gate(), a.newHold()
	record := a.newCard(a.cardDeadline(h))
	record.Scope = a.scopeDigest()
	_, record.Volatile = a.maskedStatements()
	record.Volatile = record.Volatile || len(record.Card.Variables) > 0 // the record lacks their values
	a.attend(record, h)

	// The same request may have made a card while the database was being asked about this one.
	g.queueing.Lock()
	if earlier, err := a.claim(h); earlier != nil || err != nil {
		g.queueing.Unlock()
		return a.resumed(h, earlier, err)
	}
	unlock := sync.OnceFunc(g.queueing.Unlock)
	defer unlock()
	waiting, err := g.Store.Waiting(g.ctx)
	if err != nil {
		return a.unrecorded(record, g.recorder.note(err))
	}
	if denial := g.overPendingLimit(waiting, record.Agent); denial != nil {
		return a.refuse(activity.Refused, denial)
	}
	g.holds.Store(a.call, h)
	if err := g.recorder.put(record, store.Logged); err != nil {
		g.holds.Delete(a.call)
		if errors.Is(err, store.ErrChanged) { // another proxy has just made the card
			if earlier, err := a.claim(h); earlier != nil || err != nil {
				unlock()
				return a.resumed(h, earlier, err)
			}
		}
		return a.unrecorded(record, err)
	}
	g.Notifier.Held(new(record.Entry))
	return engine.Answer{Action: engine.Hold, Held: h}
}

// overPendingLimit denies another card to an agent that has too many.
func (g *Gate) overPendingLimit(waiting []*approvals.Request, agent string) *engine.Denial {
	waiting = slices.DeleteFunc(waiting, func(r *approvals.Request) bool { return r.Agent != agent || !r.Pending() })
	if most := g.Config().Approvals.MaxPendingPerAgent; len(waiting) >= most {
		return engine.Deny(engine.Rejected, "declined: agent %q is at its limit of %d waiting for approval. Wait for a decision", agent, most)
	}
	return nil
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
		g.holds.Delete(a.call)
		a.close()
		close(h.done)
	}()

	s.SetPhase(engine.Waiting)
	began := time.Now()
	stopPreview := a.startPreview(!h.counted)
	record, status, denial := h.await()
	s.connection.Meter.Waited(time.Since(began))
	if record != nil {
		a.adopt(record)
	}
	switch {
	case status == goesOn:
		answer.Denial = denial
	case denial != nil:
		// A denial goes on record at once, though a preview on a stalled database may take a while to stop.
		answer = a.deny(status, denial)
	}
	stopPreview()
	s.SetPhase(engine.Running)
	if denial == nil {
		answer = a.runApproved(record)
	}

	h.denial = answer.Denial
	if status != goesOn {
		g.notify(a.masked())
	}
	return answer
}

// goesOn is await's status for a call that ends while its request does not.
const goesOn = activity.Pending

// await blocks until the request is approved, or else says how the call ends. It gives the record if it could be read.
func (h *hold) await() (*approvals.Request, activity.Status, *engine.Denial) {
	a := h.admission
	g := a.session.gate()
	timer := time.NewTimer(time.Until(h.until))
	defer timer.Stop()
	for {
		timeUp := false
		select {
		case <-h.woken:
		case <-timer.C:
			timeUp = true
		case <-a.ctx.Done():
		}
		var status activity.Status
		var denial *engine.Denial
		record, err := g.recorder.update(h.ID(), store.Logged, func(r *approvals.Request) error {
			switch status, denial = h.ending(r, timeUp); {
			case denial == nil:
				return errSkip
			case status == goesOn:
				r.Release(time.Now())
				return nil
			default:
				return r.Deny(status, denial.Error())
			}
		})
		switch {
		case record == nil && a.ctx.Err() != nil:
			return nil, a.withdrawnStatus(), a.withdrawal()
		case errors.Is(err, store.ErrLocked):
			return record, activity.Withdrawn, errRelocked
		case record == nil, status == goesOn && err != nil:
			return record, activity.Refused, unrecordedDenial(err)
		case denial != nil:
			if record.Status == activity.Approved {
				g.announceUnattended(record)
			}
			return record, status, denial
		case record.Call != a.call:
			return record, goesOn, takenOverDenial(h.ID())
		case record.Status == activity.Approved:
			return record, record.Status, nil
		case !record.Pending():
			return record, record.Status, recordedDenial(record)
		}
	}
}

// ending gives the call's own reason to end, if it has one while the record is still its own. An approval
// that comes after the hold does not run for this call, whose client may have given up.
func (h *hold) ending(r *approvals.Request, timeUp bool) (activity.Status, *engine.Denial) {
	a, now := h.admission, time.Now()
	leaving := a.session.gate().draining()
	switch {
	case r.Call != a.call, !r.Waiting():
		return "", nil
	case a.ctx.Err() != nil:
		return a.withdrawnStatus(), a.withdrawal()
	case leaving && !r.Joinable() && a.session.tx.size() == 0:
		return activity.Withdrawn, ErrShutdown
	case !timeUp && now.Before(h.until) && (!leaving || !r.Joinable() || !r.Pending()):
		return "", nil
	case socket.Gone(a.session.Client.Conn):
		return activity.Withdrawn, errClientGone
	case !r.Joinable():
		return activity.Expired, expiredWithCallDenial(r.ID, r.Deadline.Sub(r.Time))
	case r.Pending() && !h.until.Before(*r.Deadline) && !leaving:
		return activity.Expired, expiredDenial(r.ID, r.Deadline.Sub(r.Time))
	}
	begins := slices.ContainsFunc(a.outline.steps, func(s step) bool { return s.Control == classify.Begin })
	aborts := a.entry.Dialect == classify.Postgres && (begins || a.request.Transaction != engine.NoTransaction)
	return goesOn, stillWaitingDenial(r.ID, aborts)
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

// startPreview has the card's impact counted if count is set, and serves previews of edits, until stop is called. The session is the engine's again once
// stop has returned.
func (a *admission) startPreview(count bool) (stop func()) {
	ctx, cancel := context.WithCancel(a.ctx)
	stopped := make(chan struct{})
	job, id := a.impactJob(), a.entry.ID
	go func() {
		defer close(stopped)
		defer engine.RecoverPanic(a.session.log, a.session.abort)
		if count && job.Classifier != nil {
			a.countImpacts(ctx, id, job)
		}
		a.endCounting(id)
		a.runErrands(ctx)
	}()
	return func() {
		cancel()
		<-stopped
	}
}

// runApproved carries out an approval.
func (a *admission) runApproved(record *approvals.Request) engine.Answer {
	decision := record.Decision
	if status, denial := a.lapsed(); denial != nil {
		return a.deny(status, denial)
	}
	if denial := a.session.connection.tooFewVotes(record); denial != nil {
		return a.deny(activity.Withdrawn, denial)
	}
	if record.Card == nil {
		return a.deny(activity.Withdrawn, engine.Deny(engine.Rejected, "the approval could not be read, so the request did not run; send it again"))
	}
	if edit := record.Card.Edit; edit != "" {
		if err := a.applyEdit(edit, record.Terms.Edit); err != nil {
			return a.deny(activity.Withdrawn, engine.Deny(engine.Rejected, "an operator's edit failed: %v", err))
		}
		if decision.NoAdmin && a.outline.kind == classify.Admin {
			return a.deny(activity.Withdrawn, engine.Deny(engine.Rejected, "an operator's edit failed: %v", approvals.ErrAdminOnly))
		}
		if decision.Reason != "" {
			a.entry.Reason = decision.Reason
		}
	}
	limit, denial := a.approvedBound(record)
	if denial != nil {
		return a.deny(activity.Withdrawn, denial)
	}
	if decision.Always && !decision.Late {
		if err := a.session.connection.allow(decision.Operator, boundedRules(record)); err != nil {
			return a.deny(activity.Withdrawn, unrecordedDenial(err))
		}
	}
	if a.ctx.Err() != nil {
		return a.deny(a.withdrawnStatus(), a.withdrawal())
	}
	answer := a.permit(record, limit)
	if decision.Session && answer.Permit != nil {
		a.allowSession(decision.Operator)
	}
	return answer
}

// lapsed says why an approval can no longer be used, if it cannot.
func (a *admission) lapsed() (activity.Status, *engine.Denial) {
	s := a.session
	access := s.access()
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
