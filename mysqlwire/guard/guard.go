// Package guard is the second guard of a MySQL or MariaDB session: it keeps the session read-only except while a
// permitted write runs. It says which statements of the proxy's own go around the client's, and the
// session sends them.
package guard

import (
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/classify"
	"writegate/internal/engine"
)

// The guard's statements. COMMIT and ROLLBACK are spelled out, since completion_type changes what
// the bare words do.
const (
	sqlSessionReadOnly  = "SET SESSION TRANSACTION READ ONLY"
	sqlSessionReadWrite = "SET SESSION TRANSACTION READ WRITE"
	sqlNextReadWrite    = "SET TRANSACTION READ WRITE"
	sqlBeginReadOnly    = "START TRANSACTION READ ONLY"
	sqlBeginReadWrite   = "START TRANSACTION READ WRITE"
	sqlCommit           = "COMMIT AND NO CHAIN NO RELEASE"
	sqlRollback         = "ROLLBACK AND NO CHAIN NO RELEASE"
	sqlRestart          = "ROLLBACK AND CHAIN NO RELEASE"
	sqlAutocommitOff    = "SET SESSION autocommit = 0"
	sqlAutocommitOn     = "SET SESSION autocommit = 1"
	sqlSavepoint        = "SAVEPOINT " + engine.SavepointPrefix + "bound"
	sqlRelease          = "RELEASE " + sqlSavepoint
	sqlRollbackTo       = "ROLLBACK TO " + sqlSavepoint
)

// Server runs the guard's statements, unseen by the client. An error means that the session
// is lost.
type Server interface {
	Exec(sql string) (Reply, error)
	Ping() (Reply, error)
	Counts() (Counts, error)
}

// Reply is how a statement ended. A failure carries no status flags.
type Reply struct {
	Failure  *mysql.MyError
	Status   uint16
	Warnings uint16
}

// Right is what a statement may do.
type Right uint8

// The rights.
const (
	// Read runs under the guard, or in a writable transaction.
	Read Right = iota
	// Inspect is a read of diagnostics that reaches no table, so the guard need not disturb them.
	Inspect
	// Plan prepares or explains a write without running it, which a read-only session refuses.
	Plan
	// Write is covered by a permit.
	Write
	// BoundedWrite is covered, and is undone if it touches too many rows or is cancelled.
	BoundedWrite
)

// Guard guards one MySQL or MariaDB session. Each statement of the client's goes between Before and
// After. A *engine.Denial or *mysql.MyError from a method fails the statement; any other error ends the
// session.
type Guard struct {
	server Server
	// tx says whether the transaction may write, has written, is committing or is revoked.
	tx engine.Tx

	// status is the server's last word on the transaction, as the client knows it.
	status uint16
	// sessionOpen says that the session's default may be READ WRITE, and nextOpen that the next
	// transaction's mode may be. Both servers can carry a writable mode past a transaction's end.
	sessionOpen, nextOpen bool
	// clientReadOnly is the default that the client itself asked for.
	clientReadOnly bool
	// serializable says that the session has the server's default of SERIALIZABLE.
	serializable bool
	// mayHoldTables says that a permitted statement may have run LOCK TABLES.
	mayHoldTables bool
	// counts are the server's from before the latest reads, or nil if a write has run since.
	counts *Counts

	current transaction
	running runningStatement
}

// transaction is what the server has for the open transaction, or else of the next.
type transaction struct {
	// access is what the client asked for. characterised notes any SET TRANSACTION, and isolated one with a level.
	access                                classify.Access
	characterised, isolated, serializable bool
	// early is a transaction that has savepoints, but that the server does not flag yet.
	early bool
	// fresh is a transaction with no snapshot, lock or savepoint.
	fresh bool
	// unverified says that reads have run unguarded since counts were taken.
	unverified bool
	remains    remainder
	doubtful   []doubtfulStatement
}

