package guard

import (
	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/classify"
	"writegate/wire"
)

// After follows the reply to the statement that Before readied. If a covered statement succeeded,
// count is asked whether it may stand.
func (g *MySQL) After(reply MySQLReply, count func() *wire.Denial) error {
	var err error
	if g.running.wrapped {
		err = g.unwrap(reply, count)
	} else {
		err = g.follow(reply, count)
	}
	if _, refused := MySQLFailure(err); err == nil || refused {
		g.running = mysqlStatement{}
	}
	return err
}

func (g *MySQL) follow(reply MySQLReply, count func() *wire.Denial) error {
	statement, covered := g.running.Statement, g.running.right >= MySQLWrite
	failed := reply.Failure != nil
	wasOpen := g.InTransaction() || g.tx.early
	if failed && !covered && !wasOpen && g.autocommit() && !g.nextOpen && !mysqlMayCommit(statement) {
		return nil
	}
	if err := g.observe(reply); err != nil {
		return err
	}

	var denial *wire.Denial
	if covered {
		g.tx.unsettled, g.tx.wrote = true, true
		// The flags look the same if it has committed and begun another transaction.
		g.tx.lasting = g.tx.lasting || mysqlRunsCode(statement) && g.InTransaction()
	}
	if covered && !failed {
		denial = count()
	}
	if denial != nil && g.running.right == MySQLBoundedWrite {
		undone, err := g.must(mysqlRollbackTo)
		if err != nil {
			return err
		}
		denial = g.undone(undone, denial)
	}
	if !failed {
		g.note(statement)
	}

	forced := !failed && mysqlEnds(statement)
	if mysqlMayCommit(statement) || failed && reply.Failure.Code == mysql.ER_LOCK_DEADLOCK {
		g.tx.early = g.tx.early && statement.Is(classify.Autocommit) && !g.autocommit()
	}
	if forced || !g.InTransaction() && !g.tx.early && (wasOpen || covered || g.running.spends && !failed) {
		if err := g.ended(statement, reply, wasOpen); err != nil {
			return err
		}
	}
	if denial != nil {
		return denial
	}
	return nil
}

// note follows a statement that succeeded.
func (g *MySQL) note(statement *classify.Statement) {
	switch statement.Control {
	case classify.SetSession:
		if statement.Access != classify.Unstated {
			g.clientReadOnly = statement.Access == classify.ReadOnly
			if !g.InTransaction() {
				g.tx.access = classify.Unstated
			}
		}
	case classify.SetTransaction:
		g.tx.characterised = true
		g.tx.serializable = g.tx.serializable || statement.Kind != classify.Read
		if statement.Access != classify.Unstated {
			g.tx.access = statement.Access
		}
	case classify.Savepoint, classify.Release, classify.RollbackTo:
		if !g.InTransaction() && !g.autocommit() && g.nextOpen {
			g.tx.early = true
			g.began()
		}
		if g.tx.unsettled {
			g.ledger.Marked(statement)
		}
	default:
	}
}

// ended settles the transaction, or the lone write, that a statement has ended.
func (g *MySQL) ended(statement *classify.Statement, reply MySQLReply, wasOpen bool) error {
	last := g.tx
	g.settle(mysqlFate(statement, reply, wasOpen))
	chained := g.InTransaction() && (statement.Control == classify.Commit || statement.Control == classify.Rollback)
	if chained || statement.Control == classify.SetTransaction {
		g.tx = mysqlTransaction{access: last.access, characterised: last.characterised, serializable: last.serializable}
	}
	if chained {
		return g.rechain()
	}
	if g.writable() {
		g.began()
	}
	return nil
}

// rechain gives a chained transaction the mode that the lock allows now, in place of the inherited one.
func (g *MySQL) rechain() error {
	g.tx.fresh = true
	writable := g.wantsWritable()
	if writable == g.writable() {
		return g.observe(MySQLReply{Status: g.status})
	}
	if _, err := g.must(mysqlRollback); err != nil {
		return err
	}
	begin := mysqlBeginReadOnly
	if writable {
		begin = mysqlBeginReadWrite
	}
	_, err := g.must(begin)
	return err
}

