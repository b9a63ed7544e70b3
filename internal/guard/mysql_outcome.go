package guard

import (
	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/classify"
	"writegate/wire"
)

// After follows the reply to the statement that Before readied. permit is nil unless it is covered.
func (g *MySQL) After(reply MySQLReply, permit MySQLPermit) error {
	var err error
	if g.running.wrapped() {
		err = g.unwrap(reply, permit)
	} else {
		err = g.follow(reply, permit)
	}
	if _, refused := MySQLFailure(err); err == nil || refused {
		g.running = mysqlStatement{}
	}
	return err
}

func (g *MySQL) follow(reply MySQLReply, permit MySQLPermit) error {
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
	var err error
	switch {
	case covered:
		denial, err = g.followWrite(reply, permit)
	case g.running.enclosure == mysqlInSavepoint:
		denial, err = g.unfence()
	}
	if err != nil {
		return err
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

// followWrite follows a covered statement that runs in the client's transaction, or in none.
func (g *MySQL) followWrite(reply MySQLReply, permit MySQLPermit) (denial *wire.Denial, err error) {
	statement, hadWritten := g.running.Statement, g.tx.wrote
	g.tx.unsettled, g.tx.wrote = true, true
	if reply.Failure == nil {
		denial = permit.Count()
	}
	undoes := denial != nil && g.running.enclosure == mysqlInSavepoint
	g.learn(permit, reply.Failure, undoes)
	if mysqlRunsCode(statement) {
		return denial, g.afterCall(permit, reply.Failure != nil, hadWritten)
	}
	if !undoes {
		return denial, nil
	}
	undone, err := g.must(mysqlRollbackTo)
	if err != nil {
		return nil, err
	}
	// The warning may be of an earlier statement.
	kept := undone.Warnings > 0 && (!MySQLAtomic(statement) || g.tx.remains != mysqlKnownRemains)
	if !kept {
		permit.Learnt(wire.RolledBack)
	} else if MySQLAtomic(statement) {
		permit.Learnt(wire.InDoubt)
	}
	return mysqlUndone(denial, kept), nil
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
		g.tx.isolated = g.tx.isolated || mysqlIsolationWord.Match(g.running.sql)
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
	if statement.Control == classify.Rollback && reply.Failure == nil {
		g.rolledBack(reply)
	}
	g.settle(g.fate(reply.Failure, wasOpen))
	if !wasOpen && !g.autocommit() && !mysqlMayCommit(statement) && statement.Control == classify.NoControl {
		// The server flags no transaction for a table that cannot roll back, but its next rollback warns of it.
		g.tx.remains = min(last.remains, mysqlKnownRemains)
	}
	chained := g.InTransaction() && (statement.Control == classify.Commit || statement.Control == classify.Rollback)
	if chained || statement.Control == classify.SetTransaction {
		g.tx = mysqlTransaction{access: last.access, characterised: last.characterised, isolated: last.isolated, serializable: last.serializable}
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
	if err := g.isolate(writable); err != nil {
		return err
	}
	begin := mysqlBeginReadOnly
	if writable {
		begin = mysqlBeginReadWrite
	}
	_, err := g.must(begin)
	return err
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
	fate := mysqlFailedCommit(reply.Failure)
	if fate == wire.InDoubt {
		g.expect(mysqlUnknownRemains)
	}
	if err := g.rollBack(); err != nil {
		return err
	}
	g.settle(fate)
	return reply.Failure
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
	if err := g.rollBack(); err != nil {
		return err
	}
	if g.tx.remains >= mysqlUnknownRemains {
		return errMySQLRemains
	}
	g.ledger.Undone(true)
	g.tx.revoked, g.tx.wrote, g.tx.unverified = true, false, false
	if err := g.restore(); err != nil {
		return err
	}
	_, err := g.must(mysqlBeginReadOnly)
	return err
}

// Abandon ends a revoked transaction whose COMMIT was denied.
func (g *MySQL) Abandon() error {
	if err := g.rollBack(); err != nil {
		return err
	}
	g.tx.unsettled = true
	g.settle(wire.RolledBack)
	return nil
}
