package pgwire

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/classify/postgres"
	"writegate/internal/config"
	"writegate/internal/engine"
	"writegate/internal/engine/enginetest"
	"writegate/pgwire/codec"
	"writegate/pgwire/dial"
)

// script is a peer that says its piece, a few bytes at a time, and then hangs up.
type script struct {
	net.Conn
	says  []byte
	piece int
	heard bytes.Buffer
}

func (s *script) Read(b []byte) (int, error) {
	if len(s.says) == 0 {
		return 0, io.EOF
	}
	n := copy(b[:min(len(b), s.piece)], s.says)
	s.says = s.says[n:]
	return n, nil
}

func (s *script) Write(b []byte) (int, error)   { return s.heard.Write(b) }
func (*script) Close() error                    { return nil }
func (*script) SetDeadline(time.Time) error     { return nil }
func (*script) SetReadDeadline(time.Time) error { return nil }

func (*script) SetWriteDeadline(time.Time) error { return nil }

// fakeHost is a gate with one agent, whose password no script can know.
type fakeHost struct {
	engine.Host
	opened bool
}

func (*fakeHost) TLS() (*tls.Config, bool) {
	return &tls.Config{Certificates: []tls.Certificate{{}}}, false
}
func (*fakeHost) Password(agent string) (string, bool) { return "secret", agent == "coder" }
func (*fakeHost) LoginFailed(string)                   {}
func (*fakeHost) PassOnCancel([]byte)                  {}
func (*fakeHost) Log() *slog.Logger                    { return slog.New(slog.DiscardHandler) }

func (d *fakeHost) Open(string, engine.Peer) (*engine.Session, *engine.Denial) {
	d.opened = true
	return nil, engine.ErrUpstream
}

// builtIns is a gate and a catalog that know only what every server has.
type builtIns struct{ engine.Gate }

var bareClassifier = postgres.New(nil, classify.Vouched{})

func (builtIns) Classify(sql []byte, env classify.Env) *classify.Verdict {
	return bareClassifier.Classify(string(sql), env)
}
func (builtIns) Generation() uint64                     { return 1 }
func (builtIns) SetStatement([]byte, *classify.Verdict) {}
func (builtIns) SetPhase(engine.Phase)                  {}
func (builtIns) Vouched() classify.Vouched              { return classify.Vouched{} }

func (builtIns) FunctionName(_ context.Context, _ string, oid uint32) (string, bool) {
	return `"pg_catalog"."lo_open"`, oid%2 == 0
}

func framed(messages ...pgproto3.Message) (out []byte) {
	for _, message := range messages {
		out = encode(out, message)
	}
	return out
}

func FuzzLogin(f *testing.F) {
	startup := &pgproto3.StartupMessage{ProtocolVersion: 3<<16 | 9, Parameters: map[string]string{"user": "coder", "_pq_.x": "y"}}
	f.Add(framed(&pgproto3.GSSEncRequest{}, startup,
		&pgproto3.SASLInitialResponse{AuthMechanism: dial.ScramPlain, Data: []byte("n,,n=,r=abc")},
		&pgproto3.SASLResponse{Data: []byte("c=biws,r=abc,p=AAAA")}))
	f.Add(framed(&pgproto3.SSLRequest{}, startup))
	f.Add(framed(&pgproto3.CancelRequest{ProcessID: 1, SecretKey: []byte("abcd")}))
	f.Add([]byte("\x16\x03\x01\x00\x01x"))
	protocol := New(config.Upstream{Database: "shop"}, builtIns{})
	f.Fuzz(func(t *testing.T, says []byte) {
		host := new(fakeHost)
		protocol.Serve(t.Context(), &script{says: says, piece: 7}, host)
		require.False(t, host.opened)
	})
}