func mysqlFate(statement *classify.Statement, reply MySQLReply, wasOpen bool) wire.Fate {
	failed := reply.Failure != nil
	switch {
	case statement.Control == classify.Rollback:
		if reply.Warnings > 0 {
			return wire.InDoubt
		}
		return wire.RolledBack
	case (mysqlRunsCode(statement) || statement.Kind == classify.Unknown && statement.Is(classify.Commits)) && (failed || wasOpen):
		// A procedure may have committed, rolled back, or done both.
		return wire.InDoubt
	case !failed, wasOpen && statement.Is(classify.Commits):
		// DDL commits before it runs, and so before it can fail.
		return wire.Committed
	}
	return wire.RolledBack
}

// unwrap ends the guard's own transaction around a bounded write.
func (g *MySQL) unwrap(reply MySQLReply, count func() *wire.Denial) error {
	g.tx.unsettled = true
	var refusal error
	var denial *wire.Denial
	if reply.Failure == nil {
		if denial = count(); denial == nil {
			denial = g.ledger.MayCommit()
		}
	}
	if reply.Failure == nil && denial == nil {
		refusal = g.commit()
		if _, refused := MySQLFailure(refusal); refusal != nil && !refused {
			return refusal
		}
	} else {
		undone, err := g.must(mysqlRollback)
		if err != nil {
			return err
		}
		if denial = g.undone(undone, denial); denial != nil {
			refusal = denial
		}
		g.settle(wire.RolledBack)
	}
	g.running = mysqlStatement{}
	if _, err := g.must(mysqlAutocommitOn); err != nil {
		return err
	}
	return refusal
}

// commit commits and settles. If the server refuses, it rolls back and returns the server's error.
func (g *MySQL) commit() error {
	g.running.committing = true
	reply, err := g.exec(mysqlCommit)
	if err != nil {
		return err
	}
	g.running.committing = false
	if reply.Failure == nil {
		g.settle(wire.Committed)
		return nil
	}
	if _, err := g.must(mysqlRollback); err != nil {
		return err
	}
	g.settle(wire.RolledBack)
	return reply.Failure
}

// undone reads the reply to a rollback, which warns if some table could not roll back.
func (g *MySQL) undone(reply MySQLReply, denial *wire.Denial) *wire.Denial {
	if reply.Warnings == 0 {
		return denial
	}
	g.tx.lasting = true
	if denial == nil {
		return nil
	}
	return wire.Deny(denial.Code, "%s (but a table that cannot roll back keeps its changes)", denial.Text)
}

func (g *MySQL) settle(fate wire.Fate) {
	if g.tx.lasting && fate == wire.RolledBack {
		fate = wire.InDoubt
	}
	if g.tx.unsettled {
		g.ledger.Settle(fate)
	}
	g.tx = mysqlTransaction{}
}

// Revoke rolls back after a re-lock. An empty read-only transaction takes the place of the client's,
// because drivers send no COMMIT unless the flags show one, and the client must see its COMMIT fail.
func (g *MySQL) Revoke() error {
	if g.tx.revoked {
		return nil
	}
	g.tx.unsettled = true
	if !g.InTransaction() && !g.tx.early {
		g.settle(wire.RolledBack)
		return nil
	}
	reply, err := g.must(mysqlRollback)
	if err != nil {
		return err
	}
	_ = g.undone(reply, nil)
	g.tx.revoked, g.tx.wrote = true, false
	if err := g.restore(); err != nil {
		return err
	}
	_, err = g.must(mysqlBeginReadOnly)
	return err
}

// Abandon ends a revoked transaction whose COMMIT was denied.
func (g *MySQL) Abandon() error {
	reply, err := g.must(mysqlRollback)
	if err != nil {
		return err
	}
	_ = g.undone(reply, nil)
	g.tx.unsettled = true
	g.settle(wire.RolledBack)
	return nil
}

// Lost notes the end of the session. What was being committed is in doubt.
func (g *MySQL) Lost() {
	doubt := g.running.committing
	if statement := g.running.Statement; statement != nil && !g.running.wrapped {
		covered := g.running.right >= MySQLWrite
		doubt = doubt || covered && g.autocommit() && !g.InTransaction() ||
			(covered || g.tx.wrote) && mysqlMayCommit(statement)
	}
	if doubt {
		g.tx.unsettled = true
		g.settle(wire.InDoubt)
	}
}
