package proxy

import (
	"context"
	"time"

	"writegate/internal/engine"
	"writegate/internal/socket"
)

// One timer watches every session, so that a query pays for none.
const (
	sweepInterval = 100 * time.Millisecond
	// recheckInterval spaces the looks at an idle session's database, and repeated cancels.
	recheckInterval = time.Second
	// cancelTime is how long a statement may outlive its cancel before its session is ended instead.
	cancelTime = 10 * time.Second
)

// watch is what the sweep last saw of a session.
type watch struct {
	mark           uint64
	since, checked time.Time

	flow *metered
	// writes is flow's count, and flowed when it was last not stuck in a Write.
	writes uint64
	flowed time.Time
}

// stalled says how long the client has taken none of what waits for it.
func (w *watch) stalled(now time.Time) time.Duration {
	if writes := w.flow.writes.Load(); writes != w.writes || writes%2 == 0 {
		w.writes, w.flowed = writes, now
	}
	return now.Sub(w.flowed)
}

func (s *Server) sweep(ctx context.Context) {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	var rechecked time.Time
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
		if now.Sub(rechecked) < recheckInterval {
			continue
		}
		s.locks.Retry()
		if moved {
			s.changes.signal()
		}
		moved, rechecked = false, now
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
		w.mark, w.since, w.checked = mark, now, time.Time{}
		s.mu.Unlock()
		return moved
	}
	lasted, due := now.Sub(w.since), now.Sub(w.checked) >= recheckInterval
	limits, stalled := s.connection.settings.Load(), w.stalled(now)
	phase := phaseOf(mark)
	overdue := phase == engine.Running && limits.StatementTimeout > 0 && lasted >= limits.StatementTimeout
	if due && (overdue || phase != engine.Running) {
		w.checked = now
	}
	s.mu.Unlock()

	switch {
	case (phase == engine.Running || phase == engine.Held) && socket.Gone(s.client):
		s.end(errClientGone)
	case upstream != nil && (phase == engine.Held || phase != engine.Running && due) && socket.Gone(upstream):
		s.end(errDatabaseGone)
	case limits.IdleTransactionTimeout > 0 && stalled >= limits.IdleTransactionTimeout:
		s.end(engine.Deny(engine.IdleTooLong, "the client read nothing of its result for %s, so the session was ended; connect again",
			limits.IdleTransactionTimeout))
	case overdue && lasted >= limits.StatementTimeout+cancelTime:
		s.end(engine.Deny(engine.Cancelled, "the statement ran past the limit of %s and could not be cancelled, so the session was ended; connect again",
			limits.StatementTimeout))
	case overdue && due:
		cause := engine.Deny(engine.Cancelled, "the statement ran past the limit of %s and was cancelled; make it cheaper", limits.StatementTimeout)
		s.server().background.Go(func() {
			if s.phase.Load() == mark {
				s.peer.Cancel(cause)
			}
		})
	case phase == engine.IdleInTransaction && limits.IdleTransactionTimeout > 0 && lasted >= limits.IdleTransactionTimeout:
		var lasting string
		s.tx.locked(func() { lasting = s.tx.lasting() })
		s.end(engine.Deny(engine.IdleTooLong, "the transaction was idle for %s, so the session was ended and %s; connect again",
			limits.IdleTransactionTimeout, undoneText(lasting)))
	}
	return false
}
