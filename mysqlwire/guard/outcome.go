package guard

import (
	"errors"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/classify"
	"writegate/internal/engine"
)

// Permit is the permit of one covered statement.
type Permit interface {
	// Count is asked whether a statement that succeeded may stand.
	Count() *engine.Denial
	// Learnt gives the statement an outcome apart from its transaction's.
	Learnt(outcome engine.TxOutcome)
}

// remainder is what may remain of a transaction after a rollback.
type remainder uint8

const (
	nothingRemains remainder = iota
	// knownRemains is the work of statements that were not taken for atomic.
	knownRemains
	// unknownRemains may be the work of any statement.
	unknownRemains
	// outOfSight says that a procedure may have rolled back, so a commit proves nothing either.
	outOfSight
)

// doubtfulStatement is a statement that a rollback takes back whole only if it gives no warning.
type doubtfulStatement struct {
	permit Permit
	// warned is its outcome otherwise.
	warned engine.TxOutcome
}

var errRemains = errors.New("the rollback may have left some of the transaction's writes")

// Atomic reports whether all of a statement shares its transaction's outcome.
func Atomic(statement *classify.Statement) bool {
	return !statement.Is(classify.Commits) && !standsAtOnce(statement) && statement.Storage.RollsBack()
}

// standsAtOnce reports whether a statement stands once it has succeeded, as DDL does.
func standsAtOnce(statement *classify.Statement) bool {
	if statement.Is(classify.Commits) {
		return !runsCode(statement) && statement.Verb != "XA"
	}
	return statement.Kind == classify.Schema ||
		statement.Kind == classify.Admin && !statement.Is(classify.Counted) && !statement.StoredCode
}

// learn tells a permit what the reply to its statement shows. denied says that it is about to be undone.
func (g *Guard) learn(permit Permit, failure *mysql.MyError, denied bool) {
	statement := g.running.Statement
	switch {
	case Atomic(statement):
		if failure != nil && !g.running.wrapped() {
			permit.Learnt(engine.RolledBack)
		}
		return
	case standsAtOnce(statement) && failure != nil:
		permit.Learnt(g.failedCommand(failure))
		return
	case standsAtOnce(statement):
		permit.Learnt(engine.Committed)
		if !statement.Is(classify.Commits) {
			g.expect(knownRemains) // a rollback warns of a temporary table
		}
		return
	case statement.Verb == "XA":
		g.expect(unknownRemains) // a prepared transaction outlives the session
		return
	}
	g.expect(knownRemains)
	warned := engine.InDoubt
	switch known := statement.Storage&classify.UnknownStorage == 0 && !runsCode(statement); {
	case known && failure == nil && statement.Storage == classify.NonTransactional:
		permit.Learnt(engine.Committed)
		if !g.running.wrapped() {
			return
		}
		warned = engine.Committed
	case known && (failure == nil || g.running.wrapped()):
		warned = engine.Partial
	}
	if (failure != nil || denied) && !g.running.wrapped() {
		permit.Learnt(warned)
	}
	g.current.doubtful = append(g.current.doubtful, doubtfulStatement{permit, warned})
}

// failedCommand gives the outcome of DDL and the like that failed. One with a single object fails whole.
func (g *Guard) failedCommand(failure *mysql.MyError) engine.TxOutcome {
	statement := g.running.Statement
	single := statement.Kind == classify.Schema && len(statement.Tables) <= 1 &&
		statement.Verb != "DROP DATABASE" && !statement.Says(classify.OrReplace)
	if single || failure.Code == mysql.ER_PARSE_ERROR || statement.Verb == "LOCK TABLE" {
		return engine.RolledBack
	}
	return engine.InDoubt
}

func (g *Guard) expect(remains remainder) { g.current.remains = max(g.current.remains, remains) }

// beforeCall marks the transaction, since the flags look the same if a procedure ends it and begins another.
func (g *Guard) beforeCall() error {
	if reply, err := g.exec(sqlSavepoint); err != nil || reply.Failure != nil {
		return err
	}
	counts, err := g.server.Counts()
	g.running.before = &counts
	return err
}

