package guard

import (
	"errors"

	"writegate/classify"
	"writegate/wire"
)

// ErrPostgresLost means that the session's state is not what the guard needs, so it must end.
var ErrPostgresLost = errors.New("the database session could not be made read-only again")

const (
	defaultOn  = "SET default_transaction_read_only = on"
	defaultOff = "SET default_transaction_read_only = off"
	readWrite  = "SET TRANSACTION READ WRITE"
)

// Postgres guards one session, whose default_transaction_read_only is on from its start.
type Postgres struct {
	link     PostgresLink
	gate     PostgresGate
	status   PostgresStatus
	implicit PostgresImplicit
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

// NewPostgres guards an idle session. readOnly is whether the client asked for a read-only one.
func NewPostgres(link PostgresLink, gate PostgresGate, readOnly bool) *Postgres {
	return &Postgres{link: link, gate: gate, status: PostgresIdle, readOnly: readOnly, startedReadOnly: readOnly}
}

// Quiet reports whether reads need nothing of the guard. It holds however many replies are owed,
// because only the guard's own steps end it. After a write, the guard must see at once if a read fails.
func (g *Postgres) Quiet() bool {
	if g.open {
		return g.fence == fenceUp && !g.wrapped && !g.written
	}
	return !g.wrapped && !g.suspect
}

// Passes reports whether a read may be sent to a Quiet session without Enter and Leave.
func (g *Postgres) Passes(statement *classify.Statement) bool {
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
func (g *Postgres) Open() bool { return g.open }

// Writable reports whether the transaction is writable outside the fence.
func (g *Postgres) Writable() bool { return g.writable }

// ReadOnlySession reports whether the client itself made READ ONLY its default.
func (g *Postgres) ReadOnlySession() bool { return g.readOnly }

// Status is the transaction's status, once no replies are owed.
func (g *Postgres) Status() PostgresStatus { return g.status }

// Transaction is the state that a write would meet.
func (g *Postgres) Transaction() wire.Transaction {
	switch {
	case g.writable:
		return wire.WritableTransaction
	case g.between():
		return wire.NoTransaction
	default:
		return wire.ReadOnlyTransaction
	}
}

// Touch notes that a statement was parsed or bound. Transaction control takes no snapshot.
func (g *Postgres) Touch(statement *classify.Statement, stage PostgresImplicit) {
	if !delimitsTransaction(statement) {
		g.implicit = max(g.implicit, stage)
	}
}

// Synced notes that a Sync or a Query was sent.
func (g *Postgres) Synced() { g.implicit = PostgresUntouched }

// Suspect notes the server's report that the default is off.
func (g *Postgres) Suspect() { g.suspect = true }

// Observe takes the server's word on the transaction. One that ended with no Leave has failed,
// unless approved text that nobody could parse ended it.
func (g *Postgres) Observe(status PostgresStatus, failed bool) {
	g.status, g.committing = status, false
	switch {
	case status == PostgresFailed:
		g.abort()
	case status == PostgresIdle && !g.loose && failed:
		g.ended(wire.RolledBack)
	case status == PostgresIdle && !g.loose:
		g.ended(wire.InDoubt)
	}
}

// Enter readies the session for a step. It may be called more than once for a statement.
func (g *Postgres) Enter(step PostgresStep) {
	if g.status == PostgresFailed {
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
func (g *Postgres) start(step PostgresStep) bool {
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
		g.status, g.wrapped, g.writable = PostgresInBlock, true, true
		g.begin()
	case wrap:
		g.link.Send("BEGIN READ ONLY")
		g.status, g.wrapped = PostgresInBlock, true
	}
	return true
}

// Clear ends an implicit transaction in which nothing is bound, and restores the default between
// transactions. It reports whether the request may go on.
func (g *Postgres) Clear() bool {
	if !g.between() || g.implicit == PostgresUntouched && !g.suspect {
		return true
	}
	if !g.link.Wait() {
		return false
	}
	if g.suspect {
		g.link.Send(defaultOn)
	}
	g.link.Sync()
	g.implicit = PostgresUntouched
	ok := g.link.Wait()
	g.suspect = g.suspect && !ok
	return ok
}

// Commit is asked before the client's COMMIT is sent.
func (g *Postgres) Commit() *wire.Denial {
	if !g.open {
		return nil
	}
	denial := g.gate.MayCommit()
	g.committing = denial == nil && g.status != PostgresFailed
	return denial
}

// Leave notes that a statement with a Control succeeded, with the given command tag.
func (g *Postgres) Leave(statement *classify.Statement, tag string) error {
	switch statement.Control {
	case classify.Begin:
		g.leaveBegin(statement)
	case classify.Commit, classify.Rollback:
		fate, ok := fates[tag]
		if !ok {
			return ErrPostgresLost
		}
		g.leaveEnd(statement, fate)
	case classify.Savepoint, classify.Release, classify.RollbackTo:
		g.status, g.marked, g.fence = PostgresInBlock, true, fenceDown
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

var fates = map[string]wire.Fate{"COMMIT": wire.Committed, "ROLLBACK": wire.RolledBack, "PREPARE TRANSACTION": wire.InDoubt}

func (g *Postgres) leaveBegin(statement *classify.Statement) {
	fresh := g.status == PostgresIdle && g.implicit == PostgresUntouched
	g.status, g.wrapped = PostgresInBlock, false
	if fresh && g.opensWritable(statement) {
		g.link.Send(readWrite)
		g.writable = true
		g.begin()
	}
	g.narrow(statement)
}

func (g *Postgres) leaveEnd(statement *classify.Statement, fate wire.Fate) {
	open, lostWritable := g.open, g.writable && g.status == PostgresFailed
	g.ended(fate)
	g.status, g.implicit = PostgresIdle, PostgresUntouched
	if !statement.Is(classify.Chain) {
		return
	}
	g.status = PostgresInBlock
	if g.writable = open; open {
		g.begin()
	}
	// A failure puts the access mode back to the session's default, and the chain inherits that.
	if lostWritable && g.gate.Lifted() {
		g.link.Send(readWrite)
	}
}

// narrow follows the client's own READ ONLY. Inside a savepoint it does not last, so the fence stays.
func (g *Postgres) narrow(statement *classify.Statement) {
	if statement.Access == classify.ReadOnly && !g.marked {
		g.writable = false
	}
}

// Wrapped reports whether the open block is the guard's own.
func (g *Postgres) Wrapped() bool { return g.wrapped }

// Loose reports whether a statement is running outside a block, with the default off.
func (g *Postgres) Loose() bool { return g.loose }

// End does the work of the client's Sync: it ends the guard's own block, and restores the default.
func (g *Postgres) End() error {
	if g.wrapped && g.link.Wait() {
		if denial := g.Commit(); denial != nil {
			g.link.Fail(denial)
		} else if g.link.Commit(); g.link.Wait() {
			g.ended(wire.Committed)
		}
	}
	status, ok := g.link.Sync(), g.link.Wait()
	g.implicit = PostgresUntouched
	if status == 0 {
		return ErrPostgresLost
	}
	if g.loose {
		// A procedure that failed may have committed part of its work.
		if g.loose = false; ok {
			g.ended(wire.Committed)
		} else {
			g.ended(wire.InDoubt)
		}
	}
	if g.wrapped && status != PostgresIdle {
		if status, ok = g.link.Try("ROLLBACK"); !ok {
			return ErrPostgresLost
		}
		g.ended(wire.RolledBack)
	}
	g.Observe(status, !ok)
	if g.suspect && status == PostgresIdle {
		if _, ok := g.link.Try(defaultOn); !ok {
			return ErrPostgresLost
		}
		g.suspect = false
	}
	return nil
}

// Revoke rolls the transaction back in full. In its place it leaves a failed one with no
// savepoints, so that the server itself fails every statement until the client ends it.
func (g *Postgres) Revoke() error {
	if g.link.Sync() == PostgresIdle {
		g.Observe(PostgresIdle, true)
		return nil
	}
	if _, ok := g.link.Try("ROLLBACK"); !ok {
		return ErrPostgresLost
	}
	g.gate.Undone(true)
	if status, _ := g.link.Try("BEGIN READ ONLY", PostgresFailure); status != PostgresFailed {
		return ErrPostgresLost
	}
	g.status, g.writable, g.fence, g.committing = PostgresFailed, false, fenceDown, false
	return nil
}

// Abandon ends a revoked transaction at the client's COMMIT, which is about to be denied.
func (g *Postgres) Abandon() error {
	status, ok := g.link.Try("ROLLBACK")
	if !ok {
		return ErrPostgresLost
	}
	g.Observe(status, true)
	return nil
}

// Close notes that the session has ended.
func (g *Postgres) Close() {
	if g.committing || g.loose {
		g.ended(wire.InDoubt)
	}
}

// PostgresFailure is text that fails in any state, and explains itself in the server's log.
const PostgresFailure = "writegate denied a request"

func (g *Postgres) begin() {
	g.open = true
	g.gate.Began()
}

func (g *Postgres) ended(fate wire.Fate) {
	if g.open {
		g.gate.Settle(fate)
	}
	g.open, g.writable, g.marked, g.wrapped, g.committing = false, false, false, false, false
	g.written, g.fence = false, fenceDown
}

// between reports whether the next statement can still choose its transaction.
func (g *Postgres) between() bool { return g.status == PostgresIdle && g.implicit != PostgresBound }

func (g *Postgres) opensWritable(begin *classify.Statement) bool {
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
