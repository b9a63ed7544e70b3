package guard

import (
	"bytes"
	"fmt"
	"regexp"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/classify"
	"writegate/wire"
)

// The guard's statements. COMMIT and ROLLBACK are spelled out, since completion_type changes what
// the bare words do.
const (
	mysqlSessionReadOnly  = "SET SESSION TRANSACTION READ ONLY"
	mysqlSessionReadWrite = "SET SESSION TRANSACTION READ WRITE"
	mysqlNextReadWrite    = "SET TRANSACTION READ WRITE"
	mysqlBeginReadOnly    = "START TRANSACTION READ ONLY"
	mysqlBeginReadWrite   = "START TRANSACTION READ WRITE"
	mysqlCommit           = "COMMIT AND NO CHAIN NO RELEASE"
	mysqlRollback         = "ROLLBACK AND NO CHAIN NO RELEASE"
	mysqlRestart          = "ROLLBACK AND CHAIN NO RELEASE"
	mysqlAutocommitOff    = "SET SESSION autocommit = 0"
	mysqlAutocommitOn     = "SET SESSION autocommit = 1"
	mysqlSavepoint        = "SAVEPOINT " + SavepointPrefix + "bound"
	mysqlRelease          = "RELEASE " + mysqlSavepoint
	mysqlRollbackTo       = "ROLLBACK TO " + mysqlSavepoint
)

var mysqlTableWord = regexp.MustCompile(`(?i)\b(?:FROM|TABLE)\b`)

// MySQLReachesTable reports whether a read may name a table.
func MySQLReachesTable(sql []byte) bool { return mysqlTableWord.Match(sql) }

// MySQLServer runs the guard's statements, unseen by the client. An error means that the session
// is lost.
type MySQLServer interface {
	Exec(sql string) (MySQLReply, error)
	Ping() (MySQLReply, error)
	Counts() (MySQLCounts, error)
}

// MySQLReply is how a statement ended. A failure carries no status flags.
type MySQLReply struct {
	Failure  *mysql.MyError
	Status   uint16
	Warnings uint16
}

// MySQLLedger is the part of wire.Session that follows transactions.
type MySQLLedger interface {
	Lifted() bool
	MayCommit() *wire.Denial
	Began()
	Marked(statement *classify.Statement)
	Undone(whole bool)
	Settle(fate wire.Fate)
}

// MySQLRight is what a statement may do.
type MySQLRight uint8

// The rights.
const (
	// MySQLRead runs under the guard, or in a writable transaction.
	MySQLRead MySQLRight = iota
	// MySQLInspect is a read of diagnostics that reaches no table, so the guard need not disturb them.
	MySQLInspect
	// MySQLPlan prepares or explains a write without running it, which a read-only session refuses.
	MySQLPlan
	// MySQLWrite is covered by a permit.
	MySQLWrite
	// MySQLBoundedWrite is covered, and is undone if it touches too many rows or is cancelled.
	MySQLBoundedWrite
)

// MySQL guards one MySQL or MariaDB session. Each statement of the client's goes between Before and
// After. A *wire.Denial or *mysql.MyError from a method fails the statement; any other error ends the
// session.
type MySQL struct {
	server MySQLServer
	ledger MySQLLedger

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
	counts *MySQLCounts

	tx      mysqlTransaction
	running mysqlStatement
}

// mysqlTransaction is what is known of the open transaction, or else of the next.
type mysqlTransaction struct {
	// access is what the client asked for. characterised notes any SET TRANSACTION, and isolated one with a level.
	access                                classify.Access
	characterised, isolated, serializable bool
	// unsettled says that the ledger waits for a fate.
	unsettled, wrote bool
	// early is a transaction that has savepoints, but that the server does not flag yet.
	early bool
	// fresh is a transaction with no snapshot, lock or savepoint.
	fresh bool
	// revoked says that a read-only stand-in has taken the transaction's place.
	revoked bool
	// unverified says that reads have run unguarded since counts were taken.
	unverified bool
	remains    mysqlRemains
	doubtful   []mysqlDoubtful
}

