package mysqlwire

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/classify"
	"writegate/internal/guard"
	"writegate/wire"
)

const (
	// clientBufferSize is the one buffer that an idle session keeps.
	clientBufferSize = 8 << 10
	// farewellTime is how long a client has to take a session's last error.
	farewellTime = time.Second
)

var longAgo = time.Unix(1, 0)

// lostError is a failure of the link to the database.
type lostError struct{ error }

// endError ends the session with the denial or database error that it holds. It does not unwrap,
// since those alone would fail only a statement.
type endError struct{ error }

// clientError is a failure of the link to the client.
type clientError struct{ error }

// session is one client and its database session.
type session struct {
	protocol *protocol
	door     wire.Gate
	gate     wire.Session
	login    *login
	// ctx ends with End.
	ctx  context.Context
	stop context.CancelFunc
	// id is the database's id for the session.
	id atomic.Uint32

	// work is held while a command is handled, and guards the fields from here to mu.
	work                   sync.Mutex
	closed                 bool
	buffers                *buffers
	fromClient, fromServer reader
	toClient, toServer     writer
	// torn says that the client has only part of a packet.
	torn  bool
	guard *guard.MySQL
	// env is what the server has; sqlMode is its Mode as the server spells it.
	env     classify.Env
	sqlMode string
	// multi says that the client may send several statements in one text.
	multi    bool
	left     diagnostics
	prepared map[uint32]*prepared
	named    map[string]*named
	memory   budget
	// read and scratch are kept between requests, so that a read allocates nothing.
	read    wire.Read
	scratch scratch

	// mu guards the rest, which Peer's methods use.
	mu       sync.Mutex
	upstream net.Conn
	flight   flight
	ended    *wire.Denial
}

func newSession(ctx context.Context, p *protocol, gate wire.Gate, l *login) *session {
	s := &session{
		protocol: p, door: gate, login: l, multi: l.can(mysql.CLIENT_MULTI_STATEMENTS),
		fromClient: reader{conn: l.conn, buf: make([]byte, clientBufferSize)},
		toClient:   writer{conn: l.conn, seq: l.seq},
	}
	if s.multi {
		l.capabilities |= mysql.CLIENT_MULTI_RESULTS
	}
	s.ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.env.Prepared = s.namedBody
	return s
}

// next waits for a command and handles it.
func (s *session) next() error {
	size, seq, err := s.fromClient.header()
	s.work.Lock()
	defer s.work.Unlock()
	if err != nil {
		// As a server does, the proxy numbers an error that nothing asked for from 0.
		s.toClient.seq = 0
		return &clientError{err}
	}
	s.toClient.seq = seq + 1
	s.borrow()
	defer s.giveBack()
	s.takeOff()
	s.gate.Mark(wire.Running)

	payload, claimed, err := s.receive(size)
	if err == nil {
		err = s.dispatch(payload)
	}
	s.memory.give(claimed)
	if failure, ok := guard.MySQLFailure(err); ok {
		s.fail(failure)
	} else if err != nil {
		return err
	}
	if s.gate.Revoked() != nil {
		if err := s.guard.Revoke(); err != nil {
			return err
		}
	}
	return s.answer()
}

// receive reads a command whose first packet has the given size. A small one is borrowed from the
// client's buffer. One that is refused is read to its end, so that the session lives on.
func (s *session) receive(size int) (payload []byte, claimed int, err error) {
	if size <= clientBufferSize {
		if err := s.fromClient.fill(size); err != nil {
			return nil, 0, &clientError{err}
		}
		return s.fromClient.take(size), 0, nil
	}
	var refusal *wire.Denial
	for {
		if refusal == nil && len(payload)+size > wire.MaxRequestBytes {
			refusal = wire.ErrTooLarge
		}
		if refusal == nil {
			refusal = s.memory.take(s.gate, size)
		}
		if refusal == nil {
			claimed += size
			payload = slices.Grow(payload, size)[:len(payload)+size]
			_, err = io.ReadFull(&s.fromClient, payload[len(payload)-size:])
		} else if payload, err = s.skip(payload, size); err == nil {
			s.memory.give(claimed)
			claimed = 0
		}
		if err != nil || size < maxPayload {
			break
		}
		var seq byte
		if size, seq, err = s.fromClient.header(); err != nil {
			break
		}
		s.toClient.seq = seq + 1
	}
	switch {
	case err != nil:
		return nil, claimed, &clientError{err}
	case refusal == nil:
		return payload, claimed, nil
	case payload[0] == mysql.COM_STMT_SEND_LONG_DATA:
		// That command has no reply, so the denial has no place.
		return nil, 0, &endError{refusal}
	}
	s.gate.Refuse(s.describeOnly(payload[1:]), refusal)
	return nil, 0, refusal
}

