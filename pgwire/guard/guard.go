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
	link Link
	// tx says whether the transaction may write, has written, is committing or is revoked.
	tx engine.Tx

	// The rest is what the server has, and the gate need not know.
	status    Status
	implicit  Implicit
	enclosure enclosure
	client    clientMode
	fence     fence
	// widening says that the statement being executed makes a read-only block writable.
	widening bool
	// suspect says that code has run which may have switched the default off.
	suspect bool
	// asked is the client's own default, and askedAtLogin the one that a reset goes back to.
	asked, askedAtLogin classify.Access
	// restore is what must follow a reset, if anything must.
	restore []string
}

// enclosure is what the guard has put around a request that the client sent outside a block.
type enclosure uint8

const (
	unenclosed enclosure = iota
	// wrapped is a block of the guard's own, which ends with the request.
	wrapped
	// loose is the default switched off, for one statement that cannot run in a block.
	loose
)

// clientMode is what the client has done to its transaction's access mode.
type clientMode uint8

const (
	unchanged clientMode = iota
	// inSavepoint is a transaction with a savepoint, inside which a READ ONLY does not last.
	inSavepoint
	madeReadOnly
)

// New guards an idle session. readOnly is whether the client asked for a read-only one.
func New(link Link, tx engine.Tx, readOnly bool) *Guard {
	g := &Guard{link: link, tx: tx, status: Idle}
	if readOnly {
		g.asked, g.askedAtLogin = classify.ReadOnly, classify.ReadOnly
	}
	return g
}

func (g *Guard) state() engine.TxState { return engine.StateOf(g.tx) }

// committing reports whether a commit has been sent and not answered. In a failed block it only rolls back.
func (g *Guard) committing() bool { return g.state() == engine.TxCommitting && g.status != Failed }

// Quiet reports whether reads need nothing of the guard. It holds however many replies are owed,
// because only the guard's own steps end it. After a write, the guard must see at once if a read fails.
func (g *Guard) Quiet() bool {
	switch state := g.state(); {
	case g.Wrapped():
		return false
	case state == engine.TxNone:
		return !g.suspect
	default:
		return state == engine.TxWritable && g.fence == fenceUp
	}
}

// Passes reports whether a read may be sent to a Quiet session without Enter and Leave.
func (g *Guard) Passes(statement *classify.Statement) bool {
	switch {
	case statement.Access == classify.ReadWrite, statement.Control == classify.SetSession, g.losesDefaults(statement):
		return false
	case g.Open():
		return !controlsTransaction(statement) && !statement.Is(classify.Unfenced)
	case statement.Control == classify.Begin:
		return !g.opensWritable(statement)
	default:
		return true
	}
}

// Open reports whether the gate is following the transaction.
func (g *Guard) Open() bool { return g.state() != engine.TxNone }

// Writable reports whether the transaction is writable outside the fence.
func (g *Guard) Writable() bool {
	state := g.state()
	return state != engine.TxNone && state != engine.TxUndone && !g.Loose() && g.client != madeReadOnly
}

// ReadOnlySession reports whether the client itself made READ ONLY its default.
func (g *Guard) ReadOnlySession() bool { return g.asked == classify.ReadOnly }

// Status is the transaction's status, once no replies are owed.
func (g *Guard) Status() Status { return g.status }

