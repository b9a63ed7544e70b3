package mysqlwire

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/engine"
	"writegate/mysqlwire/guard"
)

var longAgo = time.Unix(1, 0)

var (
	errEnded   = engine.Deny(engine.Terminated, "the session was ended")
	errInDoubt = engine.Deny(engine.Terminated, "the session was ended, and it is not known which of its last writes stand; check the data before sending them again")
)

// lostError is a failure of the link to the database.
type lostError struct{ error }

// endError ends the session with the denial or database error that it holds. It does not unwrap,
// since those alone would fail only a statement.
type endError struct{ error }

// clientError is a failure of the link to the client.
type clientError struct{ error }

// close ends the session after err: it stops what the database is running, and tells the client why.
// If the client has changed user instead, it gives the new login.
func (s *session) close(err error) (next *login) {
	s.work.Lock()
	defer s.work.Unlock()
	s.closed = true
	s.stop()
	s.mu.Lock()
	cause := s.ended
	// From here End leaves the client's connection alone.
	s.ended = cmp.Or(cause, errEnded)
	s.mu.Unlock()

	if s.upstream != nil {
		s.hangUp(cause != nil)
	}
	doubt := false
	if s.gate != nil {
		doubt = s.guard.Lost()
		s.gate.Close()
	}
	close(s.gone)
	switch changed, ok := errors.AsType[*userChanged](err); {
	case cause != nil:
		err = cause
	case ok:
		return changed.next
	default:
		err = s.explain(err)
	}
	if doubt {
		err = inDoubt(err)
	}
	if !s.torn {
		d := dialogue{conn: s.login.conn, seq: s.toClient.Seq}
		d.refuse(err)
	}
	return nil
}

// hangUp ends the database session. With prompt, it returns only once the session's locks are free.
func (s *session) hangUp(prompt bool) {
	defer s.protocol.aliases.Delete(uint64(s.login.alias))
	defer func() { _ = s.upstream.Close() }()
	defer engine.RecoverPanic(s.host.Log, s.end)
	s.borrow()
	defer s.giveBack()
	_ = s.upstream.SetDeadline(time.Now().Add(engine.FarewellTime))
	if !s.unanswered && s.guard.Close() == nil && prompt {
		// A server releases locks only after it has closed the link, but before it answers a reset.
		_ = s.roundTrip(&exchange{mute: true}, mysql.COM_RESET_CONNECTION, nil)
	}
	if !s.unanswered {
		_ = s.toServer.Command(mysql.COM_QUIT, nil)
		return
	}
	_ = s.upstream.Close()
	s.killSession()
}

// inDoubt words the end of a session whose writes may or may not stand. A revocation would claim a rollback.
func inDoubt(err error) error {
	switch denial, ok := errors.AsType[*engine.Denial](err); {
	case !ok, strings.Contains(denial.Text, "not known"):
		return err
	case denial.Code == engine.Locked:
		return engine.Deny(denial.Code, "the connection was locked, so %s", errInDoubt.Text)
	default:
		return engine.Deny(denial.Code, "%s", errInDoubt.Text)
	}
}

// explain records why a session ends by itself, and gives what the client is told.
func (s *session) explain(err error) error {
	if lost, ok := errors.AsType[*lostError](err); ok {
		s.host.UpstreamFailed(lost.error)
		return engine.ErrUpstream
	}
	if end, ok := errors.AsType[*endError](err); ok {
		return end.error
	}
	_, gone := errors.AsType[*clientError](err)
	if _, refused := guard.Failure(err); gone || refused {
		return err
	}
	s.host.Log().Error("session ended", "agent", s.login.Agent, "error", err)
	return engine.Deny(engine.Terminated, "the session was ended: %v", err)
}