// skip discards a packet of a refused command, and keeps the command's start for the log.
func (s *session) skip(payload []byte, size int) ([]byte, error) {
	const kept = 200
	start := make([]byte, kept)
	if len(payload) > 0 {
		copy(start, payload)
	} else if _, err := io.ReadFull(&s.fromClient, start); err != nil {
		return nil, err
	} else {
		size -= kept
	}
	_, err := io.CopyN(io.Discard, &s.fromClient, int64(size))
	return start, err
}

// fail gives the client an error that the server did not send in this place.
func (s *session) fail(failure *mysql.MyError) {
	s.left.failed(failure)
	encoded := *failure
	encoded.Message = fromUTF8(failure.Message, s.env.Charset)
	s.toClient.packet(errorPayload(&encoded))
}

// answer ends a command.
func (s *session) answer() error {
	if err := s.toClient.flush(); err != nil {
		return &clientError{err}
	}
	if s.fromServer.buffered() > 0 {
		return &lostError{errors.New("the database sent a packet that nothing asked for")}
	}
	if s.guard.InTransaction() {
		s.gate.Mark(wire.IdleInTransaction)
	} else {
		s.gate.Mark(wire.Idle)
	}
	return nil
}

func (s *session) borrow() {
	s.buffers, _ = bufferPool.Get().(*buffers)
	s.fromServer.buf = s.buffers.fromServer[:]
	s.toClient.buf, s.toServer.buf = s.buffers.toClient[:0], s.buffers.toServer[:0]
}

// giveBack drops what the client has not been sent, which is nothing unless the session is ending.
func (s *session) giveBack() {
	if len(s.toClient.buf) >= headerSize && !s.torn {
		s.toClient.seq = s.toClient.buf[3]
	}
	s.fromServer.buf, s.fromServer.start, s.fromServer.end = nil, 0, 0
	s.toClient.buf, s.toServer.buf = nil, nil
	bufferPool.Put(s.buffers)
	s.buffers = nil
}

// close ends the session after err: it stops what the database is running, and tells the client why.
func (s *session) close(err error) {
	s.work.Lock()
	defer s.work.Unlock()
	s.closed = true
	s.stop()
	s.mu.Lock()
	running, cause := s.flight.running, s.ended
	s.mu.Unlock()

	if s.upstream != nil {
		if running {
			s.kill("KILL CONNECTION", func() bool { return true })
		} else {
			_ = s.upstream.SetWriteDeadline(time.Now().Add(farewellTime))
			_ = s.toServer.command(mysql.COM_QUIT, nil)
		}
		_ = s.upstream.Close()
		s.protocol.aliases.Delete(uint64(s.login.alias))
	}
	if cause == nil {
		err = s.explain(err)
	} else {
		err = cause
	}
	if s.gate != nil {
		s.guard.Lost()
		s.memory.give(s.memory.used)
		s.gate.Close()
	}
	if !s.torn {
		d := dialogue{conn: s.login.conn, seq: s.toClient.seq}
		d.refuse(err)
	}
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
	if _, refused := guard.MySQLFailure(err); err == nil || gone || refused {
		return err
	}
	s.door.Log().Error("session ended", "agent", s.login.agent, "error", err)
	return wire.Deny(wire.Terminated, "the session was ended: %v", err)
}
