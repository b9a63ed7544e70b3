package pgwire

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"writegate/internal/config"
	"writegate/internal/engine"
	"writegate/internal/socket"
	"writegate/pgwire/codec"
	"writegate/pgwire/dial"
	"writegate/pgwire/guard"
)

// dial opens the database session, read-only from its start so that no reset can undo it.
func (s *session) dial(l *login) error {
	ctx, cancel := context.WithTimeout(s.ctx, engine.MaxLoginTime)
	defer cancel()
	upstream, server, err := s.protocol.connect(ctx, s.gate.Upstream, l.startup.settings)
	if err != nil {
		return s.dialFailed(err)
	}
	s.upstream, s.link.conn = upstream, upstream.Conn
	s.pid.Store(upstream.PID)
	s.server = server
	s.gate.Connected(server, nil)
	s.gate.SetBackend(uint64(upstream.PID))

	reported := upstream.ParameterStatuses
	s.serverEncoding, s.standby = reported["server_encoding"], reported["in_hot_standby"] == "on"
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
}

func (p *Protocol) connect(ctx context.Context, as config.Upstream, settings map[string]string) (upstream *pgconn.HijackedConn, server string, err error) {
	login, err := dial.Config(as)
	if err != nil {
		return nil, "", err
	}
	dialSocket := login.DialFunc
	login.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialSocket(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return socket.Wrap(conn), nil
	}
	maps.Copy(login.RuntimeParams, settings)
	login.RuntimeParams[readOnlyDefault] = "on"
	login.RuntimeParams["standard_conforming_strings"] = "on"
	if !p.unchecked.Load() {
		login.RuntimeParams[checkSetting] = strconv.FormatInt(checkInterval.Milliseconds(), 10)
	}
	conn, err := pgconn.ConnectConfig(ctx, login)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && strings.Contains(refusal.Message, checkSetting) {
		delete(login.RuntimeParams, checkSetting)
		conn, err = pgconn.ConnectConfig(ctx, login)
		if err == nil {
			p.unchecked.Store(true)
		}
	}
	if err != nil {
		return nil, "", err
	}
	server, err = dial.Identify(ctx, conn)
	err = errors.Join(err, checkReadOnly(ctx, conn), conn.SyncConn(ctx))
	if err != nil {
		_ = conn.Close(ctx)
		return nil, "", err
	}
	upstream, err = conn.Hijack()
	if err == nil {
		upstream.Frontend = nil // its buffers would outweigh the session's own
	}
	return upstream, server, err
}

// checkReadOnly catches a pooler that drops startup parameters. Servers before 14 must be asked.
func checkReadOnly(ctx context.Context, conn *pgconn.PgConn) error {
	value := conn.ParameterStatus(readOnlyDefault)
	if value == "" {
		results, err := conn.Exec(ctx, "SHOW "+readOnlyDefault).ReadAll()
		if err != nil {
			return err
		}
		value = string(results[0].Rows[0][0])
	}
	if value != "on" {
		return fmt.Errorf("the second guard could not be set: %s is %q", readOnlyDefault, value)
	}
	return nil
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
	key := string(append(binary.BigEndian.AppendUint32(nil, s.upstream.PID), secret...))
	s.protocol.cancellable.Store(key, s)
	out = encode(out, &pgproto3.BackendKeyData{ProcessID: s.upstream.PID, SecretKey: secret})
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
func (t guardTx) MayWrite() bool { return !t.of.standby && t.Tx.MayWrite() }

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
