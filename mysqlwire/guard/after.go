package guard

import (
	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/classify"
	"writegate/internal/engine"
)

// After follows the reply to the statement that Before readied. permit is nil unless it is covered.
func (g *Guard) After(reply Reply, permit Permit) error {
	var err error
	if g.running.wrapped() {
		err = g.unwrap(reply, permit)
	} else {
		err = g.follow(reply, permit)
	}
	if _, refused := Failure(err); err == nil || refused {
		g.running = runningStatement{}
	}
	return err
}

func (g *Guard) follow(reply Reply, permit Permit) error {
	statement, covered := g.running.Statement, g.running.right >= Write
	failed := reply.Failure != nil
	wasOpen := g.InTransaction() || g.tx.early
	if failed && !covered && !wasOpen && g.autocommit() && !g.nextOpen && !mayCommit(statement) {
		return nil
	}
	if err := g.observe(reply); err != nil {
		return err
	}

	var denial *engine.Denial
	var err error
	switch {
	case covered:
		denial, err = g.followWrite(reply, permit)
	case g.running.enclosure == inSavepoint:
		denial, err = g.unfence()
	}
	if err != nil {
		return err
	}
	if !failed {
		g.note(statement)
	}

	forced := !failed && endsTransaction(statement)
	if mayCommit(statement) || failed && reply.Failure.Code == mysql.ER_LOCK_DEADLOCK {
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
func (g *Guard) followWrite(reply Reply, permit Permit) (denial *engine.Denial, err error) {
	statement, hadWritten := g.running.Statement, g.tx.wrote
	g.tx.unsettled, g.tx.wrote = true, true
	if reply.Failure == nil {
		denial = permit.Count()
	}
	undoes := denial != nil && g.running.enclosure == inSavepoint
	g.learn(permit, reply.Failure, undoes)
	if runsCode(statement) {
		return denial, g.afterCall(permit, reply.Failure != nil, hadWritten)
	}
	if !undoes {
		return denial, nil
	}
	undone, err := g.must(sqlRollbackTo)
	if err != nil {
		return nil, err
	}
	// The warning may be of an earlier statement.
	kept := undone.Warnings > 0 && (!Atomic(statement) || g.tx.remains != knownRemains)
	if !kept {
		permit.Learnt(engine.RolledBack)
	} else if Atomic(statement) {
		permit.Learnt(engine.InDoubt)
	}
	return undoneDenial(denial, kept), nil
}

// note follows a statement that succeeded.
func (g *Guard) note(statement *classify.Statement) {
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
		g.tx.isolated = g.tx.isolated || isolationWord.Match(g.running.sql)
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
func (g *Guard) ended(statement *classify.Statement, reply Reply, wasOpen bool) error {
	last := g.tx
	if statement.Control == classify.Rollback && reply.Failure == nil {
		g.rolledBack(reply)
	}
	g.settle(g.fate(reply.Failure, wasOpen))
	if !wasOpen && !g.autocommit() && !mayCommit(statement) && statement.Control == classify.NoControl {
		// The server flags no transaction for a table that cannot roll back, but its next rollback warns of it.
		g.tx.remains = min(last.remains, knownRemains)
	}
	chained := g.InTransaction() && (statement.Control == classify.Commit || statement.Control == classify.Rollback)
	if chained || statement.Control == classify.SetTransaction {
		g.tx = transaction{access: last.access, characterised: last.characterised, isolated: last.isolated, serializable: last.serializable}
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
func (g *Guard) rechain() error {
	g.tx.fresh = true
	writable := g.wantsWritable()
	if writable == g.writable() {
		return g.observe(Reply{Status: g.status})
	}
	if _, err := g.must(sqlRollback); err != nil {
		return err
	}
	if err := g.isolate(writable); err != nil {
		return err
	}
	begin := sqlBeginReadOnly
	if writable {
		begin = sqlBeginReadWrite
	}
	_, err := g.must(begin)
	return err
}

// commit commits and settles. If the server refuses, it rolls back and returns the server's error.
func (g *Guard) commit() error {
	g.running.committing = true
	reply, err := g.exec(sqlCommit)
	if err != nil {
		return err
	}
	g.running.committing = false
	if reply.Failure == nil {
		g.settle(engine.Committed)
		return nil
	}
	fate := failedCommit(reply.Failure)
	if fate == engine.InDoubt {
		g.expect(unknownRemains)
	}
	if err := g.rollBack(); err != nil {
		return err
	}
	g.settle(fate)
	return reply.Failure
}

// Revoke rolls back after a re-lock. An empty read-only transaction takes the place of the client's,
// because drivers send no COMMIT unless the flags show one, and the client must see its COMMIT fail.
func (g *Guard) Revoke() error {
	if g.tx.revoked {
		return nil
	}
	g.tx.unsettled = true
	if !g.InTransaction() && !g.tx.early {
		g.settle(engine.RolledBack)
		return nil
	}
	if err := g.rollBack(); err != nil {
		return err
	}
	if g.tx.remains >= unknownRemains {
		return errRemains
	}
	g.ledger.Undone(true)
	g.tx.revoked, g.tx.wrote, g.tx.unverified = true, false, false
	if err := g.restore(); err != nil {
		return err
	}
	_, err := g.must(sqlBeginReadOnly)
	return err
}

// Abandon ends a revoked transaction whose COMMIT was denied.
func (g *Guard) Abandon() error {
	if err := g.rollBack(); err != nil {
		return err
	}
	g.tx.unsettled = true
	g.settle(engine.RolledBack)
	return nil
}
