package pgwire

import (
	"writegate/classify"
	"writegate/internal/engine"
	"writegate/pgwire/codec"
	"writegate/pgwire/guard"
)

// checkCursor holds the query that counts what deferred triggers change. COMMIT runs the query of a WITH HOLD
// cursor after the last deferred trigger, and rolls back if it fails. So triggers and constraints run exactly
// when and as they would with no proxy.
const checkCursor = "writegate_commit_check"

// watchDeferred is called before anything that runs the transaction's deferred triggers. It gives nil if there
// is nothing to count.
func (r *run) watchDeferred() (engine.Deferred, *engine.Denial) {
	s := r.session
	if s.guard.Status() != guard.InBlock || !engine.StateOf(s.gate.Tx).HasWritten() || !s.link.drain() {
		return nil, nil
	}
	return s.gate.Tx.Deferred(lent{run: r})
}

// declareCheck makes the COMMIT that follows fail if its deferred triggers pass their bound.
func (r *run) declareCheck() *engine.Denial {
	s := r.session
	deferred, denial := r.watchDeferred()
	s.atCommit = deferred
	if deferred != nil {
		s.sendOwn(reply{show: showErrors}, []byte("DECLARE "+checkCursor+" NO SCROLL CURSOR WITH HOLD FOR "+deferred.Check()), nil, noValues)
	}
	return denial
}

// closeCheck follows a COMMIT that has been sent. One that fails takes the cursor with it.
func (s *session) closeCheck() {
	if s.atCommit != nil {
		s.atCommit = nil
		s.closeName(showErrors, codec.OfPortal, codec.CString(checkCursor))
	}
}

// runDeferred runs the deferred triggers ahead of a PREPARE TRANSACTION, which allows no WITH HOLD cursor.
func (r *run) runDeferred() *engine.Denial {
	deferred, denial := r.watchDeferred()
	if deferred == nil {
		return denial
	}
	r.session.sendOwn(reply{show: showNotices}, []byte("SET CONSTRAINTS ALL IMMEDIATE"), nil, noValues)
	if !r.session.link.drain() {
		return nil
	}
	return deferred.Ran(lent{run: r})
}

// boundCommit holds the deferred triggers of the client's COMMIT or PREPARE TRANSACTION to their bound. If it
// reports false, the transaction has been rolled back and the client has an error.
func (r *run) boundCommit(statement *classify.Statement) (bool, error) {
	s, prepare := r.session, r.declareCheck
	s.atCommit = nil
	if statement.Verb == "PREPARE TRANSACTION" {
		prepare = r.runDeferred
	}
	denial := prepare()
	if denial == nil && s.link.drain() {
		return true, nil
	}
	s.sync(showNothing)
	if err := s.guard.Abandon(); err != nil {
		return false, err
	}
	if denial != nil {
		s.fail(denial)
	} else {
		s.resumeSkipping()
	}
	return false, nil
}

// setConstraints sends the client's SET CONSTRAINTS, which may run deferred triggers. It gives what is due to the client.
func (r *run) setConstraints(owed reply, message []byte) []byte {
	s := r.session
	deferred, denial := r.watchDeferred()
	if denial != nil {
		s.fail(denial)
		return nil
	}
	if deferred == nil {
		s.link.send(owed, message)
		return nil
	}
	tagged := owed.show != showRows
	owed.show = showRows
	s.link.send(owed, message)
	if !s.link.drain() {
		return nil
	}
	if denial := deferred.Ran(lent{run: r}); denial != nil {
		s.fail(denial)
		return nil
	}
	if !tagged {
		return nil
	}
	return codec.AppendMessage(nil, codec.MsgCommandComplete, codec.CString(owed.result.tag))
}
