// Package guard is the second guard of a PostgreSQL session: it keeps the session read-only except while a
// permitted write runs. It says which statements of the proxy's own go around the client's, and the
// session sends them.
package guard

import (
	"errors"

	"writegate/classify"
	"writegate/internal/engine"
)

// ErrLost means that the session's state is not what the guard needs, so it must end.
var ErrLost = errors.New("the database session could not be made read-only again")

const (
	defaultOn  = "SET default_transaction_read_only = on"
	defaultOff = "SET default_transaction_read_only = off"
	readWrite  = "SET TRANSACTION READ WRITE"
)

// Guard guards one session, whose default_transaction_read_only is on from its start.
type Guard struct {
	link     Link
	gate     Gate
	status   Status
	implicit Implicit
	fence    fence

	open       bool // the gate knows of a transaction that it has not been told the fate of
	writable   bool // the server may let this transaction write, so reads need the fence
	written    bool // a permitted statement has been sent in this transaction
	marked     bool // the client has made a savepoint in this transaction
	wrapped    bool // the transaction block is the guard's own, and ends with the request
	loose      bool // the default is off, for one statement that runs outside a block
	suspect    bool // code has run that may have switched the default off
	committing bool // a commit has been sent and not answered

	// readOnly says that the client itself made READ ONLY its default, and startedReadOnly that it did
	// so at login, which is what a reset goes back to.
	readOnly, startedReadOnly bool
}

// New guards an idle session. readOnly is whether the client asked for a read-only one.
func New(link Link, gate Gate, readOnly bool) *Guard {
	return &Guard{link: link, gate: gate, status: Idle, readOnly: readOnly, startedReadOnly: readOnly}
}

// Quiet reports whether reads need nothing of the guard. It holds however many replies are owed,
// because only the guard's own steps end it. After a write, the guard must see at once if a read fails.
func (g *Guard) Quiet() bool {
	if g.open {
		return g.fence == fenceUp && !g.wrapped && !g.written
	}
	return !g.wrapped && !g.suspect
}

// Passes reports whether a read may be sent to a Quiet session without Enter and Leave.
func (g *Guard) Passes(statement *classify.Statement) bool {
	switch {
	case statement.Access == classify.ReadWrite, statement.Control == classify.SetSession:
		return false
	case g.open:
		return !controlsTransaction(statement) && !statement.Is(classify.Unfenced)
	case statement.Control == classify.Begin:
		return !g.opensWritable(statement)
	default:
		return true
	}
}

// Open reports whether the gate is following the transaction.
func (g *Guard) Open() bool { return g.open }

// Writable reports whether the transaction is writable outside the fence.
func (g *Guard) Writable() bool { return g.writable }

// ReadOnlySession reports whether the client itself made READ ONLY its default.
func (g *Guard) ReadOnlySession() bool { return g.readOnly }

// Status is the transaction's status, once no replies are owed.
func (g *Guard) Status() Status { return g.status }

// Transaction is the state that a write would meet.
func (g *Guard) Transaction() engine.Transaction {
	switch {
	case g.writable:
		return engine.WritableTransaction
	case g.between():
		return engine.NoTransaction
	default:
		return engine.ReadOnlyTransaction
	}
}

// Touch notes that a statement was parsed or bound. Transaction control takes no snapshot.
func (g *Guard) Touch(statement *classify.Statement, stage Implicit) {
	if !delimitsTransaction(statement) {
		g.implicit = max(g.implicit, stage)
	}
}

// Synced notes that a Sync or a Query was sent.
func (g *Guard) Synced() { g.implicit = Untouched }

// Suspect notes the server's report that the default is off.
func (g *Guard) Suspect() { g.suspect = true }

// Observe takes the server's word on the transaction. One that ended with no Leave has failed,
// unless approved text that nobody could parse ended it.
func (g *Guard) Observe(status Status, failed bool) {
	g.status, g.committing = status, false
	switch {
	case status == Failed:
		g.abort()
	case status == Idle && !g.loose && failed:
		g.ended(engine.RolledBack)
	case status == Idle && !g.loose:
		g.ended(engine.InDoubt)
	}
}