// runningStatement is the statement between Before and After.
type runningStatement struct {
	*classify.Statement
	right     Right
	enclosure enclosureKind
	// before are the counts from before a procedure, if it runs in a savepoint.
	before *Counts
	// spends says that it is a transaction by itself, and so uses up a SET TRANSACTION.
	spends bool
}

// New makes a guard. Reset sets it.
func New(server Server, tx engine.Tx) *Guard {
	return &Guard{server: server, tx: tx}
}

func (g *Guard) state() engine.TxState { return engine.StateOf(g.tx) }

// Reset guards a session that the server has just opened or reset.
func (g *Guard) Reset() error {
	g.endTx(engine.RolledBack)
	*g = Guard{server: g.server, tx: g.tx, sessionOpen: true}
	return g.restore()
}

// CorrectAutocommit is for a new session of a MySQL whose default is autocommit = 0. Its flags say
// otherwise until the setting changes.
func (g *Guard) CorrectAutocommit() error {
	if _, err := g.must(sqlAutocommitOn); err != nil {
		return err
	}
	_, err := g.must(sqlAutocommitOff)
	return err
}

// Status gives the flags that describe the session, for a reply of the proxy's own.
func (g *Guard) Status() uint16 {
	return g.status & (mysql.SERVER_STATUS_IN_TRANS | mysql.SERVER_STATUS_IN_TRANS_READONLY |
		mysql.SERVER_STATUS_AUTOCOMMIT | mysql.SERVER_STATUS_NO_BACKSLASH_ESCAPED)
}

// InTransaction reports whether the server has a transaction open.
func (g *Guard) InTransaction() bool { return g.status&mysql.SERVER_STATUS_IN_TRANS != 0 }

// Autocommits reports whether the server would commit the next statement by itself.
func (g *Guard) Autocommits() bool { return g.autocommit() && !g.InTransaction() }

// Transaction is the state in which the next statement runs.
func (g *Guard) Transaction() engine.Transaction {
	switch {
	case g.writable():
		return engine.WritableTransaction
	case g.InTransaction() || g.current.access == classify.ReadOnly:
		return engine.ReadOnlyTransaction
	}
	return engine.NoTransaction
}

// ReadOnlySession reports whether the client's own READ ONLY default applies to the next statement.
func (g *Guard) ReadOnlySession() bool {
	return g.clientReadOnly && !g.writable() && g.current.access != classify.ReadWrite
}

// OpensWritable reports whether a read that touches a table would open a writable transaction.
func (g *Guard) OpensWritable() bool {
	return !g.InTransaction() && !g.autocommit() && g.wantsWritable()
}

// Disguise gives the status flags to set and to clear in a reply, so that the guard's own transaction
// and read-only mode do not show.
func (g *Guard) Disguise() (set, unset uint16) {
	switch {
	case g.running.wrapped():
		return mysql.SERVER_STATUS_AUTOCOMMIT, mysql.SERVER_STATUS_IN_TRANS | mysql.SERVER_STATUS_IN_TRANS_READONLY
	case g.readOnly(g.current.access):
		return 0, 0
	}
	return 0, mysql.SERVER_STATUS_IN_TRANS_READONLY
}

