package proxy

import (
	"context"
	"time"

	"writegate/internal/socket"
	"writegate/wire"
)

// One timer watches every session, so that a query pays for none.
const (
	sweepInterval = 100 * time.Millisecond
	// recheckInterval spaces the looks at an idle session's database, and repeated cancels.
	recheckInterval = time.Second
)

// watch is what the sweep last saw of a session.
type watch struct {
	mark           uint64
	since, checked time.Time
}

func (s *Server) sweep(ctx context.Context) {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	var announced time.Time
	for moved := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := time.Now()
		for _, c := range s.state.Load().connections {
			c.review()
			for _, session := range c.open() {
				moved = session.inspect(now) || moved
			}
		}
		if moved && now.Sub(announced) >= recheckInterval {
			s.changes.signal()
			moved, announced = false, now
		}
	}
}

// inspect enforces the time limits and notices a side that has gone. It reports whether the session
// has changed phase.
func (s *session) inspect(now time.Time) (moved bool) {
	mark := s.phase.Load()
	s.mu.Lock()
	w, upstream := &s.watch, s.upstream
	if w.mark != mark {
		moved = phaseOf(w.mark) != phaseOf(mark)
		*w = watch{mark: mark, since: now}
		s.mu.Unlock()
		return moved
	}
	lasted, due := now.Sub(w.since), now.Sub(w.checked) >= recheckInterval
	limits := s.connection.settings.Load()
	phase := phaseOf(mark)
	overdue := phase == wire.Running && limits.StatementTimeout > 0 && lasted >= limits.StatementTimeout
	if due && (overdue || phase != wire.Running) {
		w.checked = now
	}
	s.mu.Unlock()

	switch {
	case (phase == wire.Running || phase == wire.Held) && socket.Gone(s.client):
		s.end(errClientGone)
	case upstream != nil && (phase == wire.Held || phase != wire.Running && due) && socket.Gone(upstream):
		s.end(errDatabaseGone)
	case overdue && due:
		cause := wire.Deny(wire.Cancelled, "the statement ran past the limit of %s and was cancelled; make it cheaper", limits.StatementTimeout)
		s.server().background.Go(func() {
			if s.phase.Load() == mark {
				s.peer.Cancel(cause)
			}
		})
	case phase == wire.IdleInTransaction && limits.IdleTransactionTimeout > 0 && lasted >= limits.IdleTransactionTimeout:
		s.end(wire.Deny(wire.IdleTooLong, "the transaction was idle for %s, so it was rolled back and the session ended; connect again",
			limits.IdleTransactionTimeout))
	}
	return false
}
