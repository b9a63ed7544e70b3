package approvals

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"writegate/internal/activity"
)

// ErrNotPending is the error for a decision on a request that does not wait for one.
var ErrNotPending = errors.New("no request with that id is pending")

// ErrStale is the error for an approval of a card whose bound has grown since the operator saw it.
var ErrStale = errors.New("the card has changed since you saw it")

// next is the whole table of transitions. A request that never ran because it could not be recorded is refused.
//
//	pending → approved → running → succeeded | failed | unknown
//	   ↓          ↓
//	rejected | expired | withdrawn | refused
var next = map[activity.Status][]activity.Status{
	"":                {activity.Pending, activity.Running, activity.Withdrawn, activity.Refused},
	activity.Pending:  {activity.Approved, activity.Rejected, activity.Expired, activity.Withdrawn, activity.Refused},
	activity.Approved: {activity.Running, activity.Expired, activity.Withdrawn, activity.Refused},
	activity.Running:  {activity.Succeeded, activity.Failed, activity.Unknown, activity.Refused},
}

// Move is the only place where a request's status changes.
func (r *Request) Move(to activity.Status) error {
	if !slices.Contains(next[r.Status], to) {
		return fmt.Errorf("request %s is %s, so it cannot become %s", r.ID, r.Status, to)
	}
	r.Status, r.Counting = to, r.Counting && to == activity.Pending
	if !r.Waiting() {
		r.Terms, r.Decision, r.Card = nil, nil, nil
		r.Edit, r.HeldUntil = "", nil
	}
	switch to {
	case activity.Running:
		r.SetOutcome(activity.Uncommitted)
	case activity.Refused:
		r.SetOutcome("")
	}
	return nil
}

// Deny ends a request that has not run, with the text that its client is given.
func (r *Request) Deny(status activity.Status, text string) error {
	err := r.Move(status)
	if err == nil {
		r.Error = text
	}
	return err
}

// Pending reports whether the request waits for a decision.
func (r *Request) Pending() bool { return r.Status == activity.Pending }

// Waiting reports whether the request has not run, and still may.
func (r *Request) Waiting() bool {
	return r.Pending() || r.Status == activity.Approved
}

// Live reports whether the request rests on its epoch: a lock since then ends it.
func (r *Request) Live() bool { return r.Waiting() && !r.AsksToLift() || r.Status == activity.Running }

// Decide records an operator's decision on a pending request. An approval has been through Vote.
func (r *Request) Decide(decision Decision, now time.Time) error {
	if !r.Pending() || r.Overdue(now) {
		return ErrNotPending
	}
	r.DecidedBy, r.DecidedAt = decision.Operator, &now
	if decision.Reason != "" {
		r.Reason = decision.Reason
	}
	if !decision.Approve {
		return r.Move(activity.Rejected)
	}
	if r.Unattended() {
		decision.Late, r.Deadline = true, new(now.Add(LateWindow))
	}
	r.Decision = &decision
	if decision.SQL != "" {
		card := *r.Card
		card.Edit = decision.SQL
		r.Card = &card
	}
	return r.Move(activity.Approved)
}

// Abandon ends a request whose owner has gone without finishing it.
func (r *Request) Abandon() error {
	if r.Waiting() {
		return r.Deny(activity.Withdrawn, "the proxy stopped while the request was held; it did not run")
	}
	r.SetOutcome(activity.InDoubt)
	r.Statements = slices.Clone(r.Statements)
	for i := range r.Statements {
		if r.Statements[i].Outcome == activity.Uncommitted {
			r.Statements[i].Outcome = activity.InDoubt
		}
	}
	if r.Status != activity.Running {
		return nil
	}
	r.Error = "the proxy stopped before it saw the outcome"
	return r.Move(activity.Unknown)
}
