package gate

import (
	"slices"
	"strings"
	"sync"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
)

// write follows a permitted request until the record can say what became of it. A transaction may have
// millions, so it keeps none of the request alive.
type write struct {
	recorder *recorder
	id       string
	epoch    uint64
	// transaction is the request's TransactionID.
	transaction string
	defines     definitions
	definesCode classify.Kind
	// covered is the number of its statements that the permit covers.
	covered int

	mu sync.Mutex
	// listed is what a later card of its transaction says of it.
	listed   activity.EarlierWrite
	effects  []*effect
	finished bool
	// deferral is nil unless it may have left triggers to run later.
	deferral *deferral
	// overrun has the rows of each step, if it has passed its bound.
	overrun []int64
}

// effect is one covered statement that was sent to the database.
type effect struct {
	write *write
	// slot is its place among the recorded statements.
	slot int
	// atomic says that all of it shares the outcome of its transaction.
	atomic bool
	// outcome and defers are guarded by the write's mutex.
	outcome activity.Outcome
	defers  bool
}

var outcomes = map[engine.TxOutcome]activity.Outcome{
	engine.Committed: activity.Committed, engine.RolledBack: activity.RolledBack,
	engine.InDoubt: activity.InDoubt, engine.Partial: activity.Partial,
}

// newWrite takes the request's statements as the record has them.
func (a *admission) newWrite(recorded []activity.Statement) *write {
	w := &write{
		recorder: a.session.gate().recorder, id: a.entry.ID, epoch: a.access.Epoch, listed: activity.EarlierWrite{ID: a.entry.ID},
		defines: a.outline.definitions(a.session.connection.Upstream.Dialect), definesCode: a.outline.definesCode, transaction: a.entry.TransactionID,
	}
	for i := range a.outline.steps {
		if step := &a.outline.steps[i]; step.writes() {
			if w.covered++; w.covered == 1 {
				w.listed.SQL = strings.Clone(cut(recorded[step.slot].SQL, listedSQLBytes))
			}
		}
	}
	return w
}

func (w *write) locked(step func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	step()
}

func (w *write) newEffect(slot int, atomic bool) *effect {
	e := &effect{write: w, slot: slot, atomic: atomic}
	w.locked(func() { w.effects = append(w.effects, e) })
	return e
}

// finish records how the request ended, which ending puts on it.
func (w *write) finish(rows int64, ending func(*approvals.Request) error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listed.Rows, w.finished = rows, true
	w.record(ending)
}

// record stores the outcomes that are known, once the request has finished. The caller holds mu.
func (w *write) record(ending func(*approvals.Request) error) {
	if !w.finished {
		return
	}
	bySlot := make(map[int]activity.Outcome, len(w.effects))
	var whole activity.Outcome
	for _, e := range w.effects {
		bySlot[e.slot], whole = bySlot[e.slot].And(e.outcome), whole.And(e.outcome)
	}
	if len(w.effects) < w.covered {
		whole = whole.And(activity.RolledBack) // what never ran does not stand
	}
	overrun := w.overrun
	w.recorder.amend(w.id, func(r *approvals.Request) error {
		if overrun != nil {
			r.Overrun = &approvals.Overrun{Request: r.ID, Rows: overrun, Edited: r.Original != nil}
		}
		r.SetOutcome(whole)
		r.Statements = slices.Clone(r.Statements)
		for i := range r.Statements {
			r.Statements[i].Outcome = bySlot[i]
		}
		if ending == nil {
			return nil
		}
		return ending(r)
	})
}

// open makes the statement's outcome open, and reports whether it was not. One that was checked when it
// was prepared may run in a later transaction.
func (e *effect) open() (opened bool) {
	e.write.locked(func() { opened, e.outcome = e.outcome != activity.Uncommitted, activity.Uncommitted })
	return opened
}

// learn gives a statement an outcome of its own.
func (e *effect) learn(outcome engine.TxOutcome) {
	e.write.locked(func() {
		if e.outcome != outcomes[outcome] {
			e.outcome = outcomes[outcome]
			e.write.record(nil)
		}
	})
}

func (e *effect) mayOutlastRollback() (may bool) {
	e.write.locked(func() { may = e.outcome != activity.RolledBack && (!e.atomic || e.outcome != activity.Uncommitted) })
	return may
}

// settle gives their transaction's outcome to the statements that have none yet.
func settle(effects []*effect, outcome engine.TxOutcome) {
	for len(effects) > 0 {
		w, changed := effects[0].write, false
		w.mu.Lock()
		for ; len(effects) > 0 && effects[0].write == w; effects = effects[1:] {
			e := effects[0]
			if e.outcome != activity.Uncommitted {
				continue
			}
			e.outcome, changed = outcomes[outcome], true
			if outcome == engine.RolledBack && !e.atomic {
				e.outcome = activity.InDoubt
			}
		}
		if changed {
			w.record(nil)
		}
		w.mu.Unlock()
	}
}
