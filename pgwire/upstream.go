package pgwire

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"writegate/internal/engine"
	"writegate/internal/socket"
	"writegate/pgwire/codec"
	"writegate/pgwire/dial"
	"writegate/pgwire/guard"
)

// dial opens the database session, which is read-only by default.
func (s *session) dial(l *login) error {
	ctx, cancel := context.WithTimeout(s.ctx, engine.MaxLoginTime)
	defer cancel()
	opened, err := s.connect(ctx, dial.Options{
		Settings: l.startup.settings, Wrap: func(conn net.Conn) net.Conn { return socket.Wrap(conn) },
		Optional: map[string]string{checkSetting: strconv.FormatInt(checkInterval.Milliseconds(), 10)},
	})
	if err != nil {
		return s.dialFailed(err)
	}
	if err := opened.SyncConn(ctx); err != nil {
		opened.Leave(ctx)
		return s.dialFailed(err)
	}
	upstream, err := opened.Hijack()
	if err != nil {
		return s.dialFailed(err)
	}
	upstream.Frontend = nil // its buffers would outweigh the session's own
	s.upstream, s.link.conn = upstream, upstream.Conn
	s.pid.Store(opened.Backend)
	s.standby.Store(opened.Standby)
	s.server, s.restore, s.checked = opened.Server, opened.Restore, opened.HasOptional
	s.gate.SetBackend(uint64(opened.Backend))
	s.gate.Connected(opened.Server, nil)

	reported := upstream.ParameterStatuses
	s.serverEncoding = reported["server_encoding"]
	for _, name := range []string{"standard_conforming_strings", "client_encoding"} {
		if err := s.follow(name, reported[name]); err != nil {
			return engine.Deny(engine.Unsupported, "%v", err)
		}
	}
	s.link.gate, s.captureRows = s.gate, s.gate.CaptureRows()
	return nil
}

// setGuard starts the second guard, on a database session that dial has left read-only.
func (s *session) setGuard(l *login) {
	s.guard = guard.New(ownStatements{s}, guardTx{s.gate.Tx, s}, l.startup.readOnly)
	s.guard.RestoreAfterReset(s.restore)
}

// dialFailed passes on the server's complaint about the client's own settings or about its load.
// Anything else concerns the proxy's account, and is for operators.
func (s *session) dialFailed(err error) error {
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	server, ok := errors.AsType[*pgconn.PgError](err)
	ok = ok && len(server.Code) == 5
	if ok && slices.Contains([]string{"22", "42", "55", "0A"}, server.Code[:2]) {
		return engine.Deny(engine.Code{SQLState: server.Code}, "the database refused the login: %s", server.Message)
	}
	s.host.UpstreamFailed(err)
	if errors.Is(err, dial.ErrTransactionPooler) {
		return engine.Deny(engine.UpstreamDown, "%v; an operator must change the proxy's config", dial.ErrTransactionPooler)
	}
	if ok && server.Code == engine.TooManySessions.SQLState {
		return engine.Deny(engine.TooManySessions, "the database has no room for another session; close one, or try again")
	}
	return engine.ErrUpstream
}

// welcome finishes the client's login, and gives the key by which the session can be cancelled.
// The process id is the server's, since clients compare it with pg_backend_pid().
func (s *session) welcome(l *login) string {
	reported := s.upstream.ParameterStatuses
	if _, ok := reported[readOnlyDefault]; ok {
		reported[readOnlyDefault] = s.reportedDefault()
	}
	out := l.greeting
	for _, name := range slices.Sorted(maps.Keys(reported)) {
		out = encode(out, &pgproto3.ParameterStatus{Name: name, Value: reported[name]})
	}
	secret := make([]byte, 4)
	if l.version >= pgproto3.ProtocolVersion32 {
		secret = make([]byte, 32)
	}
	_, _ = rand.Read(secret)
	key := string(append(binary.BigEndian.AppendUint32(nil, s.pid.Load()), secret...))
	s.protocol.cancellable.Store(key, s)
	out = encode(out, &pgproto3.BackendKeyData{ProcessID: s.pid.Load(), SecretKey: secret})
	s.out.send(appendReady(out, guard.Idle))
	return key
}

func appendReady(dst []byte, status guard.Status) []byte {
	return codec.AppendMessage(dst, codec.MsgReady, []byte{byte(status)})
}

// guardTx is the transaction as the guard sees it.
type guardTx struct {
	engine.Tx
	of *session
}

// MayWrite keeps transactions read-only on a standby, where asking for more is an error.
func (t guardTx) MayWrite() bool { return !t.of.standby.Load() && t.Tx.MayWrite() }

// Observe notes a commit before the gate hears of it, since from then on a lock may end the session.
func (t guardTx) Observe(event engine.TxEvent) {
	if event == engine.Ended(engine.Committed) {
		t.of.link.update(func() { t.of.link.committed = true })
	}
	t.Tx.Observe(event)
}

// MayCommit lets a session that is being ended commit nothing more.
func (t guardTx) MayCommit() *engine.Denial {
	if t.of.ctx.Err() != nil {
		return engine.Deny(engine.Terminated, "the session is ending, so its transaction was not committed; connect again")
	}
	return t.Tx.MayCommit()
}
