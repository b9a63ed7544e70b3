package gate

import (
	"cmp"
	"slices"
	"time"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/store"
	"writegate/locks"
)

const (
	// rollbackTime is how long a lock waits for a rollback or a commit, before it ends the session instead.
	rollbackTime = 4 * time.Second
	// commitPatience lets most commits end before they are sent a cancel, which could hit the next statement.
	commitPatience = 200 * time.Millisecond
)

// enforce reads the access, and takes back what each session that may not write still has. It gives the
// work to wait for. The caller holds changing.
func (c *Connection) enforce() (access locks.Access, pending []<-chan struct{}) {
	stored := c.Access()
	access = withoutExpired(stored)
	if shut(access) && !shut(c.seen) && access.Epoch == c.seen.Epoch {
		c.raiseEpoch()
		access.Epoch = c.Access().Epoch
	}
	for _, s := range c.open() {
		own := stored.For(s.Client.Agent)
		if s.mayWrite(own) {
			continue
		}
		s.allowance.Store(nil)
		if a := s.admission.Load(); a != nil && (!a.ownCall || s.tx.size() > 0) {
			s.withdraw(s.whyNotWriting(own))
		}
		if done := s.takeBack(own.Expired); done != nil {
			pending = append(pending, done)
		}
	}
	pending = append(pending, c.stopUndos(access)...)
	if access.Epoch != c.seen.Epoch {
		c.seen.Epoch = access.Epoch
		c.gate.recorder.eventually(func() error { return c.withdrawBefore(access.Epoch) })
	} else if !slices.EqualFunc(access.Liftings, c.seen.Liftings, locks.Lifting.Equal) || access.Locked != c.seen.Locked {
		c.gate.sweepCards(time.Now()) // the lock may be back for some agents only
	}
	return access, pending
}

// withoutExpired drops the liftings that have ended, so that two readings of the access show when one does.
func withoutExpired(access locks.Access) locks.Access {
	access.Liftings = access.Lifted()
	return access
}

// shut reports whether an access from withoutExpired locked every agent out when it was read.
func shut(access locks.Access) bool { return access.Locked && len(access.Liftings) == 0 }

func (c *Connection) raiseEpoch() {
	if err := c.gate.Store.RaiseEpoch(c.gate.ctx, c.Name); err != nil {
		c.Log.Error("the lock's epoch could not be saved", "error", err)
	}
}

// withdrawBefore ends the requests that have waited since before a lock.
func (c *Connection) withdrawBefore(epoch uint64) error {
	waiting, err := c.gate.Store.Waiting(c.gate.ctx)
	if err != nil {
		return c.gate.recorder.note(err)
	}
	for _, request := range waiting {
		if request.Connection != c.Name || request.Epoch >= epoch || request.AsksToLift() {
			continue
		}
		record, err := c.gate.recorder.update(request.ID, store.Logged, func(r *approvals.Request) error {
			return c.gate.end(r, activity.Withdrawn, errRelocked)
		})
		if failure(err) {
			return err
		}
		if err == nil && record.Call == "" {
			c.gate.announceUnattended(record)
		}
	}
	return nil
}

// takeBack undoes the session's uncommitted writes, and ends it if it holds what a rollback would not
// release. At a deadline it leaves alone what stopping could cut in half; the sweep comes back to it.
// It gives nil if there is nothing to wait for.
func (s *Session) takeBack(deadline bool) <-chan struct{} {
	t := &s.tx
	t.mu.Lock()
	defer t.mu.Unlock()
	committing := t.state() == engine.TxCommitting
	answering := phaseOf(s.phase.Load()) == engine.Running && time.Now().Before(t.answerBy)
	switch {
	case deadline && (t.unstoppable != nil || committing || t.holdsState && answering):
		return nil
	case t.unstoppable != nil:
		s.End(interruptedDenial(t.unstoppable.write.id))
		return s.closed
	case committing:
		return t.inBackground(s.interruptCommit)
	case t.holdsState:
		t.revoke()
		lasting := t.lasting()
		if phaseOf(s.phase.Load()) == engine.Running {
			lasting = cmp.Or(lasting, t.lastRequest) // its answer may not have reached the client
		}
		s.End(releasedDenial(lasting))
		return s.closed
	}
	if t.revoke(); t.state() == engine.TxRevoked {
		return t.inBackground(s.rollBack)
	}
	return nil
}

// inBackground starts a lock's work on the transaction, unless some is under way. The channel closes when
// it is done. The caller holds mu.
func (t *Tx) inBackground(work func()) <-chan struct{} {
	if t.takingBack == nil {
		done := make(chan struct{})
		t.takingBack = done
		t.session.gate().background.Go(func() {
			defer close(done)
			work()
			t.locked(func() { t.takingBack = nil })
		})
	}
	return t.takingBack
}

// rollBack has the engine carry out a revocation, without waiting for the client.
func (s *Session) rollBack() {
	returned := make(chan struct{}, 1)
	s.gate().background.Go(func() {
		s.peer.RollBack()
		returned <- struct{}{}
	})
	giveUp := time.After(rollbackTime)
	for {
		select {
		case <-returned:
		case <-time.After(engine.CancelPause):
		case <-s.closed:
			return
		case <-giveUp:
			// Closing the database's session rolls back too, and needs no answer.
			if state, revocation := s.tx.State(); state == engine.TxRevoked {
				s.End(revocation)
				s.awaitClose()
			}
			return
		}
		state, revocation := s.tx.State()
		if state != engine.TxRevoked {
			return
		}
		// A cancel can take seconds on a database that has stalled.
		s.cancelInBackground(revocation, func() bool { return engine.StateOf(&s.tx) == engine.TxRevoked })
	}
}

// interruptCommit cancels a commit that is under way. The client gets the server's own answer, or is
// told that there was none.
func (s *Session) interruptCommit() {
	committing := func() bool { return engine.StateOf(&s.tx) == engine.TxCommitting }
	cancelled := false
	for began := time.Now(); committing(); time.Sleep(5 * time.Millisecond) {
		switch waited := time.Since(began); {
		case waited > rollbackTime:
			s.End(errCommitUnseen)
			s.awaitClose()
			return
		case waited > commitPatience && !cancelled:
			cancelled = true
			s.cancelInBackground(errCommitCancelled, committing)
		}
	}
	s.tx.locked(func() { s.tx.takingBack = nil })
	if s.tx.MayWrite() {
		return
	}
	if rest := s.takeBack(false); rest != nil {
		<-rest
	}
}

func (s *Session) awaitClose() bool {
	select {
	case <-s.closed:
		return true
	case <-time.After(rollbackTime):
		return false
	}
}