// mysqlStatement is the statement between Before and After.
type mysqlStatement struct {
	*classify.Statement
	right MySQLRight
	// sql is borrowed.
	sql       []byte
	enclosure mysqlEnclosure
	// before are the counts from before a procedure, if it runs in a savepoint.
	before *MySQLCounts
	// committing says that the guard has sent a COMMIT.
	committing bool
	// spends says that it is a transaction by itself, and so uses up a SET TRANSACTION.
	spends bool
}

// NewMySQL makes a guard. Reset sets it.
func NewMySQL(server MySQLServer, ledger MySQLLedger) *MySQL {
	return &MySQL{server: server, ledger: ledger}
}

// Reset guards a session that the server has just opened or reset.
func (g *MySQL) Reset() error {
	g.settle(wire.RolledBack)
	*g = MySQL{server: g.server, ledger: g.ledger, sessionOpen: true}
	return g.restore()
}

// CorrectAutocommit is for a new session of a MySQL whose default is autocommit = 0. Its flags say
// otherwise until the setting changes.
func (g *MySQL) CorrectAutocommit() error {
	if _, err := g.must(mysqlAutocommitOn); err != nil {
		return err
	}
	_, err := g.must(mysqlAutocommitOff)
	return err
}

// Status gives the flags that describe the session, for a reply of the proxy's own.
func (g *MySQL) Status() uint16 {
	return g.status & (mysql.SERVER_STATUS_IN_TRANS | mysql.SERVER_STATUS_IN_TRANS_READONLY |
		mysql.SERVER_STATUS_AUTOCOMMIT | mysql.SERVER_STATUS_NO_BACKSLASH_ESCAPED)
}

// InTransaction reports whether the server has a transaction open.
func (g *MySQL) InTransaction() bool { return g.status&mysql.SERVER_STATUS_IN_TRANS != 0 }

// Autocommits reports whether the server would commit the next statement by itself.
func (g *MySQL) Autocommits() bool { return g.autocommit() && !g.InTransaction() }

// Transaction is the state in which the next statement runs.
func (g *MySQL) Transaction() wire.Transaction {
	switch {
	case g.writable():
		return wire.WritableTransaction
	case g.InTransaction() || g.tx.access == classify.ReadOnly:
		return wire.ReadOnlyTransaction
	}
	return wire.NoTransaction
}

// ReadOnlySession reports whether the client's own READ ONLY default applies to the next statement.
func (g *MySQL) ReadOnlySession() bool {
	return g.clientReadOnly && !g.writable() && g.tx.access != classify.ReadWrite
}

// OpensWritable reports whether a read that touches a table would open a writable transaction.
func (g *MySQL) OpensWritable() bool {
	return !g.InTransaction() && !g.autocommit() && g.wantsWritable()
}

// Disguise gives the status flags to set and to clear in a reply, so that the guard's own transaction
// and read-only mode do not show.
func (g *MySQL) Disguise() (set, unset uint16) {
	switch {
	case g.running.wrapped():
		return mysql.SERVER_STATUS_AUTOCOMMIT, mysql.SERVER_STATUS_IN_TRANS | mysql.SERVER_STATUS_IN_TRANS_READONLY
	case g.readOnly(g.tx.access):
		return 0, 0
	}
	return 0, mysql.SERVER_STATUS_IN_TRANS_READONLY
}

