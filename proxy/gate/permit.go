package gate

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/impact"
	"writegate/internal/store"
)

// permit lets one request run once. It implements engine.Permit.
type permit struct {
	session *Session
	outline *outline
	bound   bound
	bounded bool
	write   *write
	effects map[*step]*effect
	began   time.Time
	// secret says that the request holds a password, which an error might quote.
	secret bool
	// job describes the request to a measurement, of which there is one while a statement runs.
	job         impact.Job
	measurement *impact.Measurement
	// keeper is nil if no rows are kept.
	keeper *keeper
	// outgrown, if not nil, stops the request at its first write, because of step outgrownAt.
	outgrown   *engine.Denial
	outgrownAt int
	// stopped is the slot of the statement that was denied for doing more than was approved, or nil.
	stopped *int
}

// permitAtOnce permits a request by the mode or a rule.
func (a *admission) permitAtOnce(by string, limit bound) engine.Answer {
	if a.ctx.Err() != nil {
		return a.refuse(activity.Withdrawn, a.withdrawal())
	}
	a.entry.DecidedBy, a.entry.DecidedAt = by, new(time.Now().UTC())
	if len(a.entry.Statements) > 1 {
		noteEffects(&a.entry, a.request, a.outline) // a list names a batch by them
	}
	return a.permit(a.newRecord(), limit)
}

// permit stores a new or an approved request as running, synced, and only then grants it. That change is
// a compare-and-swap, so an approval is used once, and never after a lock.
func (a *admission) permit(record *approvals.Request, limit bound) engine.Answer {
	s := a.session
	outgrownAt, outgrown := a.outgrown(&limit)
	statements, secret := a.maskedStatements()
	if a.entry.Original != nil {
		status := record.Status
		record.Entry, record.TextApart = a.masked(), false
		record.Status = status
	}
	record.MaxRows, record.Bound = limit.Most(), limit.Words(limit.reaches)
	undo := s.gate().Config().Undo
	keeper := newKeeper(undo, a.outline)
	a.entry.Undoable, a.entry.TransactionID = keeper.undoable(undo, a.outline), s.tx.firstWrite()
	record.Undoable, record.TransactionID = a.entry.Undoable, a.entry.TransactionID
	record.Backend = approvals.Backend{ID: s.Backend(), Server: s.server()}
	err := record.Move(activity.Running)
	if err == nil {
		err = s.gate().recorder.put(record, store.Synced)
	}
	if errors.Is(err, store.ErrChanged) {
		err = store.ErrLocked // only a lock changes a request that is approved
	}
	if err != nil {
		return a.unrecorded(record, err)
	}
	a.entry.Status, a.entry.Outcome, a.entry.MaxRows, a.entry.Bound = record.Status, record.Outcome, record.MaxRows, record.Bound
	s.connection.countPasswords(a.outline, 1)
	s.temporary = s.temporary || a.makesTemporary()
	a.notePermitted()
	return engine.Answer{Action: engine.Run, Permit: &permit{
		session: s, outline: a.outline, bound: limit, bounded: record.MaxRows != nil, write: a.newWrite(statements), effects: map[*step]*effect{}, began: time.Now(), secret: secret,
		job: a.impactJob(), outgrown: outgrown, keeper: keeper, outgrownAt: outgrownAt,
	}}
}

// Covers implements engine.Permit.
func (p *permit) Covers(part, statement int) bool { return p.outline.step(part, statement).writes() }

// Check implements engine.Permit.
func (p *permit) Check(part, statement int, atomic bool) *engine.Denial {
	if p.outgrown != nil {
		p.stopped = &p.outline.steps[p.outgrownAt].slot
		return p.outgrown
	}
	if !p.Bounded() {
		p.session.known.Unmeasured()
	}
	step := p.outline.step(part, statement)
	if p.effects[step] == nil {
		p.effects[step] = p.write.newEffect(step.slot, atomic)
	}
	return p.session.tx.admit(p.effects[step], step.Statement)
}

// Learnt implements engine.Permit.
func (p *permit) Learnt(part, statement int, outcome engine.TxOutcome) {
	if e := p.effects[p.outline.step(part, statement)]; e != nil {
		e.learn(outcome)
	}
}

// Bounded implements engine.Permit.
func (p *permit) Bounded() bool { return p.bounded || p.keeper != nil }

// undone says what a denial at step i takes back, which is what a database's error there would.
func (p *permit) undone(i int) string {
	earlier := p.outline.steps[:i]
	switch {
	case !slices.ContainsFunc(earlier, func(s step) bool { return s.writes() }):
	case p.session.connection.Upstream.Dialect == classify.MySQL:
		return fmt.Sprintf("statement %d of the request was rolled back. Those before it stand: leave them out of what you send next", i+1)
	case slices.ContainsFunc(earlier, func(s step) bool { return s.Control == classify.Commit }):
		return "it was rolled back. What the request had committed stands: leave that out of what you send next"
	}
	return "it was rolled back"
}

// Finish implements engine.Permit.
func (p *permit) Finish(result engine.Result) {
	took, status := time.Since(p.began), activity.StatusOf(&result)
	if p.secret {
		result.Output = nil
		if result.Error != "" && p.outline.mayQuoteSecret(result.Error) {
			result.Error = hiddenError
		}
	}
	if status != activity.Succeeded {
		result.Rows = 0
	}
	if p.bound.passed {
		p.write.locked(func() { p.write.overrun = p.bound.touched })
	}
	unkept := p.unkept(status)
	p.write.finish(result.Rows, func(r *approvals.Request) error {
		if unkept != "" && r.Undoable != nil && r.Undoable.Possible {
			r.Undoable = cannotUndo(unkept)
		}
		r.Error, r.DurationMS = result.Error, float64(took.Microseconds())/1000
		r.Stopped = p.stopped
		if status == activity.Succeeded {
			r.Rows, r.Output = &result.Rows, result.Output
		}
		return r.Move(status)
	})
	p.session.connection.countPasswords(p.outline, -1)
	p.session.tx.requestFinished()
	p.session.meter.Ran(p.outline.kind, status, took)
}
