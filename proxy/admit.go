package proxy

import (
	"context"
	"time"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/impact"
	"writegate/locks"
)

// scopeTime bounds the proxy's own questions about a session.
const scopeTime = 5 * time.Second

// admission is one request on its way through the gate.
type admission struct {
	*session
	// ctx ends when the request is withdrawn; a cause that is a denial is the client's.
	ctx     context.Context
	request *engine.Request
	plan    *plan
	entry   activity.Entry
	access  locks.Access
	// relocks is the connection's count from just before access was read.
	relocks uint64
	// asked and scoped say whether the session's scope was asked for, and learnt.
	asked, scoped bool
}

// Admit implements engine.Session. It is the one place that decides pass, refuse or hold.
func (s *session) Admit(ctx context.Context, request *engine.Request) (engine.Permit, *engine.Denial) {
	a := s.newAdmission(request)
	if denial := a.refusal(); denial != nil {
		return nil, a.deny(activity.Refused, denial)
	}
	if a.plan.kind == classify.Read {
		return nil, nil
	}

	var withdraw context.CancelCauseFunc
	a.ctx, withdraw = context.WithCancelCause(ctx)
	defer withdraw(nil)
	s.setWithdraw(withdraw)
	defer s.setWithdraw(nil)

	if by, bound, ok := a.automatic(); ok {
		return a.permit(by, bound)
	}
	return a.hold()
}

// Refuse implements engine.Session.
func (s *session) Refuse(request *engine.Request, denial *engine.Denial) {
	a := s.newAdmission(request)
	if len(request.Parts) == 0 {
		a.entry.Kind = classify.Unknown
	}
	_ = a.deny(activity.Refused, denial)
}

func (s *session) newAdmission(request *engine.Request) *admission {
	a := &admission{session: s, request: request, relocks: s.connection.relocks.Load()}
	a.access = s.connection.access()
	a.plan = a.newPlan(request)
	a.entry = a.newEntry()
	return a
}

func (a *admission) newPlan(request *engine.Request) *plan {
	return newPlan(request, a.mayWrite(a.access), func(id uint64) bool {
		_, _, ok := a.Sibling(id)
		return ok
	})
}

// refusal is the reason that nobody may permit the request, if there is one.
func (a *admission) refusal() *engine.Denial {
	for _, part := range a.request.Parts {
		if fault := part.Verdict.Fault; fault != nil && (!part.Verdict.Unparsed || !a.mayWrite(a.access)) {
			return faultDenial(fault)
		}
	}
	switch {
	case a.plan.kind == classify.Read:
		return nil
	case a.server().admitting.Err() != nil:
		return errShutdown
	case a.readOnlyAgent():
		return readOnlyAgentDenial(a.agent, a.plan.reason)
	case a.access.Locked:
		return lockedDenial(a.connection.name, a.access, a.plan)
	case a.plan.readOnly:
		return errReadOnlyTransaction
	default:
		return nil
	}
}

// automatic finds whether the mode and the rules between them permit every statement, and under
// what bound. A write that the configured bound could not be held to asks instead.
func (a *admission) automatic() (by string, limit bound, ok bool) {
	by = "mode:" + string(a.access.Mode)
	if a.plan.any(a.asks) {
		by = "rule:always-allow"
		if a.plan.any(func(s *step) bool { return a.asks(s) && !a.ruled(s) }) {
			return "", bound{}, false
		}
	}
	most := a.server().config().Approvals.MaxRows
	if most == 0 {
		return by, bound{}, true
	}
	if a.plan.any(uncounted) {
		a.entry.Warnings = append(a.entry.Warnings, "It asks because its rows cannot be counted against approvals.max_rows.")
		return "", bound{}, false
	}
	if !a.plan.any(counted) {
		return by, bound{}, true
	}
	if irreversible, err := impact.Irreversible(a.ctx, a.impactJob()); irreversible || err != nil {
		a.entry.Warnings = append(a.entry.Warnings, "It asks because it may not be possible to roll it back if it passes approvals.max_rows.")
		return "", bound{}, false
	}
	return by, bound{total: &most}, true
}

// asks reports whether the mode alone does not permit a statement.
func (a *admission) asks(s *step) bool {
	return !a.access.Mode.Runs(s.needs, s.Is(classify.NoWhere))
}

func (a *admission) ruled(s *step) bool {
	if len(a.access.Rules) == 0 {
		return false
	}
	write, ok := a.asWrite(s)
	if ok {
		_, ok = a.access.Match(write, a.pattern)
	}
	return ok
}

// asWrite puts a statement as rules see it. No rule can cover one whose text does not say what it
// will do, or that holds a password.
func (a *admission) asWrite(s *step) (locks.Write, bool) {
	if s.namesMayHaveChanged || s.Body != "" || s.part.Fixed || s.part.Verdict.Masked != "" || !a.scope() {
		return locks.Write{}, false
	}
	return locks.Write{Agent: a.agent, Database: a.entry.Database, SearchPath: a.entry.SearchPath, Kind: s.needs, SQL: s.sql}, true
}

func (a *admission) pattern(sql string) string {
	snapshot := a.catalog().Current()
	if snapshot == nil {
		return sql
	}
	return snapshot.Pattern(sql, a.detachedEnv())
}

// detachedEnv is the request's Env without its tie to the session, for use from any goroutine.
func (a *admission) detachedEnv() classify.Env {
	env := a.request.Env
	env.Prepared = nil
	return env
}

// scope learns where the session's names lead, once.
func (a *admission) scope() bool {
	if !a.asked {
		ctx, done := context.WithTimeout(a.ctx, scopeTime)
		defer done()
		database, searchPath, err := a.request.Database.Scope(ctx)
		a.entry.Database, a.entry.SearchPath = database, searchPath
		a.asked, a.scoped = true, err == nil
	}
	return a.scoped
}

func (a *admission) impactJob() impact.Job {
	job := impact.Job{
		Dialect: a.connection.upstream.Dialect, Upstream: a.connection.upstream, Request: a.request,
		Timeout: a.server().config().Approvals.ImpactTimeout, Redefined: a.tx.lingers() != classify.Read,
	}
	if snapshot := a.catalog().Current(); snapshot != nil {
		job.Classifier = snapshot.Classifier
	}
	return job
}

// deny records how the request ended without running.
func (a *admission) deny(status activity.Status, denial *engine.Denial) *engine.Denial {
	a.entry.Status, a.entry.Error = status, denial.Error()
	record := a.logged()
	if status == activity.Refused {
		record = abridged(record)
	}
	// An operator's decision is on disk before it is confirmed.
	a.record(record, status == activity.Rejected)
	a.meter.Denied(a.entry.Kind, status)
	return denial
}
