package mysqlwire

import (
	"cmp"
	"time"

	"writegate/internal/engine"
)

// endTime is how long End waits for the database session to go.
const endTime = killTime + time.Second

var errInterrupted = engine.Deny(engine.Cancelled, "the request was cancelled before this statement ran")

var errUnreached = engine.Deny(engine.Terminated, "the statement could not be cancelled at the database, so the session was ended; connect again")

// cancelState is what a cancel needs to know of the command in hand.
type cancelState struct {
	// turn tells one statement from the next.
	turn    uint64
	running bool
	// killed says that the running statement was sent a KILL QUERY.
	killed bool
	// cancelled holds for the rest of the command.
	cancelled bool
	cause     *engine.Denial
}

// beginCommand starts a command, which no earlier cancel concerns.
func (s *session) beginCommand() {
	s.mu.Lock()
	s.cancelState.cancelled, s.cancelState.cause = false, nil
	s.mu.Unlock()
}

// beginStatement is called before a statement that a cancel may stop is sent.
func (s *session) beginStatement() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.ended != nil:
		return &endError{s.ended}
	case s.cancelState.cause != nil:
		return s.cancelState.cause
	case s.cancelState.cancelled:
		return errInterrupted
	}
	s.cancelState.turn++
	s.cancelState.running = true
	return nil
}

// cancelled gives the denial of a command that was cancelled before the gate could withdraw it.
func (s *session) cancelled() *engine.Denial {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.cancelState.cancelled {
		return nil
	}
	return cmp.Or(s.cancelState.cause, errInterrupted)
}

// endStatement is called once the statement has its reply. It waits for a kill that is under way, so that
// none can hit what is sent next.
func (s *session) endStatement() (killed bool, cause *engine.Denial) {
	s.mu.Lock()
	defer s.mu.Unlock()
	killed = s.cancelState.killed
	s.cancelState.running, s.cancelState.killed = false, false
	return killed, s.cancelState.cause
}

// Is implements engine.Peer, for the id in the greeting and for CONNECTION_ID().
func (s *session) Is(id uint64) bool {
	return id == uint64(s.login.alias) || id != 0 && id == uint64(s.id.Load())
}

// Cancel implements engine.Peer.
func (s *session) Cancel(cause *engine.Denial) {
	s.mu.Lock()
	s.cancelState.cancelled = true
	if cause != nil {
		s.cancelState.cause = cause
	}
	s.mu.Unlock()
	if s.interrupt() {
		s.end(errUnreached)
	}
}

// RollBack implements engine.Peer.
func (s *session) RollBack() {
	s.work.Lock()
	defer s.work.Unlock()
	cause := s.gate.Revoked()
	if s.closed || cause == nil {
		return
	}
	s.borrow()
	defer s.giveBack()
	if err := s.guard.Revoke(); err != nil {
		s.end(cause)
	}
}

// End implements engine.Peer.
func (s *session) End(cause *engine.Denial) {
	s.end(cause)
	select {
	case <-s.gone:
	case <-time.After(endTime):
	}
}

// end wakes the session's goroutine, which does the rest.
func (s *session) end(cause *engine.Denial) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended != nil {
		return
	}
	s.ended = cmp.Or(cause, errEnded)
	s.stop()
	_ = s.login.conn.SetReadDeadline(longAgo)
	_ = s.login.conn.SetWriteDeadline(time.Now().Add(engine.FarewellTime))
	if s.upstream != nil {
		_ = s.upstream.SetDeadline(longAgo)
	}
}
