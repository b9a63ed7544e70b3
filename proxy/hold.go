package proxy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/impact"
	"writegate/internal/socket"
	"writegate/locks"
)

// hold shows the request to operators, and waits for the first of a decision, an expiry or a withdrawal.
func (a *admission) hold() (engine.Permit, *engine.Denial) {
	limits := a.server().config().Approvals
	timeout := limits.Timeout
	if a.tx.size() > 0 {
		timeout = min(timeout, limits.TimeoutHoldingLocks)
	}
	deadline := time.Now().Add(timeout).UTC()
	rules := a.completeCard(deadline)

	hold, err := a.server().queue.Reserve(a.entry, limits.MaxPendingPerAgent)
	if err != nil {
		return nil, a.deny(activity.Refused, engine.Deny(engine.Rejected,
			"declined: agent %q is at its limit of %d waiting for approval. Wait for a decision", a.agent, limits.MaxPendingPerAgent))
	}
	defer hold.Confirm(errors.New("the request could not be run"))
	if err := a.server().recorder.Append(a.logged(), true); err != nil {
		return nil, a.deny(activity.Refused, unrecordedDenial(err))
	}
	outcome := a.wait(hold, rules, deadline)

	a.entry.Statements = outcome.Card.Statements
	announce := a.server().notifier.Decided
	defer func() { announce(new(a.logged())) }()
	switch outcome.State {
	case approvals.Decided:
		permit, denial := a.decided(outcome.Decision, rules)
		if denial != nil && outcome.Decision.Approve {
			hold.Confirm(fmt.Errorf("the request did not run: %s", denial.Text))
		}
		hold.Confirm(nil)
		return permit, denial
	case approvals.Expired:
		announce = a.server().notifier.Expired
		return nil, a.deny(activity.Expired, expiredDenial(a.entry.ID, timeout))
	default:
		return nil, a.deny(activity.Withdrawn, outcome.Cause)
	}
}

// wait shows the card and blocks until it has ended and its preview has stopped.
func (a *admission) wait(hold approvals.Hold, rules []locks.Rule, deadline time.Time) approvals.Outcome {
	a.Mark(engine.Held)
	defer a.Mark(engine.Running)
	defer context.AfterFunc(a.ctx, func() { hold.Withdraw(a.withdrawal()) })()

	began := time.Now()
	shown := a.snapshot()
	hold.Show(func(decision approvals.Decision) error { return shown.validate(decision, rules) })
	if a.request.OnHold != nil {
		a.request.OnHold(a.entry.ID, deadline)
	}
	a.server().notifier.Held(new(a.logged()))

	ctx, stop := context.WithCancel(a.ctx)
	previewed := make(chan struct{})
	go func() {
		defer close(previewed)
		a.preview(ctx, hold)
	}()
	outcome := hold.Wait()
	a.connection.meter.Waited(time.Since(began))
	stop()
	<-previewed
	return outcome
}

// snapshot is a copy for operators' goroutines. A decision that has lost may still be in validation
// while the winner's edit is applied.
func (a *admission) snapshot() *admission {
	request := *a.request
	request.Parts = slices.Clone(request.Parts)
	return &admission{session: a.session, request: &request, plan: a.plan, entry: a.entry, access: a.access}
}

func (a *admission) withdrawal() *engine.Denial {
	if denial, ok := errors.AsType[*engine.Denial](context.Cause(a.ctx)); ok {
		return denial
	}
	return errSessionEnded
}

func (a *admission) preview(ctx context.Context, hold approvals.Hold) {
	defer a.contain()
	job := a.impactJob()
	if job.Classifier == nil {
		return
	}
	impact.Preview(ctx, job, func(part, statement int, found *activity.Impact) {
		hold.Update(func(card *activity.Entry) { card.Statements[a.plan.first[part]+statement].Impact = found })
	})
}

