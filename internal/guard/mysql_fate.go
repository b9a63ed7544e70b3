package guard

import (
	"errors"
	"regexp"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/classify"
	"writegate/wire"
)

// MySQLPermit is the permit of one covered statement.
type MySQLPermit interface {
	// Count is asked whether a statement that succeeded may stand.
	Count() *wire.Denial
	// Learnt gives the statement a fate apart from its transaction's.
	Learnt(fate wire.Fate)
}

// mysqlRemains is what may remain of a transaction after a rollback.
type mysqlRemains uint8

const (
	mysqlNothingRemains mysqlRemains = iota
	// mysqlKnownRemains is the work of statements that were not taken for atomic.
	mysqlKnownRemains
	// mysqlUnknownRemains may be the work of any statement.
	mysqlUnknownRemains
	// mysqlOutOfSight says that a procedure may have rolled back, so a commit proves nothing either.
	mysqlOutOfSight
)

// mysqlDoubtful is a statement that a rollback takes back whole only if it gives no warning.
type mysqlDoubtful struct {
	permit MySQLPermit
	// warned is its fate otherwise.
	warned wire.Fate
}

var (
	errMySQLRemains = errors.New("the rollback may have left some of the transaction's writes")
	mysqlReplaces   = regexp.MustCompile(`(?i)\bOR\s+REPLACE\b`)
	mysqlXAEnding   = regexp.MustCompile(`(?i)^\s*XA\s+(COMMIT|ROLLBACK)\b`)
)

// MySQLAtomic reports whether all of a statement shares its transaction's fate.
func MySQLAtomic(statement *classify.Statement) bool {
	return !statement.Is(classify.Commits) && !mysqlImmediate(statement) && statement.Storage.RollsBack()
}

// mysqlImmediate reports whether a statement stands once it has succeeded, as DDL does.
func mysqlImmediate(statement *classify.Statement) bool {
	if statement.Is(classify.Commits) {
		return !mysqlRunsCode(statement) && statement.Verb != "XA"
	}
	return statement.Kind == classify.Schema ||
		statement.Kind == classify.Admin && !statement.Is(classify.Counted) && !statement.StoredCode
}

// learn tells a permit what the reply to its statement shows. denied says that it is about to be undone.
func (g *MySQL) learn(permit MySQLPermit, failure *mysql.MyError, denied bool) {
	statement := g.running.Statement
	switch {
	case MySQLAtomic(statement):
		if failure != nil && !g.running.wrapped() {
			permit.Learnt(wire.RolledBack)
		}
		return
	case mysqlImmediate(statement) && failure != nil:
		permit.Learnt(g.failedCommand(failure))
		return
	case mysqlImmediate(statement):
		permit.Learnt(wire.Committed)
		if !statement.Is(classify.Commits) {
			g.expect(mysqlKnownRemains) // a rollback warns of a temporary table
		}
		return
	case statement.Verb == "XA":
		g.expect(mysqlUnknownRemains) // a prepared transaction outlives the session
		return
	}
	g.expect(mysqlKnownRemains)
	warned := wire.InDoubt
	switch known := statement.Storage&classify.UnknownStorage == 0 && !mysqlRunsCode(statement); {
	case known && failure == nil && statement.Storage == classify.NonTransactional:
		permit.Learnt(wire.Committed)
		if !g.running.wrapped() {
			return
		}
		warned = wire.Committed
	case known && (failure == nil || g.running.wrapped()):
		warned = wire.Partial
	}
	if (failure != nil || denied) && !g.running.wrapped() {
		permit.Learnt(warned)
	}
	g.tx.doubtful = append(g.tx.doubtful, mysqlDoubtful{permit, warned})
}

// failedCommand gives the fate of DDL and the like that failed. One with a single object fails whole.
func (g *MySQL) failedCommand(failure *mysql.MyError) wire.Fate {
	statement := g.running.Statement
	single := statement.Kind == classify.Schema && len(statement.Tables) <= 1 &&
		statement.Verb != "DROP DATABASE" && !mysqlReplaces.Match(g.running.sql)
	if single || failure.Code == mysql.ER_PARSE_ERROR || statement.Verb == "LOCK TABLE" {
		return wire.RolledBack
	}
	return wire.InDoubt
}

func (g *MySQL) expect(remains mysqlRemains) { g.tx.remains = max(g.tx.remains, remains) }

// beforeCall marks the transaction, since the flags look the same if a procedure ends it and begins another.
func (g *MySQL) beforeCall() error {
	if reply, err := g.exec(mysqlSavepoint); err != nil || reply.Failure != nil {
		return err
	}
	counts, err := g.server.Counts()
	g.running.before = &counts
	return err
}

