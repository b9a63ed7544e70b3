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
	wasOpen := g.InTransaction() || g.current.early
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
		denial, err = g.followWrite(reply, permit, wasOpen)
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
		g.current.early = g.current.early && statement.Is(classify.Autocommit) && !g.autocommit()
	}
	if forced || !g.InTransaction() && !g.current.early && (wasOpen || covered || g.running.spends && !failed) {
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
func (g *Guard) followWrite(reply Reply, permit Permit, inTransaction bool) (denial *engine.Denial, err error) {
	statement := g.running.Statement
	if reply.Failure == nil {
		denial = permit.Count()
	}
	undoes := denial != nil && g.running.enclosure == inSavepoint
	g.learn(permit, reply.Failure, undoes)
	if runsCode(statement) {
		return denial, g.afterCall(permit, reply.Failure != nil, inTransaction)
	}
	if !undoes {
		return denial, nil
	}
	undone, err := g.must(sqlRollbackTo)
	if err != nil {
		return nil, err
	}
	// The warning may be of an earlier statement.
	kept := undone.Warnings > 0 && (!Atomic(statement) || g.current.remains != knownRemains)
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
				g.current.access = classify.Unstated
			}
		}
	case classify.SetTransaction:
		g.current.characterised = true
		g.current.isolated = g.current.isolated || statement.Says(classify.Isolation)
		g.current.serializable = g.current.serializable || statement.Kind != classify.Read
		if statement.Access != classify.Unstated {
			g.current.access = statement.Access
		}
	case classify.Savepoint, classify.Release, classify.RollbackTo:
		if !g.InTransaction() && !g.autocommit() && g.nextOpen {
			g.current.early = true
			g.began()
		}
		if g.state() != engine.TxNone {
			g.tx.Observe(engine.TxEvent{Kind: engine.OnSavepoint, Statement: statement})
		}
	default:
	}
}

// ended reports the outcome of the transaction, or the lone write, that a statement has ended.
func (g *Guard) ended(statement *classify.Statement, reply Reply, wasOpen bool) error {
	last := g.current
	if statement.Control == classify.Rollback && reply.Failure == nil {
		g.rolledBack(reply)
	}
	g.endTx(g.outcome(reply.Failure, wasOpen))
	if !wasOpen && !g.autocommit() && !mayCommit(statement) && statement.Control == classify.NoControl {
		// The server flags no transaction for a table that cannot roll back, but its next rollback warns of it.
		g.current.remains = min(last.remains, knownRemains)
	}
	chained := g.InTransaction() && (statement.Control == classify.Commit || statement.Control == classify.Rollback)
	if chained || statement.Control == classify.SetTransaction {
		g.current = transaction{access: last.access, characterised: last.characterised, isolated: last.isolated, serializable: last.serializable}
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
	g.current.fresh = true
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

// commit commits and reports the outcome. If the server refuses, it rolls back and returns the server's error.
func (g *Guard) commit() error {
	reply, err := g.exec(sqlCommit)
	if err != nil {
		return err
	}
	if reply.Failure == nil {
		g.endTx(engine.Committed)
		return nil
	}
	outcome := failedCommit(reply.Failure)
	if outcome == engine.InDoubt {
		g.expect(unknownRemains)
	}
	if err := g.rollBack(); err != nil {
		return err
	}
	g.endTx(outcome)
	return reply.Failure
}

// Revoke rolls back a transaction that a lock has revoked, and leaves any other alone. An empty read-only transaction takes the place of the client's,
// because drivers send no COMMIT unless the flags show one, and the client must see its COMMIT fail.
func (g *Guard) Revoke() error {
	if g.state() != engine.TxRevoked {
		return nil
	}
	if !g.InTransaction() && !g.current.early {
		g.endTx(engine.RolledBack)
		return nil
	}
	if err := g.rollBack(); err != nil {
		return err
	}
	if g.current.remains >= unknownRemains {
		return errRemains
	}
	g.tx.Observe(engine.TxEvent{Kind: engine.UndoTx})
	g.current.unverified = false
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
	g.endTx(engine.RolledBack)
	return nil
}
