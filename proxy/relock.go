package proxy

import (
	"time"

	"writegate/internal/engine"
	"writegate/locks"
)

// rollbackTime is how long a lock waits for a rollback or a commit, before it ends the session instead.
const rollbackTime = 5 * time.Second

// enforce denies what is held, and takes back what each session that may not write still has. It
// gives the work to wait for.
func (c *connection) enforce(access locks.Access) (pending []<-chan struct{}) {
	if access.Locked {
		if !c.seen.Locked {
			c.relocks.Add(1)
		}
		c.server.queue.WithdrawAll(c.name, errRelocked)
	}
	for _, s := range c.open() {
		if s.mayWrite(access) {
			continue
		}
		switch {
		case phaseOf(s.phase.Load()) != engine.Held:
		case access.Locked:
			s.Withdraw(errRelocked)
		default:
			s.Withdraw(readOnlyAgentDenial(s.agent, "writes"))
		}
		if done := s.takeBack(access.Expired); done != nil {
			pending = append(pending, done)
		}
	}
	return pending
}

// takeBack undoes the session's uncommitted writes, and ends it if it holds what a rollback would not
// release. At a deadline it leaves alone what stopping could cut in half; the sweep comes back to it.
// It gives nil if there is nothing to wait for.
func (s *session) takeBack(deadline bool) <-chan struct{} {
	t := &s.tx
	t.mu.Lock()
	defer t.mu.Unlock()
	switch holds := s.holdsState.Load(); {
	case deadline && (t.unstoppable != nil || t.state == txCommitting):
		return nil
	case deadline && holds && s.phase.Load() == s.answering.Load():
		return nil
	case t.unstoppable != nil:
		s.end(interruptedDenial(t.unstoppable.write.listed.ID))
		return s.closed
	case t.state == txCommitting:
		return s.once(errCommitCancelled, s.interruptCommit)
	case holds:
		t.revoke()
		s.end(releasedDenial(t.lasting()))
		return s.closed
	}
	t.revoke()
	revocation := s.Revoked()
	if revocation == nil {
		return nil
	}
	return s.once(revocation, func() {
		// Closing the database's session rolls back too, and needs no answer.
		defer time.AfterFunc(rollbackTime, func() { s.peer.End(revocation) }).Stop()
		s.peer.Revoke()
	})
}

// interruptCommit cancels a commit that is under way. The client gets the server's own answer, or is
// told that there was none.
func (s *session) interruptCommit() {
	committing := func() (is bool) {
		s.tx.locked(func() { is = s.tx.state == txCommitting })
		return is
	}
	// Most commits end before a cancel could reach them, and it would hit the next statement.
	const patience = 200 * time.Millisecond
	cancelled := false
	for began := time.Now(); committing(); time.Sleep(5 * time.Millisecond) {
		switch waited := time.Since(began); {
		case waited > rollbackTime-time.Second:
			s.end(errCommitUnseen)
			<-s.closed
			return
		case waited > patience && !cancelled:
			cancelled = true
			s.peer.Cancel(errCommitCancelled)
		}
	}
	s.mu.Lock()
	s.takenBack = nil
	s.mu.Unlock()
	if s.mayWrite(s.connection.access()) {
		return
	}
	if rest := s.takeBack(false); rest != nil {
		<-rest
	}
}

// once starts the work for a cause, unless it has been started already. The channel closes when it is done.
func (s *session) once(cause *engine.Denial, work func()) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.takenBack != cause {
		done := make(chan struct{})
		s.takenBack, s.takingBack = cause, done
		s.server().background.Go(func() {
			defer close(done)
			work()
		})
	}
	return s.takingBack
}
