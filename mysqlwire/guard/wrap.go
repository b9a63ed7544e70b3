package guard

import "writegate/internal/engine"

// enclosureKind is what the guard has put around a statement, so that it can be undone.
type enclosureKind uint8

const (
	unenclosed enclosureKind = iota
	inSavepoint
	// inTransaction and autocommitSuspended are transactions of the guard's own.
	inTransaction
	autocommitSuspended
)

func (s *runningStatement) wrapped() bool { return s.enclosure >= inTransaction }

// wrap opens a transaction of the guard's own for a statement that would commit by itself.
func (g *Guard) wrap() error {
	readOnly := g.readOnly(g.current.access)
	// START TRANSACTION would release the client's LOCK TABLES, and a read-only server refuses it.
	if !g.mayHoldTables && !readOnly {
		g.running.enclosure = inTransaction
		if reply, err := g.exec(sqlBeginReadWrite); err != nil || reply.Failure == nil {
			return err
		}
	}
	g.running.enclosure = autocommitSuspended
	ready := g.open
	if readOnly {
		ready = g.restore
	}
	if err := ready(); err != nil {
		return err
	}
	_, err := g.must(sqlAutocommitOff)
	return err
}

// unwrap ends the guard's own transaction. permit is nil for a plan, of which nothing may stand.
func (g *Guard) unwrap(reply Reply, permit Permit) error {
	var refusal error
	var denial *engine.Denial
	if permit != nil {
		g.learn(permit, reply.Failure, false)
	}
	if permit != nil && reply.Failure == nil {
		denial = permit.Count()
		if denial == nil {
			denial = g.tx.MayCommit()
		}
	}
	if permit != nil && reply.Failure == nil && denial == nil {
		refusal = g.commit()
		if _, refused := Failure(refusal); refusal != nil && !refused {
			return refusal
		}
	} else {
		undone, err := g.must(sqlRollback)
		if err != nil {
			return err
		}
		g.rolledBack(undone)
		g.endTx(engine.RolledBack)
		if denial != nil {
			refusal = undoneDenial(denial, undone.Warnings > 0)
		}
	}
	if err := g.leave(); err != nil {
		return err
	}
	return refusal
}

// leave follows the end of the guard's own transaction.
func (g *Guard) leave() (err error) {
	suspended := g.running.enclosure == autocommitSuspended
	g.running = runningStatement{}
	if suspended {
		_, err = g.must(sqlAutocommitOn)
	}
	return err
}

// undoneDenial corrects the denial of a statement that the guard has rolled back, if some of it was kept.
func undoneDenial(denial *engine.Denial, kept bool) *engine.Denial {
	if !kept {
		return denial
	}
	return engine.Deny(denial.Code, "%s (but a table that cannot roll back keeps its changes)", denial.Text)
}
