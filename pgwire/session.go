package pgwire

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/pgwire/codec"
	"writegate/pgwire/guard"
)

// maxOwedReplies is how far a pipeline may run ahead of the server before it is made to wait.
const maxOwedReplies = 1 << 14

var errClientLeft = errors.New("the client left")

// session is a client that has logged in, and its database session.
type session struct {
	protocol *Protocol
	host     engine.Host
	gate     *engine.Session
	// server identifies the server that the session is on.
	server string
	// ctx ends with the session. A cause that is a denial is passed to the client.
	ctx  context.Context
	stop context.CancelCauseFunc
	// gone is closed once the session has ended and its backend has had its time to exit.
	gone chan struct{}

	out      output
	link     link
	upstream *pgconn.HijackedConn
	pid      atomic.Uint32
	// restore is not nil behind a pooler. checked says that the server took checkSetting.
	restore []string
	checked bool
	// atCommit is not nil from the declaration of checkCursor until its COMMIT is sent.
	atCommit engine.Deferred
	// cancelling is held while a cancel is on its way, and while nothing may be cancelled.
	cancelling sync.Mutex

	serverEncoding string
	standby        atomic.Bool
	captureRows    int
	charset        atomic.Pointer[codec.Charset]
	// converted says that the client's encoding has at some time differed from the server's.
	converted  atomic.Bool
	defaultOff atomic.Bool

	// turn guards the rest. The session's goroutine holds it except while it waits for the client.
	turn       sync.Mutex
	in         codec.Reader
	guard      *guard.Guard
	grant      *grant
	env        classify.Env
	statements names[statement]
	portals    names[portal]
	// epoch counts Syncs. tick counts what could put something else behind a portal or an EXECUTE.
	epoch, tick uint64
	// preparedBytes is at least the size of the prepared statements' text.
	preparedBytes int
	// lookedUp says that the classifier has asked for a prepared statement.
	lookedUp bool
	encoding encodingState
}

func newSession(ctx context.Context, p *Protocol, l *login) *session {
	s := &session{protocol: p, host: l.host, in: codec.NewReader(l.conn), gone: make(chan struct{})}
	s.ctx, s.stop = context.WithCancelCause(ctx)
	s.out.conn = l.conn
	s.link.changed.L = &s.link.mu
	s.env.Prepared = s.preparedText
	return s
}

// relay runs the session until one side ends it.
func (s *session) relay() {
	var running sync.WaitGroup
	running.Add(1)
	context.AfterFunc(s.ctx, func() {
		defer running.Done()
		s.recovering(s.hangUp)
	})
	running.Go(func() {
		s.runPump()
		s.recovering(s.awaitExit)
	})

	s.turn.Lock()
	defer s.turn.Unlock()
	s.recovering(func() { s.stop(s.serveClient()) })
	running.Wait()
}