// Transaction is the state that a write would meet.
func (g *Guard) Transaction() engine.Transaction {
	switch {
	case g.Writable():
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
	g.status = status
	switch {
	case status == Failed:
		g.abort()
	case status == Idle && !g.Loose() && failed:
		g.ended(engine.RolledBack)
	case status == Idle && !g.Loose():
		g.ended(engine.InDoubt)
	}
}

// Enter readies the session for a step. It may be called more than once for a statement.
func (g *Guard) Enter(step Step) {
	if g.status == Failed {
		return
	}
	if g.between() && !g.Loose() && !g.start(step) {
		return
	}
	if step.Covered {
		g.suspect = true
	}
	if g.Writable() {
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
		g.enclosure, g.suspect = loose, true
		g.begin()
		g.link.Send(defaultOff)
		g.link.Sync()
		return g.link.Wait()
	case wrap && (step.Covered || step.Writable):
		g.link.Send("BEGIN READ WRITE")
		g.status, g.enclosure = InBlock, wrapped
		g.begin()
	case wrap:
		g.link.Send("BEGIN READ ONLY")
		g.status, g.enclosure = InBlock, wrapped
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
	if !g.Open() {
		return nil
	}
	return g.tx.MayCommit()
}

// Leave notes that a statement with a Control succeeded, with the given command tag.
func (g *Guard) Leave(statement *classify.Statement, tag string) error {
	if g.widening {
		g.widen()
	}
	switch statement.Control {
	case classify.Begin:
		g.leaveBegin(statement)
	case classify.Commit, classify.Rollback:
		outcome, ok := outcomes[tag]
		if !ok {
			return ErrLost
		}
		g.leaveEnd(statement, outcome)
	case classify.Savepoint, classify.Release, classify.RollbackTo:
		g.status, g.client, g.fence = InBlock, max(g.client, inSavepoint), fenceDown
		if g.Open() {
			g.tx.Observe(engine.TxEvent{Kind: engine.OnSavepoint, Statement: statement})
		}
	case classify.SetTransaction:
		g.narrow(statement)
	case classify.SetSession:
		if statement.Access != classify.Unstated {
			g.asked = statement.Access
		}
	case classify.Reset:
		return g.leaveReset(statement)
	}
	return nil
}

var outcomes = map[string]engine.TxOutcome{"COMMIT": engine.Committed, "ROLLBACK": engine.RolledBack, "PREPARE TRANSACTION": engine.InDoubt}

func (g *Guard) leaveBegin(statement *classify.Statement) {
	fresh := g.status == Idle && g.implicit == Untouched
	g.status, g.enclosure = InBlock, unenclosed
	if fresh && g.opensWritable(statement) {
		g.link.Send(readWrite)
		g.begin()
	}
	g.narrow(statement)
}

func (g *Guard) leaveEnd(statement *classify.Statement, outcome engine.TxOutcome) {
	open, lostWritable := g.Open(), g.Writable() && g.status == Failed
	g.ended(outcome)
	g.status, g.implicit = Idle, Untouched
	if !statement.Is(classify.Chain) {
		return
	}
	g.status = InBlock
	if open {
		g.begin()
	}
	// A failure puts the access mode back to the session's default, and the chain inherits that.
	if lostWritable && g.tx.MayWrite() {
		g.link.Send(readWrite)
	}
}

// narrow follows the client's own READ ONLY. Inside a savepoint it does not last, so the fence stays.
func (g *Guard) narrow(statement *classify.Statement) {
	if statement.Access == classify.ReadOnly && g.client == unchanged {
		g.client = madeReadOnly
	}
}

// Wrapped reports whether the open block is the guard's own.
func (g *Guard) Wrapped() bool { return g.enclosure == wrapped }

// Loose reports whether a statement is running outside a block, with the default off.
func (g *Guard) Loose() bool { return g.enclosure == loose }

// End does the work of the client's Sync: it ends the guard's own block, and restores the default.
func (g *Guard) End() error {
	if g.Wrapped() && g.link.Wait() {
		if denial := g.Commit(); denial != nil {
			g.link.Fail(denial)
		} else {
			g.link.Commit()
			if g.link.Wait() {
				g.ended(engine.Committed)
				g.status, g.implicit = Idle, Untouched
				if g.suspect {
					return g.restoreDefault() // its Sync serves for the client's
				}
			}
		}
	}
	status, ok := g.link.Sync(), g.link.Wait()
	g.implicit = Untouched
	if status == 0 {
		return ErrLost
	}
	if g.Loose() {
		// A procedure that failed may have committed part of its work.
		if ok {
			g.ended(engine.Committed)
		} else {
			g.ended(engine.InDoubt)
		}
	}
	if g.Wrapped() && status != Idle {
		status, ok = g.link.Try("ROLLBACK")
		if !ok {
			return ErrLost
		}
		g.ended(engine.RolledBack)
	}
	g.Observe(status, !ok)
	if g.suspect && status == Idle {
		return g.restoreDefault()
	}
	return nil
}

func (g *Guard) restoreDefault() error {
	if status, ok := g.link.Try(defaultOn); !ok || status != Idle {
		return ErrLost
	}
	g.suspect = false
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
	g.tx.Observe(engine.TxEvent{Kind: engine.UndoTx})
	if status, _ := g.link.Try("BEGIN READ ONLY", Failure); status != Failed {
		return ErrLost
	}
	g.status, g.fence = Failed, fenceDown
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
	if g.committing() || g.Loose() {
		g.ended(engine.InDoubt)
	}
}

// Failure is text that fails in any state, and explains itself in the server's log.
const Failure = "writegate denied a request"

func (g *Guard) begin() {
	g.client = unchanged
	g.tx.Observe(engine.TxEvent{Kind: engine.BeginTx})
}

func (g *Guard) ended(outcome engine.TxOutcome) {
	if g.Open() {
		g.tx.Observe(engine.Ended(outcome))
	}
	g.enclosure, g.client, g.fence = unenclosed, unchanged, fenceDown
}

// between reports whether the next statement can still choose its transaction.
func (g *Guard) between() bool { return g.status == Idle && g.implicit != Bound }

func (g *Guard) opensWritable(begin *classify.Statement) bool {
	wanted := begin.Access == classify.ReadWrite || begin.Access == classify.Unstated && !g.ReadOnlySession()
	return wanted && g.tx.MayWrite()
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