// validate refuses a decision that could not be carried out, which leaves the card pending. It runs
// on the operator's goroutine.
func (a *admission) validate(decision approvals.Decision, rules []locks.Rule) error {
	p := a.plan
	switch {
	case !decision.Approve:
		return nil
	case decision.Always && decision.SQL != "":
		return errors.New("an edited statement cannot be always-allowed; approve it once")
	case decision.Always && p.kind == classify.Admin:
		return errors.New("an admin statement cannot be always-allowed; approve it once")
	case decision.Always && len(rules) == 0:
		return errors.New("this request cannot be always-allowed, since no rule could describe it; approve it once")
	case decision.SQL != "":
		var err error
		if _, p, err = a.edited(decision.SQL); err != nil {
			return err
		}
	}
	switch {
	case decision.MaxRows == nil:
		return nil
	case *decision.MaxRows < 0:
		return errors.New("the row bound cannot be negative")
	case p.any(uncounted) || !p.any(counted):
		return errors.New("the database does not report how many rows this request changes, so it cannot be held to a bound")
	}
	if card, ok := a.server().queue.Get(a.entry.ID); ok && slices.ContainsFunc(card.Statements, irreversible) {
		return errors.New("the table cannot roll back, so the write cannot be held to a bound")
	}
	return nil
}

func irreversible(statement activity.Statement) bool {
	return statement.Impact != nil && statement.Impact.Irreversible
}

// decided carries out an operator's decision.
func (a *admission) decided(decision approvals.Decision, rules []locks.Rule) (engine.Permit, *engine.Denial) {
	a.entry.DecidedBy, a.entry.DecidedAt = decision.Operator, new(time.Now().UTC())
	if !decision.Approve {
		a.giveReason(decision.Reason)
		return nil, a.deny(activity.Rejected, rejectedDenial(a.entry.ID, decision.Reason))
	}
	if denial := a.lapsed(); denial != nil {
		return nil, a.deny(activity.Withdrawn, denial)
	}
	if decision.SQL != "" {
		request, p, err := a.edited(decision.SQL)
		if err != nil {
			return nil, a.deny(activity.Withdrawn, engine.Deny(engine.Rejected, "an operator's edit failed: %v", err))
		}
		a.entry.Original, _ = a.masked(a.entry.Statements, a.plan)
		a.request.Parts, a.plan = request.Parts, p
		describe(&a.entry, a.request, p)
	}
	a.giveReason(decision.Reason)
	if decision.MaxRows != nil {
		// The preview may not have got as far, or was of another text.
		if irreversible, err := impact.Irreversible(a.ctx, a.impactJob()); irreversible || err != nil {
			return nil, a.deny(activity.Withdrawn, engine.Deny(engine.Rejected, "it was approved with a row bound, but it may not be possible to roll it back"))
		}
	}
	if decision.Always {
		if err := a.connection.allow(decision.Operator, rules); err != nil {
			return nil, a.deny(activity.Withdrawn, unrecordedDenial(err))
		}
	}
	return a.permit(decision.Operator, a.approvedBound(decision))
}

func (a *admission) giveReason(reason string) {
	if reason != "" {
		a.entry.Reason = reason
	}
}

// lapsed says why a permission can no longer be used, if it cannot.
func (a *admission) lapsed() *engine.Denial {
	switch {
	case a.ctx.Err() != nil:
		return a.withdrawal()
	case socket.Gone(a.client):
		return errClientGone
	case a.readOnlyAgent():
		return readOnlyAgentDenial(a.agent, a.plan.reason)
	case !a.mayWrite(a.connection.access()), a.connection.relocks.Load() != a.relocks:
		return errRelocked
	default:
		return nil
	}
}

// approvedBound holds an approval to the operator's bound, or else to the exact counts on its card.
func (a *admission) approvedBound(decision approvals.Decision) bound {
	if decision.MaxRows != nil {
		return bound{total: decision.MaxRows}
	}
	limit := bound{shown: map[int]int64{}}
	for i, statement := range a.entry.Statements {
		if found := statement.Impact; found != nil && found.Exact && found.Rows != nil && !found.Irreversible && counted(&a.plan.steps[i]) {
			limit.shown[i] = *found.Rows
		}
	}
	return limit
}