func (s *session) serveClient() error {
	var b batch
	for s.ctx.Err() == nil {
		err := s.gather(&b)
		if err == nil {
			err = s.dispatch(&b)
		}
		s.gate.Memory.Give(b.reserved)
		b.reset()
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *session) runPump() {
	p := &pump{session: s, in: codec.NewReader(s.link.conn)}
	var err error
	s.recovering(func() { err = p.run() })
	_ = s.out.conn.SetWriteDeadline(time.Now().Add(engine.FarewellTime))
	p.lock()
	defer p.unlock()
	if s.out.err == nil && s.ctx.Err() == nil {
		s.host.UpstreamFailed(fmt.Errorf("a database session ended: %w", err))
	}
	s.stop(err)
	s.link.update(func() { s.link.closed = true })
	p.abandon()

	var farewell []byte
	if denial, ok := errors.AsType[*engine.Denial](context.Cause(s.ctx)); ok && p.left == 0 {
		farewell = appendDenial(nil, "FATAL", denial, s.charset.Load())
	}
	s.out.holding, s.out.pace = false, paceImmediate
	_ = s.out.flush(farewell)
	_ = s.out.conn.Close()
}

// recovering runs work so that a panic ends this session alone.
func (s *session) recovering(work func()) {
	defer engine.RecoverPanic(s.host.Log, func(cause *engine.Denial) { s.stop(cause) })
	work()
}

func (s *session) close() {
	s.stop(errClientLeft)
	if s.upstream != nil {
		_ = s.upstream.Conn.Close()
	}
	close(s.gone)
	s.turn.Lock()
	defer s.turn.Unlock()
	if s.guard != nil {
		s.finishGrant()
		s.guard.Close()
	}
	if s.gate != nil {
		s.gate.Close()
	}
}

// dispatch sends a batch on its way: as it came if nothing in it needs the gate or the guard.
func (s *session) dispatch(b *batch) error {
	raw := s.in.Unread()[:b.size]
	s.in.Consume(b.size)
	if b.fetches && s.grant != nil {
		s.grant.fetched = true
	}
	if !s.passes(b) {
		if err := s.step(b, raw); err != nil {
			return err
		}
		return s.unlocked(func() error { return s.in.Discard(b.oversize) })
	}
	now := time.Now()
	s.link.mu.Lock()
	for i := range b.messages {
		if m := &b.messages[i]; m.kind != codec.MsgFlush {
			r := m.reply(now)
			s.link.expectLocked(&r)
			s.touch(m)
		}
	}
	crowded := s.link.owed > maxOwedReplies
	s.link.mu.Unlock()
	s.forward(b, raw)
	if crowded {
		s.link.drain()
	}
	return nil
}

var flushBytes = codec.AppendMessage(nil, codec.MsgFlush)

// forward writes a batch with a Flush between its statements. The server would otherwise keep their answers
// until the end, and they could not be timed apart.
func (s *session) forward(b *batch, raw []byte) {
	from := 0
	for i := 1; b.binds > 1 && i < len(b.messages); i++ {
		if m := &b.messages[i]; b.messages[i-1].kind == codec.MsgExecute && m.kind != codec.MsgSync && m.kind != codec.MsgFlush {
			s.link.write(raw[from:m.start])
			s.link.write(flushBytes)
			from = m.start
		}
	}
	s.link.write(raw[from:])
}

func (s *session) passes(b *batch) bool {
	if b.route != routeForward || !s.guard.Quiet() || s.defaultOff.Load() {
		return false
	}
	for i := range b.messages {
		m := &b.messages[i]
		if m.kind == codec.MsgParse || m.verdict == nil {
			continue
		}
		for j := range m.verdict.Statements {
			statement := &m.verdict.Statements[j]
			// Without a ReadyForQuery to come, only stepping tells where the transaction stands.
			if !b.ended() && statement.Control != classify.NoControl || m.kind != codec.MsgBind && !s.guard.Passes(statement) {
				return false
			}
		}
	}
	// A write may yet follow in the transaction that an unfinished batch begins.
	return b.ended() || b.binds == 0 || s.guard.Open() || !s.gate.Tx.MayWrite()
}

// touch tells the guard how far a message takes the implicit transaction.
func (s *session) touch(m *message) {
	switch {
	case codec.EndsRequest(m.kind):
		s.guard.Synced()
	case m.kind == codec.MsgBind, m.kind == codec.MsgExecute:
		s.guard.Touch(first(m.verdict), guard.Bound)
	case m.statement != nil:
		s.guard.Touch(first(m.statement.verdict), guard.Parsed)
	}
}

// plainRead stands for what has no verdict: an empty query, or a cursor that SQL declared.
var plainRead classify.Statement

// first is the statement of a prepared text. The server refuses to prepare several.
func first(verdict *classify.Verdict) *classify.Statement {
	if verdict == nil || len(verdict.Statements) == 0 {
		return &plainRead
	}
	return &verdict.Statements[0]
}
