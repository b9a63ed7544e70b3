package pgwire

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"writegate/internal/config"
	"writegate/internal/engine"
	"writegate/internal/engine/enginetest"
	"writegate/pgwire/guard"
)

// scriptedServer answers as PostgreSQL would if every statement but guard.Failure succeeded, and
// notes what it is asked to do.
type scriptedServer struct {
	backend             *pgproto3.Backend
	status              byte
	skipping            bool
	statements, portals map[string]string

	mu          sync.Mutex
	parsed, ran []string
}

func (s *scriptedServer) serve(conn net.Conn) {
	defer conn.Close()
	s.backend = pgproto3.NewBackend(conn, conn)
	if _, err := s.backend.ReceiveStartupMessage(); err != nil {
		return
	}
	s.backend.Send(&pgproto3.AuthenticationOk{})
	for name, value := range map[string]string{
		readOnlyDefault: "on", "standard_conforming_strings": "on", "client_encoding": "UTF8", "server_encoding": "UTF8",
	} {
		s.backend.Send(&pgproto3.ParameterStatus{Name: name, Value: value})
	}
	s.ready()
	for s.backend.Flush() == nil {
		message, err := s.backend.Receive()
		if _, leaves := message.(*pgproto3.Terminate); err != nil || leaves {
			return
		}
		s.mu.Lock()
		s.answer(message)
		s.mu.Unlock()
	}
}

func (s *scriptedServer) answer(message pgproto3.FrontendMessage) {
	if _, syncs := message.(*pgproto3.Sync); s.skipping && !syncs {
		return
	}
	switch m := message.(type) {
	case *pgproto3.Query:
		s.run(m.String)
		s.ready()
	case *pgproto3.Parse:
		s.parsed = append(s.parsed, m.Query)
		if m.Query == guard.Failure {
			s.fail("42601")
			return
		}
		s.statements[m.Name] = m.Query
		s.backend.Send(&pgproto3.ParseComplete{})
	case *pgproto3.Bind:
		s.portals[m.DestinationPortal] = s.statements[m.PreparedStatement]
		s.backend.Send(&pgproto3.BindComplete{})
	case *pgproto3.Describe:
		if m.ObjectType == 'S' {
			s.backend.Send(&pgproto3.ParameterDescription{})
		}
		s.backend.Send(&pgproto3.NoData{})
	case *pgproto3.Execute:
		s.run(s.portals[m.Portal])
	case *pgproto3.Close:
		s.backend.Send(&pgproto3.CloseComplete{})
	case *pgproto3.Sync:
		s.ready()
	}
}

func (s *scriptedServer) run(sql string) {
	s.ran = append(s.ran, sql)
	verb, _, _ := strings.Cut(sql, " ")
	switch {
	case verb == "COMMIT" && s.status == 'E', verb == "ROLLBACK":
		verb, s.status = "ROLLBACK", 'I'
	case s.status == 'E':
		s.fail("25P02")
		return
	case verb == "COMMIT":
		s.status = 'I'
	case verb == "BEGIN":
		s.status = 'T'
	case strings.Contains(sql, "pg_postmaster_start_time"):
		s.backend.Send(&pgproto3.RowDescription{Fields: []pgproto3.FieldDescription{{}, {}, {}, {}}})
		s.backend.Send(&pgproto3.DataRow{Values: [][]byte{[]byte("scripted"), []byte("0"), []byte("f"), []byte("150000")}})
	}
	s.backend.Send(&pgproto3.CommandComplete{CommandTag: []byte(verb)})
}

func (s *scriptedServer) fail(code string) {
	s.backend.Send(&pgproto3.ErrorResponse{Severity: "ERROR", Code: code})
	s.skipping = true
	if s.status == 'T' {
		s.status = 'E'
	}
}

func (s *scriptedServer) ready() {
	s.skipping = false
	s.backend.Send(&pgproto3.ReadyForQuery{TxStatus: s.status})
}

// take gives the texts that were parsed and those that were run since the last call.
func (s *scriptedServer) take() (parsed, ran []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	parsed, ran, s.parsed, s.ran = s.parsed, s.ran, nil, nil
	return parsed, ran
}

// scriptedGate is a host and a gate that permit every write while the lock is lifted, and none otherwise.
type scriptedGate struct {
	fakeHost
	builtIns
	tx      *enginetest.Tx
	session *session
}

func (*scriptedGate) TLS() (*tls.Config, bool)   { return nil, false }
func (*scriptedGate) PassOnCancel([]byte)        {}
func (*scriptedGate) ProxyNumber() uint64        { return 0 }
func (*scriptedGate) UpstreamFailed(error)       {}
func (*scriptedGate) Connected(string, net.Conn) {}
func (*scriptedGate) Refresh()                   {}
func (*scriptedGate) Record(*engine.Read)        {}
func (*scriptedGate) Close()                     {}