// afterCall finds what a procedure did to the transaction, and settles one that it has ended.
func (g *MySQL) afterCall(permit MySQLPermit, failed, hadWritten bool) error {
	before := g.running.before
	rolledBack, marked := hadWritten, true
	if before != nil {
		after, err := g.server.Counts()
		if err != nil {
			return err
		}
		rolledBack, marked = hadWritten && after.Rollbacks != before.Rollbacks, after.Savepoints != before.Savepoints
	}
	// Releasing the guard's savepoint would release those that the procedure made too.
	if g.InTransaction() && !marked {
		if reply, err := g.exec(mysqlRelease); err != nil || reply.Failure == nil {
			return err
		}
	}
	g.tx.doubtful = nil
	g.expect(mysqlUnknownRemains)
	if rolledBack {
		g.expect(mysqlOutOfSight)
	}
	if !g.InTransaction() {
		if !failed {
			permit.Learnt(wire.Committed)
		}
		g.settle(wire.Committed)
	}
	return nil
}

// fate is that of the transaction, or the lone write, that the running statement has ended.
func (g *MySQL) fate(failure *mysql.MyError, wasOpen bool) wire.Fate {
	statement := g.running.Statement
	switch {
	case statement.Verb == "XA":
		ending := mysqlXAEnding.FindSubmatch(g.running.sql)
		if failure != nil || ending == nil {
			return wire.InDoubt
		}
		if strings.EqualFold(string(ending[1]), "COMMIT") {
			return wire.Committed
		}
		return wire.RolledBack
	case statement.Control == classify.Rollback:
		return wire.RolledBack
	case failure == nil:
		return wire.Committed
	case statement.Control == classify.Commit, statement.Control == classify.Begin, statement.Is(classify.Autocommit) && !statement.Is(classify.Commits):
		return mysqlFailedCommit(failure)
	case wasOpen && statement.Is(classify.Commits):
		// DDL commits before it runs, and so before it can fail.
		return wire.Committed
	}
	return wire.RolledBack
}

func mysqlFailedCommit(failure *mysql.MyError) wire.Fate {
	switch failure.Code {
	case mysql.ER_LOCK_DEADLOCK, mysql.ER_LOCK_WAIT_TIMEOUT, mysql.ER_OPTION_PREVENTS_STATEMENT:
		return wire.RolledBack
	}
	return wire.InDoubt
}

// rollBack rolls the whole transaction back.
func (g *MySQL) rollBack() error {
	reply, err := g.must(mysqlRollback)
	if err == nil {
		g.rolledBack(reply)
	}
	return err
}

// rolledBack reads the reply to a whole rollback, which warns if some table could not roll back.
func (g *MySQL) rolledBack(reply MySQLReply) {
	if reply.Warnings > 0 && g.tx.remains == mysqlNothingRemains {
		g.tx.remains = mysqlUnknownRemains
	}
	for _, statement := range g.tx.doubtful {
		switch {
		case reply.Warnings > 0:
			statement.permit.Learnt(statement.warned)
		case g.tx.remains < mysqlUnknownRemains:
			statement.permit.Learnt(wire.RolledBack)
		}
	}
	g.tx.doubtful = nil
}

func (g *MySQL) settle(fate wire.Fate) {
	if g.tx.remains == mysqlOutOfSight || g.tx.remains == mysqlUnknownRemains && fate == wire.RolledBack {
		fate = wire.InDoubt
	}
	if g.tx.unsettled {
		g.ledger.Settle(fate)
	}
	g.tx = mysqlTransaction{}
}

// Close rolls back before an idle session ends, since only the reply tells whether that takes everything back.
func (g *MySQL) Close() error {
	if !g.tx.wrote || g.running.Statement != nil || g.running.committing {
		return nil
	}
	return g.rollBack()
}

// Lost notes the end of the session, and reports whether that leaves the fate of its writes in doubt.
func (g *MySQL) Lost() (doubt bool) {
	doubt = g.running.committing || g.tx.remains >= mysqlUnknownRemains
	if statement := g.running.Statement; statement != nil && !g.running.wrapped() {
		covered := g.running.right >= MySQLWrite
		doubt = doubt || covered && g.Autocommits() || (covered || g.tx.wrote) && mysqlMayCommit(statement)
	}
	if doubt {
		g.tx.unsettled = true
		g.settle(wire.InDoubt)
	}
	return doubt
}