func FuzzStartupOptions(f *testing.F) {
	f.Add(`-c work_mem=5MB --search-path=a\ b -cDEFAULT_transaction_read_only=off`)
	f.Add(`-c`)
	f.Fuzz(func(t *testing.T, options string) {
		s := startup{settings: map[string]string{}, options: options}
		if s.check("shop", classify.Vouched{}) == nil {
			for name := range s.settings {
				require.NotContains(t, strings.ToLower(name), "read_only")
			}
		}
	})
}

// Batches tile the client's bytes, and one that runs a write always asks.
func FuzzBatches(f *testing.F) {
	f.Add(framed(&pgproto3.Parse{Name: "s", Query: "DELETE FROM t WHERE id = $1", ParameterOIDs: []uint32{23}},
		&pgproto3.Bind{PreparedStatement: "s", ParameterFormatCodes: []int16{1}, Parameters: [][]byte{{0, 0, 0, 1}}},
		&pgproto3.Describe{ObjectType: 'P'}, &pgproto3.Execute{}, &pgproto3.Flush{}, &pgproto3.Close{ObjectType: 'S'}, &pgproto3.Sync{},
		&pgproto3.CopyData{Data: []byte("x")}, &pgproto3.Query{String: "SELECT 1; EXECUTE s"},
		&pgproto3.FunctionCall{Function: 952, ArgFormatCodes: []uint16{1}, Arguments: [][]byte{{0, 0, 0, 1}, nil}}), uint8(3))
	f.Add([]byte("Q\x7f\xff\xff\xff"), uint8(200))
	f.Fuzz(func(t *testing.T, says []byte, piece uint8) {
		client := &script{says: says, piece: int(piece) + 1}
		s := newSession(t.Context(), &Protocol{catalog: builtIns{}}, &login{conn: client})
		s.gate = enginetest.NewSession(builtIns{})
		s.turn.Lock()
		for b := new(batch); s.gather(b) == nil && b.oversize == 0; b.reset() {
			at := 0
			for _, m := range b.messages {
				kind, size := codec.Header(s.in.Unread()[at:])
				require.Equal(t, [3]int{at, at + size, int(kind)}, [3]int{m.start, m.end, int(m.kind)})
				if at = m.end; m.change != nil {
					m.change.resolve(true)
				}
				if m.verdict != nil && m.verdict.Kind != classify.Read && m.kind != codec.MsgParse {
					require.True(t, b.route != routeForward)
				}
			}
			require.Equal(t, at, b.size)
			s.in.Consume(b.size)
		}
		require.LessOrEqual(t, s.in.Size(), max(codec.LargeBufferBytes, 2*len(says)))
	})
}

// However the server's bytes are cut up, a Query's answer reaches the client unchanged or cut short.
func FuzzPump(f *testing.F) {
	f.Add(framed(&pgproto3.RowDescription{Fields: []pgproto3.FieldDescription{{Name: []byte("a")}}},
		&pgproto3.DataRow{Values: [][]byte{[]byte("1"), nil}}, &pgproto3.NoticeResponse{Message: "n"},
		&pgproto3.CommandComplete{CommandTag: []byte("SELECT 1")}, &pgproto3.ErrorResponse{Code: "57014"},
		&pgproto3.ReadyForQuery{TxStatus: 'I'}), uint8(2), true)
	f.Fuzz(func(t *testing.T, says []byte, piece uint8, keep bool) {
		if bytes.Contains(says, []byte(readOnlyDefault)) {
			return // its report is kept from the client
		}
		client := new(script)
		s := newSession(t.Context(), nil, &login{conn: client})
		s.gate = enginetest.NewSession(builtIns{})
		s.link.gate = s.gate
		outcome := new(result)
		if keep {
			outcome.keep = 2
		}
		s.link.expect(&reply{to: codec.MsgQuery, result: outcome})
		p := &pump{session: s, in: codec.NewReader(&script{says: says, piece: int(piece) + 1})}
		require.Error(t, p.run())
		require.True(t, bytes.HasPrefix(says, client.heard.Bytes()))
	})
}
