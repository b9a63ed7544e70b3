package gate

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
)

// What a card says of its transaction's earlier writes.
const (
	listedWrites   = 20
	listedSQLBytes = 500
	// quotedWrites keep their SQL. They are more than are listed, for a rollback to a savepoint.
	quotedWrites = 1000
)

// Tx owns the state of one session's transactions. It implements engine.Tx.
type Tx struct {
	session *Session
	// standing changes under mu, and is read without it. It is nil in engine.TxNone.
	standing atomic.Pointer[standing]
	// uncommittedCode holds the strictest kind of code that the transaction has defined, which its reads may reach.
	uncommittedCode atomic.Uint32

	mu    sync.Mutex
	began time.Time
	// effects has each covered statement that was sent, and that no rollback has taken back.
	effects    []*effect
	savepoints []savepoint
	// deferredRows counts what deferred triggers have changed, where SET CONSTRAINTS has run them.
	deferredRows int64
	// unstoppable is the running statement, if stopping it could leave it half done.
	unstoppable *effect
	// takingBack is open while a lock is at work on the transaction.
	takingBack chan struct{}

	// These outlast the transaction. holdsState says that a permitted statement may have left a lock, a role
	// or a setting in the session. lastRequest is the last that was permitted, and answerBy is when the client of
	// the last unstoppable statement should have had its answer.
	holdsState  bool
	lastRequest string
	answerBy    time.Time
}

type standing struct {
	state      engine.TxState
	revocation *engine.Denial
}

// savepoint is a client's savepoint, with the number of effects and of deferred rows before it.
type savepoint struct {
	name         string
	at           int
	deferredRows int64
}

func (t *Tx) locked(step func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	step()
}

// State implements engine.Tx.
func (t *Tx) State() (engine.TxState, *engine.Denial) {
	if now := t.standing.Load(); now != nil {
		return now.state, now.revocation
	}
	return engine.TxNone, nil
}

func (t *Tx) state() engine.TxState { return engine.StateOf(t) }

// move and revokeFor are the only places where the state changes. move does nothing unless the state is
// one of from. The caller holds mu.
func (t *Tx) move(to engine.TxState, from ...engine.TxState) {
	state, revocation := t.State()
	switch {
	case to == engine.TxNone:
		t.standing.Store(nil)
	case !slices.Contains(from, state):
	case to == engine.TxRevoked:
		t.standing.Store(&standing{to, revokedDenial(t.lasting())})
	default:
		t.standing.Store(&standing{to, revocation})
	}
}

// revoke dooms a transaction that has written and is not committing. The caller holds mu.
func (t *Tx) revoke() { t.move(engine.TxRevoked, engine.TxWritten) }

// revokeFor dooms any transaction, since even a read holds locks. The caller holds mu, and has seen that the
// transaction is neither committing nor revoked.
func (t *Tx) revokeFor(cause *engine.Denial) { t.standing.Store(&standing{engine.TxRevoked, cause}) }

// MayWrite implements engine.Tx.
func (t *Tx) MayWrite() bool { return t.session.mayWrite(t.session.access()) }

// MayCommit implements engine.Tx. A lock either is seen here, or finds the transaction committing.
func (t *Tx) MayCommit() *engine.Denial {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.state() == engine.TxWritten {
		access := t.session.access()
		// A deadline lets a statement that cannot roll back finish, and a lone one finishes by committing.
		finishing := access.Expired && t.unstoppable != nil && len(t.effects) == 1
		if finishing || t.session.mayWrite(access) && t.writtenIn(access.Epoch) {
			t.move(engine.TxCommitting, engine.TxWritten)
		}
		t.revoke()
	}
	return engine.Revocation(t)
}

func (t *Tx) writtenIn(epoch uint64) bool {
	return len(t.effects) == 0 || t.effects[0].write.epoch == epoch
}

// admit enters a covered statement that is about to be sent, and then reads the lock. So a lock either is
// seen here, or finds the statement there. A lock that has been lifted again has still ended the permit.
func (t *Tx) admit(e *effect, statement *classify.Statement) *engine.Denial {
	t.mu.Lock()
	defer t.mu.Unlock()
	entering := e.open()
	if entering || t.behindSavepoint(e) {
		t.add(e)
	}
	if t.began.IsZero() {
		t.began = time.Now().UTC()
	}
	t.lastRequest = e.write.id
	t.move(engine.TxWritten, engine.TxNone, engine.TxWritable)
	if access := t.session.access(); access.Epoch != e.write.epoch || !t.session.mayWrite(access) || t.state() >= engine.TxRevoked {
		if entering {
			e.learn(engine.RolledBack)
		}
		t.move(engine.TxRevoked, engine.TxWritten, engine.TxCommitting)
		return engine.Revocation(t)
	}
	t.unstoppable = nil
	if !e.atomic {
		t.unstoppable = e
	}
	t.session.doing.beginWrite(statement)
	t.holdsState = t.holdsState || statement.HoldsState()
	return nil
}