// Enter readies the session for a step. It may be called more than once for a statement.
func (g *Guard) Enter(step Step) {
	if g.status == Failed {
		return
	}
	if g.between() && !g.loose && !g.start(step) {
		return
	}
	if step.Covered {
		g.suspect, g.written = true, g.open
	}
	if g.writable {
		g.link.Send(g.moveFence(fenceFor(step))...)
	}
}

// start opens the transaction that the first step of one needs.
func (g *Guard) start(step Step) bool {
	statement := step.Statement
	standalone := statement.Is(classify.Standalone) && step.Alone
	wrap := (step.Covered || step.Block) && !standalone && !delimitsTransaction(statement)
	if g.suspect || wrap || step.Covered || statement.Control == classify.Begin {
		if !g.Clear() {
			return false
		}
	}
	switch {
	case standalone && step.Covered:
		g.loose, g.suspect = true, true
		g.begin()
		g.link.Send(defaultOff)
		g.link.Sync()
		return g.link.Wait()
	case wrap && (step.Covered || step.Writable):
		g.link.Send("BEGIN READ WRITE")
		g.status, g.wrapped, g.writable = InBlock, true, true
		g.begin()
	case wrap:
		g.link.Send("BEGIN READ ONLY")
		g.status, g.wrapped = InBlock, true
	}
	return true
}

// Clear ends an implicit transaction in which nothing is bound, and restores the default between
// transactions. It reports whether the request may go on.
func (g *Guard) Clear() bool {
	if !g.between() || g.implicit == Untouched && !g.suspect {
		return true
	}
	if !g.link.Wait() {
		return false
	}
	if g.suspect {
		g.link.Send(defaultOn)
	}
	g.link.Sync()
	g.implicit = Untouched
	ok := g.link.Wait()
	g.suspect = g.suspect && !ok
	return ok
}

// Commit is asked before the client's COMMIT is sent.
func (g *Guard) Commit() *engine.Denial {
	if !g.open {
		return nil
	}
	denial := g.gate.MayCommit()
	g.committing = denial == nil && g.status != Failed
	return denial
}

// Leave notes that a statement with a Control succeeded, with the given command tag.
func (g *Guard) Leave(statement *classify.Statement, tag string) error {
	switch statement.Control {
	case classify.Begin:
		g.leaveBegin(statement)
	case classify.Commit, classify.Rollback:
		fate, ok := fates[tag]
		if !ok {
			return ErrLost
		}
		g.leaveEnd(statement, fate)
	case classify.Savepoint, classify.Release, classify.RollbackTo:
		g.status, g.marked, g.fence = InBlock, true, fenceDown
		if g.open {
			g.gate.Marked(statement)
		}
	case classify.SetTransaction:
		g.narrow(statement)
	case classify.SetSession:
		if statement.Access != classify.Unstated {
			g.readOnly = statement.Access == classify.ReadOnly
		}
	case classify.Reset:
		g.readOnly = g.startedReadOnly
	}
	return nil
}

var fates = map[string]engine.TxOutcome{"COMMIT": engine.Committed, "ROLLBACK": engine.RolledBack, "PREPARE TRANSACTION": engine.InDoubt}

func (g *Guard) leaveBegin(statement *classify.Statement) {
	fresh := g.status == Idle && g.implicit == Untouched
	g.status, g.wrapped = InBlock, false
	if fresh && g.opensWritable(statement) {
		g.link.Send(readWrite)
		g.writable = true
		g.begin()
	}
	g.narrow(statement)
}

func (g *Guard) leaveEnd(statement *classify.Statement, fate engine.TxOutcome) {
	open, lostWritable := g.open, g.writable && g.status == Failed
	g.ended(fate)
	g.status, g.implicit = Idle, Untouched
	if !statement.Is(classify.Chain) {
		return
	}
	g.status = InBlock
	if g.writable = open; open {
		g.begin()
	}
	// A failure puts the access mode back to the session's default, and the chain inherits that.
	if lostWritable && g.gate.Lifted() {
		g.link.Send(readWrite)
	}
}