// Before readies the session for a statement. If guarded is true, statement.Guarded is sent in
// place of its text. After must follow unless there is an error.
func (g *Guard) Before(statement *classify.Statement, right Right) (guarded bool, err error) {
	if right < Write && statement.Is(classify.Unfenced) && g.writable() {
		return false, engine.Deny(engine.Rejected, "this read calls a vouched function in a writable transaction, "+
			"so it needs approval; send it as a request of its own")
	}
	if g.state().HasWritten() && mayCommit(statement) {
		if denial := g.tx.MayCommit(); denial != nil {
			return false, denial
		}
	}
	if err := g.dropUnpermitted(statement); err != nil {
		return false, err
	}
	// Planning a write, or writing a temporary table, counts as a write too.
	writes := right >= Plan || statement.Is(classify.Unfenced)
	if writes || mayCommit(statement) {
		if err := g.verify(); err != nil {
			return false, err
		}
	}
	if writes {
		g.counts = nil
	}
	g.running = runningStatement{right: right}
	g.running.spends = g.current.characterised && g.Autocommits() && right == Read &&
		statement.Verb == "SELECT" && statement.Says(classify.FromOrTable)
	guarded = statement.Access == classify.ReadWrite
	g.current.fresh = g.current.fresh && right == Inspect
	switch {
	case right == Inspect:
	case statement.Control == classify.Begin:
		var writable bool
		writable, err = g.begin(statement)
		guarded = guarded && !writable
		g.current.fresh = writable && !statement.Says(classify.Snapshot)
	case right == Read || statement.Access != classify.Unstated:
		err = g.read(statement)
	default:
		err = g.write(statement, right)
	}
	if err == nil {
		g.running.Statement = statement
		g.mayHoldTables = g.mayHoldTables || right >= Write && statement.Is(classify.Commits) && statement.Kind != classify.Schema ||
			statement.Verb == "LOCK TABLE"
		// Code that is not proven harmless may switch the guard off.
		g.sessionOpen = g.sessionOpen || statement.Kind >= classify.Unknown || statement.Is(classify.Unfenced)
	}
	return guarded, err
}

// dropUnpermitted rolls back a writable transaction that is about to commit, if nothing in it had a
// permit. A true reader loses nothing, and what a misjudged read wrote is undone.
func (g *Guard) dropUnpermitted(statement *classify.Statement) error {
	if !g.writable() || g.state().HasWritten() {
		return nil
	}
	switch {
	case statement.Control == classify.Commit && statement.Is(classify.Chain):
		g.counts, g.current.unverified = nil, false
		_, err := g.must(sqlRestart)
		return err
	case statement.Control == classify.Commit, statement.Control == classify.Begin,
		statement.Is(classify.Autocommit) && statement.Kind == classify.Read && !g.autocommit() && !statement.Says(classify.AutocommitOff):
		g.counts = nil
		_, err := g.must(sqlRollback)
		g.endTx(engine.RolledBack)
		return err
	}
	return nil
}

// begin commits an open transaction itself where modes could differ, because MySQL gives the new one
// the old one's mode and MariaDB the session's.
func (g *Guard) begin(statement *classify.Statement) (writable bool, err error) {
	access := statement.Access
	if access == classify.Unstated && !g.InTransaction() {
		access = g.current.access
	}
	writable = g.grants(access)
	if g.state() != engine.TxNone || g.InTransaction() && (writable || g.serializable) {
		if err := g.commit(); err != nil {
			return false, err
		}
	}
	if g.InTransaction() {
		g.current = transaction{}
	}
	g.current.access = access
	if err := g.restore(); err != nil {
		return false, err
	}
	if err := g.isolate(writable); err != nil || !writable {
		return false, err
	}
	return true, g.arm()
}

// read leaves the session guarded, except that a transaction which the statement opens is writable
// while the lock is lifted.
func (g *Guard) read(statement *classify.Statement) error {
	if err := g.restore(); err != nil {
		return err
	}
	switch statement.Control {
	case classify.NoControl, classify.Execute, classify.Savepoint:
		writable := !statement.Is(classify.Unfenced) && g.OpensWritable()
		if !g.autocommit() {
			if err := g.isolate(writable); err != nil {
				return err
			}
		}
		if writable {
			if err := g.arm(); err != nil {
				return err
			}
		}
		return g.fence(statement)
	case classify.Prepare:
		return g.watch()
	default:
		return nil
	}
}

func (g *Guard) write(statement *classify.Statement, right Right) error {
	if err := g.isolate(true); err != nil {
		return err
	}
	staysInside := statement.Kind <= classify.Edit && !statement.Is(classify.Commits)
	wraps := right != Write && g.Autocommits()
	ready := g.open
	if (g.writable() || wraps) && staysInside || g.readOnly(g.current.access) {
		ready = g.restore
	}
	switch err := ready(); {
	case err != nil:
		return err
	case wraps:
		return g.wrap()
	case runsCode(statement) && !g.Autocommits():
		return g.beforeCall()
	case right == Write:
		return nil
	}
	reply, err := g.exec(sqlSavepoint)
	if err == nil && reply.Failure != nil {
		return engine.Deny(engine.Unsupported, "the statement did not run, since the proxy could not undo it if it had to (%s); "+
			"run it outside this transaction", reply.Failure.Message)
	}
	g.running.enclosure = inSavepoint
	return err
}

