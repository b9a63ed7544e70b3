package proxy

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

// txState is where a transaction stands, as far as a lock cares.
type txState uint8

const (
	// txClean has written nothing.
	txClean txState = iota
	// txWritten stays after a rollback to a savepoint, since approved code can move savepoints unseen.
	txWritten
	// txCommitting was allowed to commit, and only the server can say what became of it.
	txCommitting
	txRevoked
)

// tx follows the writes of a session's transaction.
type tx struct {
	mu    sync.Mutex
	state txState
	began time.Time
	// effects has each covered statement that was sent, and that no savepoint has taken back.
	effects    []*effect
	savepoints []savepoint
	// unstoppable is the running statement, if stopping it could leave it half done.
	unstoppable *effect
	// revocation is set in txRevoked.
	revocation atomic.Pointer[engine.Denial]
	// lingering holds the strictest kind of code that the transaction's reads may reach.
	lingering atomic.Uint32
}

// savepoint is a client's savepoint, with the number of effects before it.
type savepoint struct {
	name string
	at   int
}

func (t *tx) locked(step func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	step()
}

// size counts the statements that have written.
func (t *tx) size() (n int) {
	t.locked(func() { n = len(t.effects) })
	return n
}

func (t *tx) lingers() classify.Kind { return classify.Kind(t.lingering.Load()) }

// add notes a statement that is about to be sent.
func (t *tx) add(e *effect) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.state == txClean {
		t.state = txWritten
	}
	t.lingering.Store(uint32(max(t.lingers(), e.write.lingering)))
	t.effects = append(t.effects, e)
	if n := len(t.effects); n > quotedWrites && t.effects[n-1-quotedWrites].write != e.write {
		old := t.effects[n-1-quotedWrites].write
		old.locked(func() { old.listed.SQL = "…" })
	}
}

// behindSavepoint reports whether a savepoint has been made since a statement was noted, as when it
// is prepared before the savepoint and executed after it.
func (t *tx) behindSavepoint(e *effect) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.savepoints) == 0 {
		return false
	}
	for _, later := range slices.Backward(t.effects[t.savepoints[len(t.savepoints)-1].at:]) {
		if later == e {
			return false
		}
	}
	return true
}

// summary describes the transaction for a card, with the number of writes that it leaves out.
func (t *tx) summary() (transaction *activity.Transaction, unlisted int) {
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
func (t *tx) lasting() (id string) {
	for _, e := range t.effects {
		if e.mayOutlastRollback() {
			return e.write.listed.ID
		}
	}
	return ""
}

// revoke dooms a transaction that has written and is not committing. The caller holds mu.
func (t *tx) revoke() {
	if t.state == txWritten {
		t.state = txRevoked
		t.revocation.Store(newRevocation(t.lasting()))
	}
}

// requestEnded notes that nothing of the session is running any more.
func (t *tx) requestEnded() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unstoppable = nil
	if t.state == txCommitting {
		t.state = txWritten
	}
}

// Began implements engine.Session.
func (s *session) Began() { s.tx.locked(func() { s.tx.began = time.Now().UTC() }) }

// Marked implements engine.Session.
func (s *session) Marked(statement *classify.Statement) {
	t := &s.tx
	t.mu.Lock()
	defer t.mu.Unlock()
	if statement.Control == classify.Savepoint {
		t.savepoints = append(t.savepoints, savepoint{strings.Clone(statement.Name), len(t.effects)})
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
			t.undoFrom(found.at)
		}
		return
	}
}

// Undone implements engine.Session.
func (s *session) Undone(whole bool) {
	t := &s.tx
	t.mu.Lock()
	defer t.mu.Unlock()
	if whole {
		t.savepoints = nil
	}
	from := 0
	if n := len(t.savepoints); n > 0 {
		from = t.savepoints[n-1].at
	}
	t.undoFrom(from)
}

func (t *tx) undoFrom(at int) {
	settle(t.effects[at:], engine.RolledBack)
	t.effects = slices.Delete(t.effects, at, len(t.effects))
}

// MayCommit implements engine.Session. A lock either is seen here, or finds the transaction committing.
func (s *session) MayCommit() *engine.Denial {
	t := &s.tx
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.state != txWritten {
		return s.Revoked()
	}
	access := s.connection.access()
	// A deadline lets a statement that cannot roll back finish, and a lone one finishes by committing.
	finishing := access.Expired && t.unstoppable != nil && len(t.effects) == 1
	if s.mayWrite(access) || finishing {
		t.state = txCommitting
	} else {
		t.revoke()
	}
	return s.Revoked()
}

// Revoked implements engine.Session.
func (s *session) Revoked() *engine.Denial { return s.tx.revocation.Load() }

// Settle implements engine.Session.
func (s *session) Settle(fate engine.TxOutcome) {
	t := &s.tx
	t.mu.Lock()
	effects := t.effects
	settle(effects, fate)
	t.state, t.began, t.effects, t.savepoints, t.unstoppable = txClean, time.Time{}, nil, nil, nil
	t.lingering.Store(uint32(classify.Read))
	t.revocation.Store(nil)
	t.mu.Unlock()

	// The session's next statement must be judged by what this one made. If the catalog cannot be
	// read now, its timer tries again.
	if slices.ContainsFunc(effects, func(e *effect) bool { return e.write.changesCatalog && (fate != engine.RolledBack || !e.atomic) }) {
		_ = s.connection.refresh(s.reachedServer())
	}
}
