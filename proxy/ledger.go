package proxy

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/wire"
)

// What a card says of its transaction's earlier writes.
const (
	listedWrites   = 20
	listedSQLBytes = 500
	// quotedWrites keep their SQL. They are more than are listed, for a rollback to a savepoint.
	quotedWrites = 1000
)

// ledger is the uncommitted writes of a session's transaction.
type ledger struct {
	mu    sync.Mutex
	began time.Time
	// writes has a place for each request that has written, and another if it wrote again after a savepoint.
	writes     []*write
	savepoints []savepoint
	// wrote and lingering outlast a rollback to a savepoint, since approved code can move savepoints unseen.
	wrote bool
	// lingering holds the strictest kind of code that the transaction's reads may reach.
	lingering atomic.Uint32
}

// savepoint is a client's savepoint, with the number of writes before it.
type savepoint struct {
	name string
	at   int
}

func (l *ledger) begin() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.began = time.Now().UTC()
}

func (l *ledger) size() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.writes)
}

func (l *ledger) hasWritten() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.wrote
}

func (l *ledger) lingers() classify.Kind { return classify.Kind(l.lingering.Load()) }

func (l *ledger) add(w *write) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.wrote = true
	l.lingering.Store(uint32(max(l.lingers(), w.lingering)))
	n := len(l.writes)
	marked := len(l.savepoints) > 0 && l.savepoints[len(l.savepoints)-1].at == n
	if n > 0 && l.writes[n-1] == w && !marked {
		return
	}
	l.writes = append(l.writes, w)
	w.locked(func() { w.open++ })
	if n >= quotedWrites {
		old := l.writes[n-quotedWrites]
		old.locked(func() { old.listed.SQL = "…" })
	}
}

// mark follows a savepoint statement, and gives the writes that it undid.
func (l *ledger) mark(statement *classify.Statement) (undone []*write) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if statement.Control == classify.Savepoint {
		l.savepoints = append(l.savepoints, savepoint{strings.Clone(statement.Name), len(l.writes)})
		return nil
	}
	for i, found := range slices.Backward(l.savepoints) {
		switch {
		case found.name != statement.Name:
			continue
		case statement.Control == classify.Release:
			l.savepoints = l.savepoints[:i]
		default:
			undone = slices.Clone(l.writes[found.at:])
			l.savepoints, l.writes = l.savepoints[:i+1], slices.Delete(l.writes, found.at, len(l.writes))
		}
		break
	}
	return undone
}

// summary describes the transaction for a card, with the number of writes that it leaves out.
func (l *ledger) summary() (transaction *activity.Transaction, unlisted int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.began.IsZero() {
		return nil, 0
	}
	transaction, unlisted = &activity.Transaction{Began: l.began}, max(0, len(l.writes)-listedWrites)
	for _, w := range slices.Compact(slices.Clone(l.writes[unlisted:])) {
		w.locked(func() { transaction.Writes = append(transaction.Writes, w.listed) })
	}
	return transaction, unlisted
}

// Began implements wire.Session.
func (s *session) Began() { s.ledger.begin() }

// Marked implements wire.Session.
func (s *session) Marked(statement *classify.Statement) {
	for _, w := range s.ledger.mark(statement) {
		w.settle(wire.RolledBack)
	}
}

// MayCommit implements wire.Session.
func (s *session) MayCommit() *wire.Denial {
	if s.ledger.hasWritten() && !s.mayWrite(s.connection.access()) {
		s.revoke()
	}
	return s.Revoked()
}

// Revoked implements wire.Session.
func (s *session) Revoked() *wire.Denial { return s.revoked.Load() }

// revoke dooms the transaction if it has written, and reports whether this call did.
func (s *session) revoke() bool {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	return s.ledger.wrote && s.revoked.Load() == nil && s.revoked.CompareAndSwap(nil, newRevocation())
}

// Settle implements wire.Session.
func (s *session) Settle(fate wire.Fate) {
	l := &s.ledger
	l.mu.Lock()
	writes := l.writes
	l.began, l.writes, l.savepoints, l.wrote = time.Time{}, nil, nil, false
	l.lingering.Store(uint32(classify.Read))
	s.revoked.Store(nil)
	l.mu.Unlock()

	for _, w := range writes {
		w.settle(fate)
	}
	// The session's next statement must be judged by what this one made. If the catalog cannot be
	// read now, its timer tries again.
	if fate != wire.RolledBack && slices.ContainsFunc(writes, func(w *write) bool { return w.changesCatalog }) {
		_ = s.connection.refresh()
	}
}