// narrow follows the client's own READ ONLY. Inside a savepoint it does not last, so the fence stays.
func (g *Guard) narrow(statement *classify.Statement) {
	if statement.Access == classify.ReadOnly && !g.marked {
		g.writable = false
	}
}

// Wrapped reports whether the open block is the guard's own.
func (g *Guard) Wrapped() bool { return g.wrapped }

// Loose reports whether a statement is running outside a block, with the default off.
func (g *Guard) Loose() bool { return g.loose }

// End does the work of the client's Sync: it ends the guard's own block, and restores the default.
func (g *Guard) End() error {
	if g.wrapped && g.link.Wait() {
		if denial := g.Commit(); denial != nil {
			g.link.Fail(denial)
		} else if g.link.Commit(); g.link.Wait() {
			g.ended(engine.Committed)
		}
	}
	status, ok := g.link.Sync(), g.link.Wait()
	g.implicit = Untouched
	if status == 0 {
		return ErrLost
	}
	if g.loose {
		// A procedure that failed may have committed part of its work.
		if g.loose = false; ok {
			g.ended(engine.Committed)
		} else {
			g.ended(engine.InDoubt)
		}
	}
	if g.wrapped && status != Idle {
		if status, ok = g.link.Try("ROLLBACK"); !ok {
			return ErrLost
		}
		g.ended(engine.RolledBack)
	}
	g.Observe(status, !ok)
	if g.suspect && status == Idle {
		if _, ok := g.link.Try(defaultOn); !ok {
			return ErrLost
		}
		g.suspect = false
	}
	return nil
}

// Revoke rolls the transaction back in full. In its place it leaves a failed one with no
// savepoints, so that the server itself fails every statement until the client ends it.
func (g *Guard) Revoke() error {
	if g.link.Sync() == Idle {
		g.Observe(Idle, true)
		return nil
	}
	if _, ok := g.link.Try("ROLLBACK"); !ok {
		return ErrLost
	}
	g.gate.Undone(true)
	if status, _ := g.link.Try("BEGIN READ ONLY", Failure); status != Failed {
		return ErrLost
	}
	g.status, g.writable, g.fence, g.committing = Failed, false, fenceDown, false
	return nil
}

// Abandon ends a revoked transaction at the client's COMMIT, which is about to be denied.
func (g *Guard) Abandon() error {
	status, ok := g.link.Try("ROLLBACK")
	if !ok {
		return ErrLost
	}
	g.Observe(status, true)
	return nil
}

// Close notes that the session has ended.
func (g *Guard) Close() {
	if g.committing || g.loose {
		g.ended(engine.InDoubt)
	}
}

// Failure is text that fails in any state, and explains itself in the server's log.
const Failure = "writegate denied a request"

func (g *Guard) begin() {
	g.open = true
	g.gate.Began()
}

func (g *Guard) ended(fate engine.TxOutcome) {
	if g.open {
		g.gate.Settle(fate)
	}
	g.open, g.writable, g.marked, g.wrapped, g.committing = false, false, false, false, false
	g.written, g.fence = false, fenceDown
}

// between reports whether the next statement can still choose its transaction.
func (g *Guard) between() bool { return g.status == Idle && g.implicit != Bound }

func (g *Guard) opensWritable(begin *classify.Statement) bool {
	wanted := begin.Access == classify.ReadWrite || begin.Access == classify.Unstated && !g.readOnly
	return wanted && g.gate.Lifted()
}

// delimitsTransaction reports whether a statement begins, ends or marks a transaction block.
func delimitsTransaction(statement *classify.Statement) bool {
	switch statement.Control {
	case classify.Begin, classify.Commit, classify.Rollback, classify.Savepoint, classify.Release, classify.RollbackTo:
		return true
	default:
		return false
	}
}

// controlsTransaction reports whether a statement must run outside the fence.
func controlsTransaction(statement *classify.Statement) bool {
	return delimitsTransaction(statement) ||
		statement.Control == classify.SetTransaction || statement.Control == classify.ExportSnapshot
}
