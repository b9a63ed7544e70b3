package guard

import "writegate/wire"

// mysqlEnclosure is what the guard has put around a statement, so that it can be undone.
type mysqlEnclosure uint8

const (
	mysqlUnenclosed mysqlEnclosure = iota
	mysqlInSavepoint
	// mysqlInTransaction and mysqlAutocommitSuspended are transactions of the guard's own.
	mysqlInTransaction
	mysqlAutocommitSuspended
)

func (s *mysqlStatement) wrapped() bool { return s.enclosure >= mysqlInTransaction }

// wrap opens a transaction of the guard's own for a statement that would commit by itself.
func (g *MySQL) wrap() error {
	readOnly := g.readOnly(g.tx.access)
	// START TRANSACTION would release the client's LOCK TABLES, and a read-only server refuses it.
	if !g.mayHoldTables && !readOnly {
		g.running.enclosure = mysqlInTransaction
		if reply, err := g.exec(mysqlBeginReadWrite); err != nil || reply.Failure == nil {
			return err
		}
	}
	g.running.enclosure = mysqlAutocommitSuspended
	ready := g.open
	if readOnly {
		ready = g.restore
	}
	if err := ready(); err != nil {
		return err
	}
	_, err := g.must(mysqlAutocommitOff)
	return err
}

// unwrap ends the guard's own transaction. permit is nil for a plan, of which nothing may stand.
func (g *MySQL) unwrap(reply MySQLReply, permit MySQLPermit) error {
	var refusal error
	var denial *wire.Denial
	if permit != nil {
		g.tx.unsettled = true
		g.learn(permit, reply.Failure, false)
	}
	if permit != nil && reply.Failure == nil {
		if denial = permit.Count(); denial == nil {
			denial = g.ledger.MayCommit()
		}
	}
	if permit != nil && reply.Failure == nil && denial == nil {
		refusal = g.commit()
		if _, refused := MySQLFailure(refusal); refusal != nil && !refused {
			return refusal
		}
	} else {
		undone, err := g.must(mysqlRollback)
		if err != nil {
			return err
		}
		g.rolledBack(undone)
		g.settle(wire.RolledBack)
		if denial != nil {
			refusal = mysqlUndone(denial, undone.Warnings > 0)
		}
	}
	if err := g.leave(); err != nil {
		return err
	}
	return refusal
}

// leave follows the end of the guard's own transaction.
func (g *MySQL) leave() (err error) {
	suspended := g.running.enclosure == mysqlAutocommitSuspended
	g.running = mysqlStatement{}
	if suspended {
		_, err = g.must(mysqlAutocommitOn)
	}
	return err
}

// mysqlUndone corrects the denial of a statement that the guard has rolled back, if some of it was kept.
func mysqlUndone(denial *wire.Denial, kept bool) *wire.Denial {
	if !kept {
		return denial
	}
	return wire.Deny(denial.Code, "%s (but a table that cannot roll back keeps its changes)", denial.Text)
}