// behindSavepoint reports whether a savepoint has been made since a statement was entered, as when it
// is prepared before the savepoint and executed after it.
func (t *Tx) behindSavepoint(e *effect) bool {
	n := len(t.savepoints)
	return n > 0 && !slices.Contains(t.effects[t.savepoints[n-1].at:], e)
}

func (t *Tx) add(e *effect) {
	t.uncommittedCode.Store(uint32(max(t.definedCode(), e.write.definesCode)))
	t.effects = append(t.effects, e)
	if n := len(t.effects); n > quotedWrites && t.effects[n-1-quotedWrites].write != e.write {
		old := t.effects[n-1-quotedWrites].write
		old.locked(func() { old.listed.SQL = "…" })
	}
}

// requestFinished notes that a permitted request has ended, though its answer may still be on its way.
func (t *Tx) requestFinished() {
	t.session.doing.endWrite()
	t.locked(t.unstoppableEnded)
}

// unstoppableEnded leaves the statement's answer time to reach the client. The caller holds mu.
func (t *Tx) unstoppableEnded() {
	if t.unstoppable != nil {
		t.unstoppable, t.answerBy = nil, time.Now().Add(rollbackTime)
	}
}

// idle notes that the session waits for its client, inside the transaction.
func (t *Tx) idle() {
	if t.state() == engine.TxCommitting {
		t.locked(func() { t.move(engine.TxWritten, engine.TxCommitting) })
	}
}

// Observe implements engine.Tx.
func (t *Tx) Observe(event engine.TxEvent) {
	if event.Kind == engine.EndTx {
		t.end(event.Outcome)
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch event.Kind {
	case engine.BeginTx:
		t.began = time.Now().UTC()
		t.move(engine.TxWritable, engine.TxNone)
	case engine.OnSavepoint:
		t.onSavepoint(event.Statement)
	case engine.FailTx:
		t.undoToSavepoint()
	case engine.UndoTx:
		t.savepoints = nil
		t.undoToSavepoint()
		t.move(engine.TxUndone, engine.TxRevoked)
	}
}

func (t *Tx) onSavepoint(statement *classify.Statement) {
	if statement.Control == classify.Savepoint {
		t.savepoints = append(t.savepoints, savepoint{strings.Clone(statement.Name), len(t.effects), t.deferredRows})
		return
	}
	for i, found := range slices.Backward(t.savepoints) {
		if found.name != statement.Name {
			continue
		}
		if statement.Control == classify.Release {
			t.savepoints = t.savepoints[:i]
		} else {
			t.savepoints = t.savepoints[:i+1]
			t.undoToSavepoint()
		}
		return
	}
}

// undoToSavepoint takes back the effects since the last savepoint, or all of them if there is none.
func (t *Tx) undoToSavepoint() {
	var last savepoint
	if n := len(t.savepoints); n > 0 {
		last = t.savepoints[n-1]
	}
	from := last.at
	t.deferredRows = last.deferredRows
	settle(t.effects[from:], engine.RolledBack)
	t.effects = slices.Delete(t.effects, from, len(t.effects))
}

func (t *Tx) end(outcome engine.TxOutcome) {
	t.mu.Lock()
	effects, began := t.effects, t.began
	settle(effects, outcome)
	t.began, t.effects, t.savepoints, t.deferredRows = time.Time{}, nil, nil, 0
	t.unstoppableEnded()
	t.uncommittedCode.Store(uint32(classify.Read))
	t.move(engine.TxNone)
	t.mu.Unlock()

	var defined definitions
	for _, e := range effects {
		if outcome != engine.RolledBack || !e.atomic {
			defined.add(e.write.defines)
		}
	}
	t.session.followDefinitions(defined, began)
}

// size counts the statements that have written.
func (t *Tx) size() (n int) {
	t.locked(func() { n = len(t.effects) })
	return n
}

func (t *Tx) definedCode() classify.Kind { return classify.Kind(t.uncommittedCode.Load()) }

// summary describes the transaction for a card, with the number of writes that it leaves out.
func (t *Tx) summary() (transaction *activity.Transaction, unlisted int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.began.IsZero() {
		return nil, 0
	}
	var writes []*write
	for _, e := range t.effects {
		if len(writes) == 0 || writes[len(writes)-1] != e.write {
			writes = append(writes, e.write)
		}
	}
	transaction, unlisted = &activity.Transaction{Began: t.began}, max(0, len(writes)-listedWrites)
	for _, w := range writes[unlisted:] {
		w.locked(func() { transaction.Writes = append(transaction.Writes, w.listed) })
	}
	return transaction, unlisted
}

// lasting names a request of the transaction that a rollback may not take back, if there is one.
// The caller holds mu.
func (t *Tx) lasting() (id string) {
	for _, e := range t.effects {
		if e.mayOutlastRollback() {
			return e.write.id
		}
	}
	return ""
}
