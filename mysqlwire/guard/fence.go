package guard

import (
	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/classify"
	"writegate/internal/engine"
)

// No part of a writable transaction can be made read-only, and a read may have been judged by a
// definition that has changed since. So the guard compares the server's own count of the session's
// writes before and after reads, and lets nothing commit if it has grown.

// Counts is how many statements of each sort a session has run, those of stored code included.
type Counts struct{ Writes, Rollbacks, Savepoints int64 }

var (
	errReadWrote = engine.Deny(engine.Locked, "this read tried to write, because a function or view that it uses "+
		"has just been redefined; the statement failed. Send it again to ask for approval")
	// Drivers know that this code ends a transaction.
	errTransactionTainted = &mysql.MyError{Code: mysql.ER_LOCK_DEADLOCK, State: "40001",
		Message: "writegate: an earlier read of this transaction wrote, because something that it uses had just been redefined. " +
			"The transaction was ended with a ROLLBACK and this statement did not run; start the transaction again"}
)

// unguarded reports whether the server would let the next statement write.
func (g *Guard) unguarded() bool { return g.writable() || !g.InTransaction() && g.nextOpen }

// watch precedes a read. It costs a round trip only at the first read since a write.
func (g *Guard) watch() error {
	if !g.unguarded() {
		return nil
	}
	if g.counts == nil {
		counts, err := g.server.Counts()
		if err != nil {
			return err
		}
		g.counts = &counts
	}
	g.current.unverified = true
	return nil
}

// readsWrote reports whether the reads since the last count have run a write.
func (g *Guard) readsWrote() (bool, error) {
	if !g.current.unverified {
		return false, nil
	}
	counts, err := g.server.Counts()
	if err != nil {
		return false, err
	}
	wrote := counts.Writes != g.counts.Writes
	g.counts, g.current.unverified = &counts, false
	return wrote, nil
}

// verify precedes whatever may commit or write. If a read has written, it rolls the transaction back.
func (g *Guard) verify() error {
	if wrote, err := g.readsWrote(); err != nil || !wrote {
		return err
	}
	if err := g.rollBack(); err != nil {
		return err
	}
	g.endTx(engine.RolledBack)
	return errTransactionTainted
}

// fence precedes a read. One that is known to run stored code gets a savepoint, so that it can fail alone.
func (g *Guard) fence(statement *classify.Statement) error {
	if !statement.StoredCode || !g.unguarded() {
		return g.watch()
	}
	if err := g.verify(); err != nil {
		return err
	}
	reply, err := g.exec(sqlSavepoint)
	if err != nil {
		return err
	}
	if reply.Failure == nil {
		g.running.enclosure = inSavepoint
	}
	return g.watch()
}

// unfence undoes what a read in a savepoint wrote. A plan counts as a write, so it is undone unasked.
func (g *Guard) unfence() (*engine.Denial, error) {
	wrote, err := g.readsWrote()
	if err != nil || !wrote && g.running.right != Plan {
		return nil, err
	}
	if g.InTransaction() {
		if _, err := g.must(sqlRollbackTo); err != nil {
			return nil, err
		}
	}
	if wrote {
		return errReadWrote, nil
	}
	return nil, nil
}

// CanPlan reports whether a write can be prepared without using up the client's SET TRANSACTION.
func (g *Guard) CanPlan() bool { return !g.current.characterised || !g.Autocommits() }

// Prepare sends a command that runs no statement, but for which MariaDB may run stored functions.
// The right is Read or Plan.
func (g *Guard) Prepare(right Right, send func() error) (err error) {
	switch {
	case right == Plan && g.Autocommits():
		if err := g.wrap(); err != nil {
			return err
		}
		failure := send()
		if _, refused := Failure(failure); failure != nil && !refused {
			return failure
		}
		if _, err := g.must(sqlRollback); err != nil {
			return err
		}
		if err := g.leave(); err != nil {
			return err
		}
		return failure
	case right == Plan && !g.writable():
		err = g.open()
	default:
		err = g.restore()
	}
	if err == nil {
		err = g.watch()
	}
	if err != nil {
		return err
	}
	return send()
}
