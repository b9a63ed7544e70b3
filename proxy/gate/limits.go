package gate

import (
	"sync/atomic"
	"time"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/socket"
)

const (
	// recheckInterval spaces the looks at an idle session's database, and repeated cancels.
	recheckInterval = time.Second
	// cancelTime is how long a statement may outlive its cancel before its session is ended instead.
	cancelTime = 10 * time.Second
)

// watch is what the sweep last saw of a session.
type watch struct {
	entered atomic.Pointer[entered]
	checked time.Time
	// statement is the count of the read that is being timed, and began when it was first seen.
	statement uint64
	began     time.Time
	// writes is the client's count, and flowed when it was last not stuck in a Write.
	writes uint64
	flowed time.Time
}

// entered is when the sweep first saw a value of Session.phase.
type entered struct {
	count uint64
	at    time.Time
}

// stalled says how long the client has taken none of what waits for it.
func (w *watch) stalled(writes uint64, now time.Time) time.Duration {
	if writes != w.writes || writes%2 == 0 {
		w.writes, w.flowed = writes, now
	}
	return now.Sub(w.flowed)
}

// Inspect enforces the sessions' time limits and notices a side that has gone. One goroutine calls it,
// several times a second. It reports whether a session has changed phase.
func (c *Connection) Inspect(now time.Time) (moved bool) {
	sessions := c.open()
	for _, s := range sessions {
		moved = s.inspect(now) || moved
	}
	c.lookOut(sessions, now)
	return moved
}

func (s *Session) inspect(now time.Time) (moved bool) {
	count, w := s.phase.Load(), &s.watch
	phase, seen := phaseOf(count), w.entered.Load()
	if seen.count != count {
		w.entered.Store(&entered{count, now})
		w.checked, w.began = time.Time{}, now
		return phaseOf(seen.count) != phase
	}
	lasted, due := now.Sub(seen.at), now.Sub(w.checked) >= recheckInterval
	limits, stalled := s.connection.Settings(), w.stalled(s.Client.Writes.Load(), now)
	statement := s.doing.statements.Load()
	if statement != w.statement || s.writing() {
		w.statement, w.began = statement, now
	}
	ran := now.Sub(w.began)
	overdue := phase == engine.Running && limits.StatementTimeout > 0 && ran >= limits.StatementTimeout
	if due && (overdue || phase != engine.Running) {
		w.checked = now
	}

	switch {
	case (phase == engine.Running || phase == engine.Waiting) && socket.Gone(s.Client.Conn):
		s.End(errClientGone)
	case (phase == engine.Waiting || phase != engine.Running && due) && s.databaseGone():
		s.End(errDatabaseGone)
	case limits.IdleTransactionTimeout > 0 && stalled >= limits.IdleTransactionTimeout:
		s.End(engine.Deny(engine.IdleTooLong, "the client read nothing of its result for %s, so the session was ended; connect again",
			limits.IdleTransactionTimeout))
	case overdue && ran >= limits.StatementTimeout+cancelTime:
		s.End(engine.Deny(engine.Cancelled, "the statement ran past the limit of %s and could not be cancelled, so the session was ended; connect again",
			limits.StatementTimeout))
	case overdue && due:
		cause := engine.Deny(engine.Cancelled, "the statement ran past the limit of %s and was cancelled; make it cheaper", limits.StatementTimeout)
		s.cancelInBackground(cause, func() bool { return s.phase.Load() == count && s.doing.statements.Load() == statement && !s.writing() })
	case phase == engine.IdleInTransaction && limits.IdleTransactionTimeout > 0 && lasted >= limits.IdleTransactionTimeout:
		var lasting string
		s.tx.locked(func() { lasting = s.tx.lasting() })
		s.End(engine.Deny(engine.IdleTooLong, "the transaction was idle for %s, so the session was ended and %s; connect again",
			limits.IdleTransactionTimeout, undoneText(lasting)))
	}
	return false
}

// writing reports whether a permitted request or its commit is under way. Neither has a time limit.
func (s *Session) writing() bool {
	return s.doing.running() != classify.Read || s.tx.state() == engine.TxCommitting
}

func (s *Session) databaseGone() bool {
	u := s.upstream.Load()
	return u != nil && u.conn != nil && socket.Gone(u.conn)
}
