package gate

import (
	"context"
	"errors"
	"time"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/store"
)

// Call implements engine.Gate.
func (s *Session) Call(ctx context.Context, call *classify.Call, request *engine.Request) ([]string, *engine.Denial) {
	bound, arguments := request.Parts[0].Params, make([]string, 2)
	for i, argument := range call.Arguments {
		switch n := argument.Param; {
		case n == 0:
			arguments[i] = argument.Text
		case n > len(bound):
			return nil, engine.Deny(engine.BadSyntax, "argument %d of %s() is a placeholder with no value", i+1, call.Function)
		case bound[n-1] != nil:
			arguments[i] = *bound[n-1]
		}
	}

	own := *request
	own.Parts = nil
	a := &admission{session: s, request: &own, access: s.access(), ownCall: true}
	a.ctx, a.cancel = context.WithCancelCause(ctx)
	s.admission.Store(a)
	defer a.close()
	if call.Function == classify.WaitFunction {
		return a.wait(arguments[0])
	}
	id, denial := a.askForAccess(arguments[0], arguments[1])
	return []string{id, string(activity.Pending)}, denial
}

// callIn gives the call of the proxy's own function that a text is, or nil.
func callIn(verdict *classify.Verdict) *classify.Call {
	if verdict == nil || len(verdict.Statements) != 1 {
		return nil
	}
	return verdict.Statements[0].Call
}

// wait blocks until one of the agent's requests is decided or the hold ends, and gives its status and the reason.
func (a *admission) wait(id string) ([]string, *engine.Denial) {
	s, g := a.session, a.session.gate()
	if s.readOnlyAgent() {
		return nil, readOnlyAskDenial(s.Client.Agent)
	}
	s.SetPhase(engine.Waiting)
	defer s.SetPhase(engine.Running)
	holding, done := context.WithTimeout(a.ctx, g.Config().Hold(s.Client.Agent))
	defer done()
	changes := g.Store.Watch(holding)
	for {
		record, err := g.Store.Head(g.ctx, id)
		switch {
		case a.ctx.Err() != nil && a.withdrawal() == engine.ErrCancelled:
			return nil, engine.Deny(engine.Cancelled, "the wait was cancelled. The request stands, so you can wait for it again")
		case a.ctx.Err() != nil:
			return nil, a.withdrawal()
		case errors.Is(err, store.ErrNotFound), err == nil && (record.Agent != s.Client.Agent || record.Connection != s.connection.Name):
			return nil, engine.Deny(engine.Rejected, "this agent has no request with the id %q; give the id that writegate.request() returned", cut(activity.ValidText(id), 64))
		case err != nil:
			return nil, engine.Deny(engine.Unrecorded, "the request cannot be looked up: %v. Tell an operator", g.recorder.note(err))
		}
		status, reason := a.standing(record)
		if status != activity.Pending || holding.Err() != nil {
			return []string{string(status), reason}, nil
		}
		if !awaitChange(holding, changes, id) {
			changes = g.Store.Watch(holding)
		}
	}
}

// awaitChange returns when a request changes or ctx ends. It reports false if the watch has fallen behind.
func awaitChange(ctx context.Context, changes <-chan store.Change, id string) bool {
	for {
		select {
		case <-ctx.Done():
			return true
		case change, open := <-changes:
			if !open || change.Head.ID == id {
				return open
			}
		}
	}
}

// standing is what an agent is told of its request. The reason is the operator's, where there is one.
func (a *admission) standing(r *approvals.Request) (activity.Status, string) {
	switch {
	case r.Pending(), r.Status == activity.Approved && r.Access != nil && r.Access.Until == nil:
		return activity.Pending, "nobody has decided yet; call writegate.wait() again"
	case r.Status != activity.Approved && r.Status != activity.Rejected:
		return r.Status, recordedDenial(r).Text
	case r.Reason != r.KindReason:
		return r.Status, r.Reason
	case r.Status == activity.Rejected:
		return r.Status, "the operator gave no reason"
	case r.Access == nil:
		return r.Status, "send the same SQL again, unless a call is still waiting for it"
	}
	reason := "the approval lasts until " + r.Access.Until.Format(time.RFC3339)
	if a.request.Transaction == engine.ReadOnlyTransaction {
		reason += "; this transaction is read-only, so end it before you write"
	}
	return r.Status, reason
}