// open switches the guard off. The one-shot form would not do, since DDL refuses it.
func (g *Guard) open() error {
	g.sessionOpen, g.nextOpen = true, true
	_, err := g.must(sqlSessionReadWrite)
	return err
}

// arm makes the next transaction writable and leaves the session's default alone. It fails
// harmlessly where preparing a statement has opened a transaction unannounced.
func (g *Guard) arm() error {
	g.nextOpen = true
	_, err := g.exec(sqlNextReadWrite)
	return err
}

// restore switches the guard on, if it may be off.
func (g *Guard) restore() error {
	if !g.sessionOpen && (!g.nextOpen || g.InTransaction()) {
		return nil
	}
	g.sessionOpen, g.nextOpen = false, false
	_, err := g.must(sqlSessionReadOnly)
	return err
}

// exec runs a statement of the guard's own and follows the flags that it leaves.
func (g *Guard) exec(sql string) (Reply, error) {
	reply, err := g.server.Exec(sql)
	if err != nil || g.running.wrapped() {
		return reply, err
	}
	return reply, g.observe(reply)
}

// must is exec for a statement whose failure leaves the session unfit for use.
func (g *Guard) must(sql string) (Reply, error) {
	reply, err := g.exec(sql)
	if err == nil && reply.Failure != nil {
		err = fmt.Errorf("the second guard failed at %s: %s", sql, reply.Failure.Message)
	}
	return reply, err
}

// observe takes the flags of a reply, asking for them after a failure.
func (g *Guard) observe(reply Reply) (err error) {
	if reply.Failure != nil {
		reply, err = g.server.Ping()
		if err != nil {
			return err
		}
		if reply.Failure != nil {
			return fmt.Errorf("the transaction's state is unknown: %s", reply.Failure.Message)
		}
	}
	g.status = reply.Status
	g.current.early = g.current.early && !g.InTransaction()
	if g.writable() {
		g.nextOpen = true
		g.began()
	}
	return nil
}

func (g *Guard) began() {
	if g.state() == engine.TxNone {
		g.tx.Observe(engine.TxEvent{Kind: engine.BeginTx})
	}
}

func (g *Guard) autocommit() bool { return g.status&mysql.SERVER_STATUS_AUTOCOMMIT != 0 }

func (g *Guard) writable() bool {
	return g.InTransaction() && g.status&mysql.SERVER_STATUS_IN_TRANS_READONLY == 0
}

// readOnly reports whether the client wants a transaction read-only, having asked for access.
func (g *Guard) readOnly(access classify.Access) bool {
	return access == classify.ReadOnly || access == classify.Unstated && g.clientReadOnly
}

func (g *Guard) grants(access classify.Access) bool { return !g.readOnly(access) && g.tx.MayWrite() }

func (g *Guard) wantsWritable() bool { return g.grants(g.current.access) }

func mayCommit(statement *classify.Statement) bool {
	return statement.Control == classify.Commit || statement.Control == classify.Begin ||
		statement.Is(classify.Commits|classify.Autocommit)
}

// endsTransaction reports whether a statement that succeeds always ends the transaction, though the flags
// may show the next one already.
func endsTransaction(statement *classify.Statement) bool {
	return statement.Control == classify.Commit || statement.Control == classify.Rollback ||
		statement.Verb == "LOCK TABLE"
}

// runsCode reports whether a statement is a CALL or a compound one, which may end transactions.
func runsCode(statement *classify.Statement) bool {
	return statement.Is(classify.Commits) && statement.Is(classify.Standalone)
}
