// Package enginetest stands in for the gate, where an engine or a guard is tested by itself.
package enginetest

import "writegate/internal/engine"

// Tx is an engine.Tx whose lock the test sets. It is not safe for concurrent use.
type Tx struct {
	Lifted bool
	// OnEnd, if not nil, is told how each transaction ended.
	OnEnd func(engine.TxOutcome)

	state engine.TxState
}

var errLocked = engine.Deny(engine.Locked, "locked")

// State implements engine.Tx.
func (t *Tx) State() (engine.TxState, *engine.Denial) {
	if t.state >= engine.TxRevoked {
		return t.state, errLocked
	}
	return t.state, nil
}

// MayWrite implements engine.Tx.
func (t *Tx) MayWrite() bool { return t.Lifted }

// Write is what a permit's Check does.
func (t *Tx) Write() { t.state = max(t.state, engine.TxWritten) }

// Revoke is what a lock does.
func (t *Tx) Revoke() {
	if t.state == engine.TxWritten {
		t.state = engine.TxRevoked
	}
}

// Idle is the end of a request.
func (t *Tx) Idle() {
	if t.state == engine.TxCommitting {
		t.state = engine.TxWritten
	}
}

// MayCommit implements engine.Tx.
func (t *Tx) MayCommit() *engine.Denial {
	if t.Lifted && t.state == engine.TxWritten {
		t.state = engine.TxCommitting
	}
	t.Revoke()
	return engine.Revocation(t)
}

// Deferred implements engine.Tx.
func (*Tx) Deferred(engine.Lent) (engine.Deferred, *engine.Denial) { return nil, nil }

// Observe implements engine.Tx.
func (t *Tx) Observe(event engine.TxEvent) {
	switch {
	case event.Kind == engine.BeginTx:
		t.state = max(t.state, engine.TxWritable)
	case event.Kind == engine.UndoTx && t.state == engine.TxRevoked:
		t.state = engine.TxUndone
	case event.Kind == engine.EndTx:
		t.state = engine.TxNone
		if t.OnEnd != nil {
			t.OnEnd(event.Outcome)
		}
	}
}

// NewSession gives an engine a gate, a transaction that is locked, and memory.
func NewSession(gate engine.Gate) *engine.Session {
	return &engine.Session{
		Gate: gate, Tx: &Tx{}, Memory: engine.NewMemory().NewBudget(),
		Withdraw: func() bool { return false }, CaptureRows: func() int { return 0 },
	}
}
