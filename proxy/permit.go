package proxy

import (
	"fmt"
	"slices"
	"time"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
)

// bound limits the rows that a request may touch.
type bound struct {
	// total, if not nil, limits all its statements together.
	total *int64
	// shown has the exact counts that were approved, by step.
	shown map[int]int64
}

// allowance is how many rows an approved count may grow to.
func allowance(shown int64) int64 { return shown + shown/10 }

// most is the bound as the log shows it.
func (b bound) most() *int64 {
	if b.total != nil || len(b.shown) == 0 {
		return b.total
	}
	var sum int64
	for _, shown := range b.shown {
		sum += allowance(shown)
	}
	return &sum
}

// permit lets one request run once.
type permit struct {
	session *session
	plan    *plan
	bound   bound
	entry   activity.Entry
	write   *write
	effects map[*step]*effect
	// relocks is the connection's count when the request arrived.
	relocks uint64
	began   time.Time
	rows    int64
	// secret says that the request holds a password, which an error might quote.
	secret bool
}

// permit puts a permission on record, synced, and only then grants it.
func (a *admission) permit(by string, limit bound) (engine.Permit, *engine.Denial) {
	if a.ctx.Err() != nil {
		return nil, a.deny(activity.Withdrawn, a.withdrawal())
	}
	if a.entry.DecidedAt == nil {
		a.entry.DecidedAt = new(time.Now().UTC())
	}
	a.entry.Status, a.entry.DecidedBy, a.entry.MaxRows = activity.Running, by, limit.most()
	p := &permit{session: a.session, plan: a.plan, bound: limit, entry: a.logged(), relocks: a.relocks, effects: map[*step]*effect{}}
	p.entry.Outcome = activity.Uncommitted
	if err := a.server().recorder.Append(p.entry, true); err != nil {
		return nil, a.deny(activity.Refused, unrecordedDenial(err))
	}
	a.temporary = a.temporary || a.makesTemporary()
	_, p.secret = a.masked(a.entry.Statements, a.plan)
	p.write, p.began = newWrite(a.session, &p.entry, a.plan), time.Now()
	return p, nil
}

// Covers implements engine.Permit.
func (p *permit) Covers(part, statement int) bool { return p.plan.step(part, statement).writes() }

// Check implements engine.Permit. The statement enters the transaction before the lock is read, so a lock
// either is seen here or finds it there. A lock that has been lifted again has still ended the permit.
func (p *permit) Check(part, statement int, atomic bool) *engine.Denial {
	s, step := p.session, p.plan.step(part, statement)
	e := p.effects[step]
	// A statement that was checked when it was prepared may run in a later transaction.
	checked := e != nil && !e.reopen()
	if e == nil {
		e = p.write.start(step.slot, atomic)
		p.effects[step] = e
	}
	if !checked || s.tx.behindSavepoint(e) {
		s.tx.add(e)
	}
	s.tx.mu.Lock()
	defer s.tx.mu.Unlock()
	if s.connection.relocks.Load() != p.relocks || !s.mayWrite(s.connection.access()) || s.Revoked() != nil {
		if !checked {
			e.learn(engine.RolledBack)
		}
		if s.tx.state != txRevoked {
			s.tx.state = txWritten
		}
		s.tx.revoke()
		return s.Revoked()
	}
	if s.tx.unstoppable = nil; !atomic {
		s.tx.unstoppable = e
	}
	if step.HoldsState() {
		s.holdsState.Store(true)
	}
	return nil
}

// Learnt implements engine.Permit.
func (p *permit) Learnt(part, statement int, fate engine.TxOutcome) {
	if e, checked := p.effects[p.plan.step(part, statement)]; checked {
		e.learn(fate)
	}
}

// Bounded implements engine.Permit.
func (p *permit) Bounded() bool { return p.bound.total != nil || len(p.bound.shown) > 0 }

// Wrote implements engine.Permit.
func (p *permit) Wrote(part, statement int, rows int64) *engine.Denial {
	if !counted(p.plan.step(part, statement)) {
		return nil
	}
	p.rows += rows
	i := p.plan.first[part] + statement
	if shown, ok := p.bound.shown[i]; ok && rows > allowance(shown) {
		return outgrownDenial(rows, shown, allowance(shown), p.undone(i))
	}
	if total := p.bound.total; total != nil && p.rows > *total {
		return boundDenial(p.rows, *total, p.undone(i))
	}
	return nil
}

// undone says what a denial at step i takes back, which is what a database's error there would.
func (p *permit) undone(i int) string {
	earlier := p.plan.steps[:i]
	switch {
	case !slices.ContainsFunc(earlier, func(s step) bool { return s.writes() }):
	case p.entry.Dialect == classify.MySQL:
		return fmt.Sprintf("statement %d of the request was rolled back. Those before it stand: leave them out of what you send next", i+1)
	case slices.ContainsFunc(earlier, func(s step) bool { return s.Control == classify.Commit }):
		return "it was rolled back. What the request had committed stands: leave that out of what you send next"
	}
	return "it was rolled back"
}

// Finish implements engine.Permit.
func (p *permit) Finish(outcome engine.Result) {
	took := time.Since(p.began)
	entry := p.entry
	entry.Status, entry.Error, entry.DurationMS = activity.StatusOf(&outcome), outcome.Error, float64(took.Microseconds())/1000
	if entry.Status == activity.Succeeded {
		entry.Rows, entry.Output = &outcome.Rows, outcome.Output
	}
	if p.secret && entry.Error != "" {
		entry.Error = hiddenError
	}
	p.write.finish(entry)
	p.session.answering.Store(p.session.phase.Load())
	p.session.tx.locked(func() { p.session.tx.unstoppable = nil })
	p.session.meter.Ran(entry.Kind, entry.Status, took)
}