func (g *scriptedGate) Open(_ string, peer engine.Peer) (*engine.Session, *engine.Denial) {
	g.session = peer.(*session)
	opened := enginetest.NewSession(g)
	opened.Tx, opened.Upstream = g.tx, g.session.protocol.upstream
	return opened, nil
}

func (g *scriptedGate) Decide(_ context.Context, request *engine.Request) engine.Answer {
	switch {
	case !g.tx.Lifted:
		return engine.Answer{Denial: engine.Deny(engine.Locked, "locked")}
	case request.Preparing:
		return engine.Answer{Action: engine.Pass}
	}
	return engine.Answer{Action: engine.Run, Permit: deletePermit{g.tx, request}}
}

// deletePermit covers a request's DELETE statements.
type deletePermit struct {
	tx      *enginetest.Tx
	request *engine.Request
}

func (p deletePermit) Covers(part, statement int) bool {
	return p.request.Parts[part].Verdict.Statements[statement].Verb == "DELETE"
}

func (p deletePermit) Check(int, int, bool) *engine.Denial {
	p.tx.Write()
	return nil
}

func (deletePermit) Learnt(int, int, engine.TxOutcome)                        {}
func (deletePermit) Bounded() bool                                            { return false }
func (deletePermit) Before(int, int, engine.Lent) *engine.Denial              { return nil }
func (deletePermit) Wrote(int, int, engine.Reply, engine.Lent) *engine.Denial { return nil }
func (deletePermit) Finish(engine.Result)                                     {}

// scene is one session between a scripted client and a scripted server.
type scene struct {
	t      *testing.T
	client *pgproto3.Frontend
	gate   *scriptedGate
	server *scriptedServer
}

// acceptOne serves the first connection to a new loopback port.
func acceptOne(t *testing.T, serve func(net.Conn)) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var served sync.WaitGroup
	served.Go(func() {
		if conn, err := listener.Accept(); err == nil {
			_ = listener.Close()
			serve(conn)
			_ = conn.Close()
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		served.Wait()
	})
	return listener.Addr().String()
}

func newScene(t *testing.T, tx *enginetest.Tx) *scene {
	server := &scriptedServer{status: 'I', statements: map[string]string{}, portals: map[string]string{}}
	upstream, err := config.ParseUpstream("postgres://gate@" + acceptOne(t, server.serve) + "/shop?sslmode=disable")
	require.NoError(t, err)
	gate := &scriptedGate{tx: tx}
	proxy := acceptOne(t, func(conn net.Conn) { New(upstream, builtIns{}).Serve(t.Context(), conn, gate) })

	conn, err := pgconn.Connect(t.Context(), "postgres://coder:secret@"+proxy+"/shop?sslmode=disable")
	require.NoError(t, err)
	client, err := conn.Hijack()
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Conn.Close() })
	require.NoError(t, client.Conn.SetDeadline(time.Now().Add(time.Minute)))
	server.take()
	return &scene{t: t, client: client.Frontend, gate: gate, server: server}
}

// send gives the tags and error codes that answer the messages, and last the transaction's status.
func (s *scene) send(messages ...pgproto3.FrontendMessage) (heard []string) {
	for _, message := range messages {
		s.client.Send(message)
	}
	require.NoError(s.t, s.client.Flush())
	for {
		message, err := s.client.Receive()
		require.NoError(s.t, err)
		switch m := message.(type) {
		case *pgproto3.CommandComplete:
			heard = append(heard, string(m.CommandTag))
		case *pgproto3.ErrorResponse:
			heard = append(heard, m.Code)
		case *pgproto3.ReadyForQuery:
			return append(heard, string(m.TxStatus))
		default:
			heard = append(heard, strings.TrimPrefix(fmt.Sprintf("%T", m), "*pgproto3."))
		}
	}
}

func (s *scene) query(sql string) []string { return s.send(&pgproto3.Query{String: sql}) }

// pipeline runs each text by the extended protocol, under one Sync.
func (s *scene) pipeline(texts ...string) []string {
	var messages []pgproto3.FrontendMessage
	for _, sql := range texts {
		messages = append(messages, &pgproto3.Parse{Query: sql}, &pgproto3.Bind{}, &pgproto3.Execute{})
	}
	return s.send(append(messages, &pgproto3.Sync{})...)
}

// requireRan checks what the server has run since the last check.
func (s *scene) requireRan(want ...string) {
	s.t.Helper()
	_, ran := s.server.take()
	require.Equal(s.t, want, ran)
}

// lock does what the gate does at a lock, between two of the client's requests.
func (s *scene) lock() {
	session := s.gate.session
	session.turn.Lock()
	s.gate.tx.Lifted = false
	s.gate.tx.Revoke()
	session.turn.Unlock()
	session.RollBack()
}

func (*scriptedGate) SetBackend(uint64) {}
