package proxy

import (
	"slices"
	"strings"
	"sync"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
)

// write follows a permitted request until the log can say what became of it. A transaction may have
// millions, so it keeps none of the request alive.
type write struct {
	session *session
	// changesCatalog says that the request may have defined or dropped something.
	changesCatalog bool
	lingering      classify.Kind
	// covered is the number of its statements that the permit covers.
	covered int

	mu sync.Mutex
	// listed is what a later card of its transaction says of it.
	listed  activity.EarlierWrite
	effects []*effect
	// amend is set once the request has finished.
	amend func(change func(*activity.Entry)) error
}

// effect is one covered statement that was sent to the database.
type effect struct {
	write *write
	// slot is its place among the recorded statements.
	slot int
	// atomic says that all of it shares the fate of its transaction.
	atomic bool
	// outcome is guarded by the write's mutex.
	outcome activity.Outcome
}

var outcomes = map[engine.TxOutcome]activity.Outcome{
	engine.Committed: activity.Committed, engine.RolledBack: activity.RolledBack,
	engine.InDoubt: activity.InDoubt, engine.Partial: activity.Partial,
}

func newWrite(s *session, entry *activity.Entry, p *plan) *write {
	w := &write{session: s, changesCatalog: p.kind > classify.Edit, lingering: p.lingering, listed: activity.EarlierWrite{ID: entry.ID}}
	for i := range p.steps {
		if step := &p.steps[i]; step.writes() {
			if w.covered++; w.covered == 1 {
				w.listed.SQL = strings.Clone(cut(entry.Statements[step.slot].SQL, listedSQLBytes))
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

// start notes that a statement is about to be sent.
func (w *write) start(slot int, atomic bool) *effect {
	e := &effect{write: w, slot: slot, atomic: atomic, outcome: activity.Uncommitted}
	w.locked(func() { w.effects = append(w.effects, e) })
	return e
}

// finish records how the request ended.
func (w *write) finish(entry activity.Entry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if entry.Rows != nil {
		w.listed.Rows = *entry.Rows
	}
	w.describe(&entry)
	var err error
	w.amend, err = w.session.server().recorder.Shelve(entry)
	w.session.reportUnrecorded(entry.ID, err)
}

// describe gives an entry the outcomes that are known. The caller holds mu.
func (w *write) describe(entry *activity.Entry) {
	entry.Statements = slices.Clone(entry.Statements)
	for i := range entry.Statements {
		entry.Statements[i].Outcome = ""
	}
	var whole activity.Outcome
	for _, e := range w.effects {
		statement := &entry.Statements[e.slot]
		statement.Outcome, whole = statement.Outcome.And(e.outcome), whole.And(e.outcome)
	}
	if len(w.effects) < w.covered {
		whole = whole.And(activity.RolledBack) // what never ran does not stand
	}
	entry.SetOutcome(whole)
}

// update records a change to the outcome of a request that has finished. The caller holds mu.
func (w *write) update() {
	if w.amend != nil {
		w.session.reportUnrecorded(w.listed.ID, w.amend(w.describe))
	}
}

// learn gives a statement a fate of its own.
func (e *effect) learn(fate engine.TxOutcome) {
	e.write.locked(func() {
		if e.outcome != outcomes[fate] {
			e.outcome = outcomes[fate]
			e.write.update()
		}
	})
}

// reopen takes a statement's fate away, and reports whether it had one.
func (e *effect) reopen() (had bool) {
	e.write.locked(func() { had, e.outcome = e.outcome != activity.Uncommitted, activity.Uncommitted })
	return had
}

func (e *effect) mayOutlastRollback() (may bool) {
	e.write.locked(func() { may = e.outcome != activity.RolledBack && (!e.atomic || e.outcome != activity.Uncommitted) })
	return may
}

// settle gives their transaction's fate to the statements that have none yet.
func settle(effects []*effect, fate engine.TxOutcome) {
	for len(effects) > 0 {
		w, changed := effects[0].write, false
		w.mu.Lock()
		for ; len(effects) > 0 && effects[0].write == w; effects = effects[1:] {
			e := effects[0]
			if e.outcome != activity.Uncommitted {
				continue
			}
			e.outcome, changed = outcomes[fate], true
			if fate == engine.RolledBack && !e.atomic {
				e.outcome = activity.InDoubt
			}
		}
		if changed {
			w.update()
		}
		w.mu.Unlock()
	}
}