// Before readies the session for a statement. If guarded is true, statement.Guarded is sent in
// place of sql. After must follow unless there is an error.
func (g *MySQL) Before(statement *classify.Statement, sql []byte, right MySQLRight) (guarded bool, err error) {
	if right < MySQLWrite && statement.Is(classify.Unfenced) && g.writable() {
		return false, wire.Deny(wire.Rejected, "this read calls a vouched function in a writable transaction, "+
			"so it needs approval; send it as a request of its own")
	}
	if g.tx.wrote && mysqlMayCommit(statement) {
		if denial := g.ledger.MayCommit(); denial != nil {
			return false, denial
		}
	}
	if err := g.dropUnpermitted(statement, sql); err != nil {
		return false, err
	}
	// Planning a write, or writing a temporary table, counts as a write too.
	writes := right >= MySQLPlan || statement.Is(classify.Unfenced)
	if writes || mysqlMayCommit(statement) {
		if err := g.verify(); err != nil {
			return false, err
		}
	}
	if writes {
		g.counts = nil
	}
	g.running = mysqlStatement{right: right, sql: sql}
	g.running.spends = g.tx.characterised && g.Autocommits() && right == MySQLRead &&
		statement.Verb == "SELECT" && MySQLReachesTable(sql)
	guarded = statement.Access == classify.ReadWrite
	g.tx.fresh = g.tx.fresh && right == MySQLInspect
	switch {
	case right == MySQLInspect:
	case statement.Control == classify.Begin:
		var writable bool
		writable, err = g.begin(statement)
		guarded = guarded && !writable
		g.tx.fresh = writable && !bytes.Contains(bytes.ToUpper(sql), []byte("SNAPSHOT"))
	case right == MySQLRead || statement.Access != classify.Unstated:
		err = g.read(statement)
	default:
		err = g.write(statement, right)
	}
	if err == nil {
		g.running.Statement = statement
		g.mayHoldTables = g.mayHoldTables || right >= MySQLWrite && statement.Is(classify.Commits) && statement.Kind != classify.Schema ||
			statement.Verb == "LOCK TABLE"
		// Code that is not proven harmless may switch the guard off.
		g.sessionOpen = g.sessionOpen || statement.Kind >= classify.Unknown || statement.Is(classify.Unfenced)
	}
	return guarded, err
}

var mysqlAutocommitStaysOff = regexp.MustCompile(`(?i)^\s*SET\s+[\w@. ]*autocommit\s*=\s*(?:0|off|false)\s*;?\s*$`)

// dropUnpermitted rolls back a writable transaction that is about to commit, if nothing in it had a
// permit. A true reader loses nothing, and what a misjudged read wrote is undone.
func (g *MySQL) dropUnpermitted(statement *classify.Statement, sql []byte) error {
	if !g.writable() || g.tx.wrote {
		return nil
	}
	switch {
	case statement.Control == classify.Commit && statement.Is(classify.Chain):
		_, err := g.must(mysqlRestart)
		return err
	case statement.Control == classify.Commit, statement.Control == classify.Begin,
		statement.Is(classify.Autocommit) && statement.Kind == classify.Read && !g.autocommit() && !mysqlAutocommitStaysOff.Match(sql):
		_, err := g.must(mysqlRollback)
		g.settle(wire.RolledBack)
		return err
	}
	return nil
}

