package gate

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/impact"
	"writegate/internal/store"
	"writegate/locks"
)

// scopeTime bounds the proxy's own questions about a session.
const scopeTime = 5 * time.Second

// admission is one request on its way through the gate.
type admission struct {
	session *Session
	// ctx ends when the request is withdrawn; a cause that is a denial is the client's.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	request *engine.Request
	outline *outline
	// entry describes the request with its passwords. masked gives it without.
	entry activity.Entry
	// key is the record's Key. A refused request has none.
	key string
	// call is this call's name on the record.
	call string
	// digest is what scopeDigest has found, or nil.
	digest *string
	// access is as it stood when the request arrived.
	access locks.Access
	scope  scopeState
	// shaped has the texts that rules have been matched against.
	shaped map[string]shapedText
	// ownCall says that it is a call of one of the proxy's own functions, which needs no right to write.
	ownCall bool
	// errands are previews of edits, which borrow the session while the call is held.
	errands chan func(context.Context)
}

// scopeState says whether the session's database and search path are in the entry.
type scopeState uint8

const (
	scopeUnasked scopeState = iota
	scopeKnown
	scopeUnknown
)

// Decide implements engine.Gate. It is the one place that chooses between pass, refuse, hold and run.
func (s *Session) Decide(ctx context.Context, request *engine.Request) engine.Answer {
	if denial := s.keepSteps(request); denial != nil {
		request = unjudged(request, denial)
	}
	a := &admission{session: s, request: request, access: s.access()}
	a.outline = a.newOutline(request)
	denial := a.refusal()
	if denial == nil && (request.Preparing || a.outline.kind == classify.Read) {
		return engine.Answer{Action: engine.Pass}
	}
	a.entry = a.newEntry()
	if denial == nil {
		denial = s.keepText(a.entry.Statements)
	}
	if denial != nil {
		return a.refuse(activity.Refused, denial)
	}

	s.showRequest(request)
	a.key, a.call = a.newKey(), rand.Text()
	a.ctx, a.cancel = context.WithCancelCause(ctx)
	a.errands = make(chan func(context.Context))
	s.admission.Store(a)
	answer := a.answer()
	if answer.Action != engine.Hold {
		a.close()
	}
	return answer
}

// answer decides on a request that may be permitted.
func (a *admission) answer() engine.Answer {
	if answer, covered := a.byPlan(); covered {
		return answer
	}
	if answer, found := a.resume(); found {
		return answer
	}
	if by, limit, ok := a.automatic(); ok {
		return a.permitAtOnce(by, limit)
	}
	return a.hold()
}

// close ends the time in which the request can be withdrawn.
func (a *admission) close() {
	a.session.admission.Store(nil)
	a.cancel(nil)
}

func (a *admission) newOutline(request *engine.Request) *outline {
	return newOutline(request, a.session.mayWrite(a.access), func(id uint64) bool { return a.session.Sibling(id) != nil })
}

// refusal is the reason that nobody may permit the request, if there is one.
func (a *admission) refusal() *engine.Denial {
	s := a.session
	if a.request.Refusal != nil {
		return a.request.Refusal
	}
	for _, part := range a.request.Parts {
		if fault := part.Verdict.Fault; fault != nil && (!part.Verdict.Unparsed || !s.mayWrite(a.access)) {
			return faultDenial(fault)
		}
	}
	switch {
	case a.outline.kind == classify.Read:
		return nil
	case s.gate().draining() && a.request.Transaction == engine.NoTransaction:
		return ErrShutdown
	case (s.readOnlyAgent() || a.access.Locked) && a.outline.undefinedFunction() != "":
		return undefinedDenial(a.outline.undefinedFunction())
	case s.readOnlyAgent():
		return readOnlyAgentDenial(s.Client.Agent, a.outline.reason)
	case a.access.Locked:
		return lockedDenial(s.connection.Name, a.access, a.outline)
	case !a.request.Preparing && a.onStandby():
		return standbyDenials[s.connection.Upstream.Dialect]
	case a.outline.readOnly && !a.request.Preparing:
		return errReadOnlyTransaction
	default:
		return nil
	}
}

// asks reports whether the mode alone does not permit a statement.
func (a *admission) asks(s *step) bool {
	return !a.access.Mode.Runs(s.needs, s.Is(classify.NoWhere))
}

// learnScope asks where the session's names lead, once.
func (a *admission) learnScope() bool {
	if a.scope == scopeUnasked {
		ctx, done := context.WithTimeout(a.ctx, scopeTime)
		defer done()
		var err error
		a.scope = scopeKnown
		if a.entry.Database, a.entry.SearchPath, err = a.request.Database.Scope(ctx); err != nil {
			a.scope = scopeUnknown
		}
	}
	return a.scope == scopeKnown
}

// detachedEnv is the request's Env without its tie to the session, for use from any goroutine.
func (a *admission) detachedEnv() classify.Env {
	env := a.request.Env
	env.Prepared = nil
	return env
}

func (a *admission) impactJob() impact.Job {
	s := a.session
	job := impact.Job{
		Dialect: s.connection.Upstream.Dialect, Upstream: s.account.upstream, Request: a.request,
		Timeout: s.gate().Config().Approvals.ImpactTimeout, Redefined: s.tx.definedCode() != classify.Read,
	}
	if snapshot := s.snapshot(); snapshot != nil {
		job.Classifier = snapshot.Classifier
	}
	return job
}

// newRecord gives the request as it is first stored.
func (a *admission) newRecord() *approvals.Request {
	return &approvals.Request{Entry: a.masked(), Owner: a.session.gate().owner, Epoch: a.access.Epoch, Key: a.key, Call: a.call}
}

// refuse records a request that ends before it was stored. A denial needs no record in order to take effect.
func (a *admission) refuse(status activity.Status, denial *engine.Denial) engine.Answer {
	a.entry.Status, a.entry.Error = status, denial.Error()
	record := a.newRecord()
	if status == activity.Refused {
		a.session.connection.recordRefusal(record)
	} else {
		_ = a.session.gate().recorder.put(record, store.Logged)
	}
	a.session.meter.Denied(a.entry.Kind, status)
	return engine.Answer{Denial: denial}
}

// unrecorded answers a request whose record could not be stored, or was stored and could not be synced.
func (a *admission) unrecorded(record *approvals.Request, err error) engine.Answer {
	status, denial := activity.Refused, unrecordedDenial(err)
	if errors.Is(err, store.ErrLocked) {
		status, denial = activity.Withdrawn, errRelocked
	}
	if record.Version == 0 {
		return a.refuse(status, denial)
	}
	return a.deny(status, denial)
}

// deny records that a stored request has ended without running, unless someone else has.
func (a *admission) deny(status activity.Status, denial *engine.Denial) engine.Answer {
	a.entry.Status, a.entry.Error = status, denial.Error()
	a.session.gate().recorder.amend(a.entry.ID, func(r *approvals.Request) error {
		if r.Call != a.call {
			return errSkip
		}
		return r.Deny(status, denial.Error())
	})
	a.session.meter.Denied(a.entry.Kind, status)
	return engine.Answer{Denial: denial}
}

// withdrawal is why ctx has ended.
func (a *admission) withdrawal() *engine.Denial {
	if denial, ok := errors.AsType[*engine.Denial](context.Cause(a.ctx)); ok {
		return denial
	}
	return errSessionEnded
}