// afterCall finds what a procedure did to the transaction, and reports the outcome of one that it has ended.
func (g *Guard) afterCall(permit Permit, failed, inTransaction bool) error {
	before := g.running.before
	rolledBack, marked := inTransaction, true
	if before != nil {
		after, err := g.server.Counts()
		if err != nil {
			return err
		}
		rolledBack, marked = inTransaction && after.Rollbacks != before.Rollbacks, after.Savepoints != before.Savepoints
	}
	// Releasing the guard's savepoint would release those that the procedure made too.
	if g.InTransaction() && !marked {
		if reply, err := g.exec(sqlRelease); err != nil || reply.Failure == nil {
			return err
		}
	}
	g.current.doubtful = nil
	g.expect(unknownRemains)
	if rolledBack {
		g.expect(outOfSight)
	}
	if !g.InTransaction() {
		if !failed {
			permit.Learnt(engine.Committed)
		}
		g.endTx(engine.Committed)
	}
	return nil
}

// outcome is that of the transaction, or the lone write, that the running statement has ended.
func (g *Guard) outcome(failure *mysql.MyError, wasOpen bool) engine.TxOutcome {
	statement := g.running.Statement
	switch {
	case statement.Verb == "XA":
		if failure != nil || statement.Says(classify.XACommit) == statement.Says(classify.XARollback) {
			return engine.InDoubt
		}
		if statement.Says(classify.XACommit) {
			return engine.Committed
		}
		return engine.RolledBack
	case statement.Control == classify.Rollback:
		return engine.RolledBack
	case failure == nil:
		return engine.Committed
	case statement.Control == classify.Commit, statement.Control == classify.Begin, statement.Is(classify.Autocommit) && !statement.Is(classify.Commits):
		return failedCommit(failure)
	case wasOpen && statement.Is(classify.Commits):
		// DDL commits before it runs, and so before it can fail.
		return engine.Committed
	}
	return engine.RolledBack
}

func failedCommit(failure *mysql.MyError) engine.TxOutcome {
	switch failure.Code {
	case mysql.ER_LOCK_DEADLOCK, mysql.ER_LOCK_WAIT_TIMEOUT, mysql.ER_OPTION_PREVENTS_STATEMENT:
		return engine.RolledBack
	}
	return engine.InDoubt
}

// rollBack rolls the whole transaction back.
func (g *Guard) rollBack() error {
	reply, err := g.must(sqlRollback)
	if err == nil {
		g.rolledBack(reply)
	}
	return err
}

// rolledBack reads the reply to a whole rollback, which warns if some table could not roll back.
func (g *Guard) rolledBack(reply Reply) {
	if reply.Warnings > 0 && g.current.remains == nothingRemains {
		g.current.remains = unknownRemains
	}
	for _, statement := range g.current.doubtful {
		switch {
		case reply.Warnings > 0:
			statement.permit.Learnt(statement.warned)
		case g.current.remains < unknownRemains:
			statement.permit.Learnt(engine.RolledBack)
		}
	}
	g.current.doubtful = nil
}

func (g *Guard) endTx(outcome engine.TxOutcome) {
	if g.current.remains == outOfSight || g.current.remains == unknownRemains && outcome == engine.RolledBack {
		outcome = engine.InDoubt
	}
	if g.state() != engine.TxNone {
		g.tx.Observe(engine.Ended(outcome))
	}
	g.current = transaction{}
}

// Close rolls back before an idle session ends, since only the reply tells whether that takes everything back.
func (g *Guard) Close() error {
	if !g.state().HasWritten() || g.running.Statement != nil || g.state() == engine.TxCommitting {
		return nil
	}
	return g.rollBack()
}

// Lost notes the end of the session, and reports whether that leaves the outcome of its writes in doubt.
func (g *Guard) Lost() (doubt bool) {
	doubt = g.state() == engine.TxCommitting || g.current.remains >= unknownRemains
	if statement := g.running.Statement; statement != nil && !g.running.wrapped() {
		covered := g.running.right >= Write
		doubt = doubt || covered && g.Autocommits() || (covered || g.state().HasWritten()) && mayCommit(statement)
	}
	if doubt {
		g.endTx(engine.InDoubt)
	}
	return doubt
}
