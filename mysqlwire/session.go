package mysqlwire

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/mysqlwire/codec"
	"writegate/mysqlwire/guard"
)

// clientBufferSize is the one buffer that an idle session keeps.
const clientBufferSize = 8 << 10

// session is one client and its database session.
type session struct {
	protocol *protocol
	host     engine.Host
	gate     *engine.Session
	login    *login
	// ctx ends with End.
	ctx  context.Context
	stop context.CancelFunc
	// id is the database's id for the session.
	id atomic.Uint32
	// backend is set once the server has said who it is.
	backend atomic.Pointer[backend]
	// gone is closed once the database session has ended.
	gone chan struct{}

	// work is held while a command is handled, and guards the fields from here to mu.
	work                   sync.Mutex
	closed                 bool
	buffers                *buffers
	fromClient, fromServer codec.Reader
	toClient, toServer     codec.Writer
	// torn says that the client has been sent only part of a packet.
	torn bool
	// unanswered says that the database still owes a reply.
	unanswered bool
	guard      *guard.Guard
	// env is what the server has; sqlMode is its Mode as the server spells it.
	env     classify.Env
	sqlMode string
	// multi says that the client may send several statements in one text.
	multi    bool
	left     diagnostics
	prepared map[uint32]*prepared
	// newest is the id of the last statement prepared, or 0 if that failed.
	newest uint32
	named  map[string]*named
	// read and scratch are kept between requests, so that a read allocates nothing.
	read    engine.Read
	scratch scratch

	// mu guards the rest, which Peer's methods use.
	mu          sync.Mutex
	upstream    net.Conn
	cancelState cancelState
	ended       *engine.Denial
}

func newSession(ctx context.Context, p *protocol, host engine.Host, l *login) *session {
	s := &session{
		gone: make(chan struct{}), protocol: p, host: host, login: l, multi: l.Can(mysql.CLIENT_MULTI_STATEMENTS),
		fromClient: codec.Reader{Conn: l.conn, Buf: make([]byte, clientBufferSize)},
		toClient:   codec.Writer{Conn: l.conn, Seq: l.seq},
	}
	if s.multi {
		l.Capabilities |= mysql.CLIENT_MULTI_RESULTS
	}
	s.ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.env.Prepared = s.namedBody
	return s
}

// serve runs the session until it has to end, and says why.
func (s *session) serve(ctx context.Context) error {
	defer engine.RecoverPanic(s.host.Log, s.end)
	if err := s.open(ctx); err != nil {
		return err
	}
	for {
		if err := s.next(); err != nil {
			return err
		}
	}
}

// next waits for a command and handles it.
func (s *session) next() error {
	size, seq, err := s.fromClient.Header()
	s.work.Lock()
	defer s.work.Unlock()
	if err != nil {
		// As a server does, the proxy numbers an error that nothing asked for from 0.
		s.toClient.Seq = 0
		return &clientError{err}
	}
	s.toClient.Seq = seq + 1
	s.borrow()
	defer s.giveBack()
	s.beginCommand()
	s.gate.SetPhase(engine.Running)

	payload, claimed, err := s.receive(size)
	if err == nil {
		err = s.dispatch(payload)
	}
	s.gate.Memory.Give(claimed)
	if failure, ok := guard.Failure(err); ok {
		s.fail(failure)
	} else if err != nil {
		return err
	}
	if err := s.guard.Revoke(); err != nil {
		return err
	}
	return s.answer()
}

// fail gives the client an error that the server did not send in this place.
func (s *session) fail(failure *mysql.MyError) {
	s.left.failed(failure)
	encoded := *failure
	encoded.Message = codec.FromUTF8(failure.Message, s.env.Charset)
	s.toClient.Packet(codec.ErrorPayload(&encoded))
}

// flush sends the client what it is owed, which ends inside a packet or not.
func (s *session) flush(inside bool) error {
	if err := s.toClient.Flush(); err != nil {
		s.torn = true
		return &clientError{err}
	}
	s.torn = inside
	return nil
}

// answer ends a command.
func (s *session) answer() error {
	if err := s.flush(false); err != nil {
		return err
	}
	if s.fromServer.Buffered() > 0 {
		return &lostError{errors.New("the database sent a packet that nothing asked for")}
	}
	if s.guard.InTransaction() {
		s.gate.SetPhase(engine.IdleInTransaction)
	} else {
		s.gate.SetPhase(engine.Idle)
	}
	return nil
}

func (s *session) borrow() {
	s.buffers, _ = bufferPool.Get().(*buffers)
	s.fromServer.Buf = s.buffers.fromServer[:]
	s.toClient.Buf, s.toServer.Buf = s.buffers.toClient[:0], s.buffers.toServer[:0]
}

// giveBack drops what the client has not been sent, which is nothing unless the session is ending.
func (s *session) giveBack() {
	if len(s.toClient.Buf) >= codec.HeaderSize && !s.torn {
		s.toClient.Seq = s.toClient.Buf[3]
	}
	s.fromServer.Release()
	s.toClient.Buf, s.toServer.Buf = nil, nil
	bufferPool.Put(s.buffers)
	s.buffers = nil
}
