package gate

import (
	"errors"
	"slices"

	"writegate/approvals"
	"writegate/internal/engine"
	"writegate/internal/impact"
	"writegate/locks"
)

// deferral is what is left of a request's bound for the triggers that its statements have deferred.
type deferral struct {
	// room is a number of rows, or locks.Unlimited.
	room int64
	// touched has the rows of each step so far, and largest is the one that touched most of those that deferred a trigger.
	touched []int64
	largest int
	// own is the part of room that comes from steps with a limit of their own. shares says that some step has none.
	own    int64
	shares bool
}

// noteDeferral follows step i, which has stayed within its bound. defers says that it may have left triggers to run later.
func (p *permit) noteDeferral(i int, defers bool) {
	w, b := p.write, &p.bound
	w.mu.Lock()
	defer w.mu.Unlock()
	if !defers && w.deferral == nil {
		return
	}
	if w.deferral == nil {
		w.deferral = &deferral{largest: -1}
	}
	d := w.deferral
	if defers {
		p.effects[&p.outline.steps[i]].defers = true
		switch {
		case !b.Holds(i):
			d.own = locks.Unlimited
		case b.Limits[i] == approvals.Shares:
			d.shares = true
		default:
			d.own = approvals.AddRows(d.own, b.Limits[i]-b.touched[i])
		}
		if b.Holds(i) && (d.largest < 0 || b.touched[i] > b.touched[d.largest]) {
			d.largest = i
		}
	}
	d.room, d.touched = d.own, b.touched
	if d.shares {
		d.room = approvals.AddRows(d.room, b.Shared-b.shared)
	}
}

// deferredTriggers holds a transaction's deferred triggers to what its writes have left of their bounds. The server does
// not say which write a trigger ran for, so the writes answer for them together. It implements engine.Deferred.
type deferredTriggers struct {
	tx      *Tx
	counter *impact.Deferred
	// room is the rows that all the triggers may change, and spent those that some have changed already.
	room, spent int64
	// blamed is the write that touched most rows. It takes the triggers' rows to its next card.
	blamed *write
	writes int
}

// Deferred implements engine.Tx.
func (t *Tx) Deferred(session engine.Lent) (engine.Deferred, *engine.Denial) {
	if t.state() != engine.TxWritten {
		return nil, nil
	}
	d := t.deferredTriggers()
	if d.writes == 0 || d.room == locks.Unlimited {
		return nil, nil
	}
	var err error
	if d.counter, err = impact.WatchDeferred(&t.session.known, session); err != nil {
		return nil, uncountedTriggers(err)
	}
	return d, nil
}

func (t *Tx) deferredTriggers() *deferredTriggers {
	t.mu.Lock()
	defer t.mu.Unlock()
	d := &deferredTriggers{tx: t, spent: t.deferredRows}
	most, seen := int64(-1), map[*write]bool{}
	for _, e := range t.effects {
		w := e.write
		w.locked(func() {
			if !e.defers || seen[w] {
				return
			}
			seen[w] = true
			d.room, d.writes = approvals.AddRows(d.room, w.deferral.room), d.writes+1
			if i := w.deferral.largest; i >= 0 && w.deferral.touched[i] > most {
				d.blamed, most = w, w.deferral.touched[i]
			}
		})
	}
	return d
}

func uncountedTriggers(err error) *engine.Denial {
	if denial, ok := errors.AsType[*engine.Denial](err); ok {
		return denial
	}
	return engine.Deny(engine.Rejected, "the rows that deferred triggers change could not be counted (%v), so the transaction cannot commit", err)
}

// Ran implements engine.Deferred.
func (d *deferredTriggers) Ran(session engine.Lent) *engine.Denial {
	rows, err := d.counter.Rows(session)
	if err != nil {
		return uncountedTriggers(err)
	}
	if rows < 0 || d.spent+rows > d.room {
		return d.deny(rows)
	}
	d.tx.locked(func() { d.tx.deferredRows += rows })
	return nil
}

// Check implements engine.Deferred.
func (d *deferredTriggers) Check() string { return d.counter.Check(max(0, d.room-d.spent)) }

// Explain implements engine.Deferred.
func (d *deferredTriggers) Explain(message string) *engine.Denial {
	if rows, ok := impact.Excess(message); ok {
		return d.deny(rows)
	}
	return nil
}

// deny puts the triggers' rows on record, so that the write makes a card with them when it is sent again.
func (d *deferredTriggers) deny(rows int64) *engine.Denial {
	if rows < 0 {
		return uncountedTriggers(impact.ErrRedefined)
	}
	rows += d.spent
	w := d.blamed
	w.mu.Lock()
	defer w.mu.Unlock()
	w.overrun = slices.Clone(w.deferral.touched)
	own := w.overrun[w.deferral.largest]
	w.overrun[w.deferral.largest] += rows
	w.record(nil)
	if d.writes > 1 {
		return engine.Deny(engine.Rejected, "the deferred triggers of %d writes touched %d rows, past the %d that their bounds had left, so the writes "+
			"were rolled back. Narrow them, or send them again to ask an operator, who will see that number", d.writes, rows, d.room)
	}
	return engine.Deny(engine.Rejected, "the write touched %d rows with its deferred triggers, past the bound of %d, so it was rolled back. "+
		"Narrow it, or send it again to ask an operator, who will see that number", own+rows, own+d.room)
}