// begin commits an open transaction itself where modes could differ, because MySQL gives the new one
// the old one's mode and MariaDB the session's.
func (g *MySQL) begin(statement *classify.Statement) (writable bool, err error) {
	access := statement.Access
	if access == classify.Unstated && !g.InTransaction() {
		access = g.tx.access
	}
	writable = g.grants(access)
	if g.tx.unsettled || g.InTransaction() && (writable || g.serializable) {
		if err := g.commit(); err != nil {
			return false, err
		}
	}
	if g.InTransaction() {
		g.tx = mysqlTransaction{}
	}
	g.tx.access = access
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
func (g *MySQL) read(statement *classify.Statement) error {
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

func (g *MySQL) write(statement *classify.Statement, right MySQLRight) error {
	if err := g.isolate(true); err != nil {
		return err
	}
	staysInside := statement.Kind <= classify.Edit && !statement.Is(classify.Commits)
	wraps := right != MySQLWrite && g.Autocommits()
	ready := g.open
	if (g.writable() || wraps) && staysInside || g.readOnly(g.tx.access) {
		ready = g.restore
	}
	switch err := ready(); {
	case err != nil:
		return err
	case wraps:
		return g.wrap()
	case mysqlRunsCode(statement) && !g.Autocommits():
		return g.beforeCall()
	case right == MySQLWrite:
		return nil
	}
	reply, err := g.exec(mysqlSavepoint)
	if err == nil && reply.Failure != nil {
		return wire.Deny(wire.Unsupported, "the statement did not run, since the proxy could not undo it if it had to (%s); "+
			"run it outside this transaction", reply.Failure.Message)
	}
	g.running.enclosure = mysqlInSavepoint
	return err
}

// open switches the guard off. The one-shot form would not do, since DDL refuses it.
func (g *MySQL) open() error {
	g.sessionOpen, g.nextOpen = true, true
	_, err := g.must(mysqlSessionReadWrite)
	return err
}

// arm makes the next transaction writable and leaves the session's default alone. It fails
// harmlessly where preparing a statement has opened a transaction unannounced.
func (g *MySQL) arm() error {
	g.nextOpen = true
	_, err := g.exec(mysqlNextReadWrite)
	return err
}

// restore switches the guard on, if it may be off.
func (g *MySQL) restore() error {
	if !g.sessionOpen && (!g.nextOpen || g.InTransaction()) {
		return nil
	}
	g.sessionOpen, g.nextOpen = false, false
	_, err := g.must(mysqlSessionReadOnly)
	return err
}

// exec runs a statement of the guard's own and follows the flags that it leaves.
func (g *MySQL) exec(sql string) (MySQLReply, error) {
	reply, err := g.server.Exec(sql)
	if err != nil || g.running.wrapped() {
		return reply, err
	}
	return reply, g.observe(reply)
}

// must is exec for a statement whose failure leaves the session unfit for use.
func (g *MySQL) must(sql string) (MySQLReply, error) {
	reply, err := g.exec(sql)
	if err == nil && reply.Failure != nil {
		err = fmt.Errorf("the second guard failed at %s: %s", sql, reply.Failure.Message)
	}
	return reply, err
}

// observe takes the flags of a reply, asking for them after a failure.
func (g *MySQL) observe(reply MySQLReply) (err error) {
	if reply.Failure != nil {
		if reply, err = g.server.Ping(); err != nil {
			return err
		}
		if reply.Failure != nil {
			return fmt.Errorf("the transaction's state is unknown: %s", reply.Failure.Message)
		}
	}
	g.status = reply.Status
	g.tx.early = g.tx.early && !g.InTransaction()
	if g.writable() {
		g.nextOpen = true
		g.began()
	}
	return nil
}

func (g *MySQL) began() {
	if !g.tx.unsettled {
		g.tx.unsettled = true
		g.ledger.Began()
	}
}

func (g *MySQL) autocommit() bool { return g.status&mysql.SERVER_STATUS_AUTOCOMMIT != 0 }

func (g *MySQL) writable() bool {
	return g.InTransaction() && g.status&mysql.SERVER_STATUS_IN_TRANS_READONLY == 0
}

// readOnly reports whether the client wants a transaction read-only, having asked for access.
func (g *MySQL) readOnly(access classify.Access) bool {
	return access == classify.ReadOnly || access == classify.Unstated && g.clientReadOnly
}

func (g *MySQL) grants(access classify.Access) bool { return !g.readOnly(access) && g.ledger.Lifted() }

func (g *MySQL) wantsWritable() bool { return g.grants(g.tx.access) }

func mysqlMayCommit(statement *classify.Statement) bool {
	return statement.Control == classify.Commit || statement.Control == classify.Begin ||
		statement.Is(classify.Commits|classify.Autocommit)
}

// mysqlEnds reports whether a statement that succeeds always ends the transaction, though the flags
// may show the next one already.
func mysqlEnds(statement *classify.Statement) bool {
	return statement.Control == classify.Commit || statement.Control == classify.Rollback ||
		statement.Verb == "LOCK TABLE"
}

// mysqlRunsCode reports whether a statement is a CALL or a compound one, which may end transactions.
func mysqlRunsCode(statement *classify.Statement) bool {
	return statement.Is(classify.Commits) && statement.Is(classify.Standalone)
}
