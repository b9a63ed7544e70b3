package mysqlwire

import (
	"cmp"
	"errors"
	"runtime/debug"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/guard"
	"writegate/wire"
)

// farewellTime is how long a client has to take a session's last error.
const farewellTime = time.Second

var longAgo = time.Unix(1, 0)

var (
	errEnded    = wire.Deny(wire.Terminated, "the session was ended")
	errPanicked = wire.Deny(wire.Terminated, "the proxy failed on this session and ended it; connect again")
)

// lostError is a failure of the link to the database.
type lostError struct{ error }

// endError ends the session with the denial or database error that it holds. It does not unwrap,
// since those alone would fail only a statement.
type endError struct{ error }

// clientError is a failure of the link to the client.
type clientError struct{ error }

// contain is deferred wherever a goroutine works for the session, so that a panic ends nothing else.
func (s *session) contain() {
	if failure := recover(); failure != nil {
		s.door.Log().Error("panic in a session", "panic", failure, "stack", string(debug.Stack()))
		s.End(errPanicked)
	}
}

// close ends the session after err: it stops what the database is running, and tells the client why.
// If the client has changed user instead, it gives the new login.
func (s *session) close(err error) (next *login) {
	s.work.Lock()
	defer s.work.Unlock()
	s.closed = true
	s.stop()
	s.mu.Lock()
	running, cause := s.flight.running, s.ended
	// From here End leaves the client's connection alone.
	s.ended = cmp.Or(cause, errEnded)
	s.mu.Unlock()

	if s.upstream != nil {
		s.hangUp(running)
	}
	if s.gate != nil {
		s.guard.Lost()
		s.memory.give(s.memory.used)
		s.gate.Close()
	}
	switch changed, ok := errors.AsType[*userChanged](err); {
	case cause != nil:
		err = cause
	case ok:
		return changed.next
	default:
		err = s.explain(err)
	}
	if !s.torn {
		d := dialogue{conn: s.login.conn, seq: s.toClient.seq}
		d.refuse(err)
	}
	return nil
}

// hangUp ends the database session.
func (s *session) hangUp(running bool) {
	if running {
		s.kill("KILL CONNECTION", func() bool { return true })
	} else {
		_ = s.upstream.SetWriteDeadline(time.Now().Add(farewellTime))
		_ = s.toServer.command(mysql.COM_QUIT, nil)
	}
	_ = s.upstream.Close()
	s.protocol.aliases.Delete(uint64(s.login.alias))
}

// explain records why a session ends by itself, and gives what the client is told.
func (s *session) explain(err error) error {
	if lost, ok := errors.AsType[*lostError](err); ok {
		s.door.UpstreamFailed(lost.error)
		return wire.ErrUpstream
	}
	if end, ok := errors.AsType[*endError](err); ok {
		return end.error
	}
	_, gone := errors.AsType[*clientError](err)
	if _, refused := guard.MySQLFailure(err); gone || refused {
		return err
	}
	s.door.Log().Error("session ended", "agent", s.login.agent, "error", err)
	return wire.Deny(wire.Terminated, "the session was ended: %v", err)
}
