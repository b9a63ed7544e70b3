package mysqlwire

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/engine/enginetest"
	"writegate/mysqlwire/codec"
	"writegate/mysqlwire/guard"
)

// resultSet has one column and two rows, for a client without CLIENT_DEPRECATE_EOF.
var resultSet = frames("\x01", "\x03def\x00\x00\x00\x01a\x00\x0c\x3f\x00\x01\x00\x00\x00\x08\x00\x00\x00\x00\x00",
	"\xfe\x00\x00\x02\x00", "\x011", "\xfb", "\xfe\x00\x00\x02\x00")

func frames(payloads ...string) []byte {
	w := codec.Writer{Seq: 1}
	for _, payload := range payloads {
		w.Packet([]byte(payload))
	}
	return w.Buf
}

// readGate takes every text for a read, but for an INSERT, which it rejects.
type readGate struct {
	engine.Gate
	rows int64
}

var readVerdict = &classify.Verdict{Statements: []classify.Statement{{Verb: "SELECT"}}}

var editVerdict = &classify.Verdict{Kind: classify.Edit, Statements: []classify.Statement{{Kind: classify.Edit}}}

func (*readGate) Classify(sql []byte, _ classify.Env) *classify.Verdict {
	if bytes.HasPrefix(sql, []byte("INSERT")) {
		return editVerdict
	}
	return readVerdict
}

func (*readGate) Decide(context.Context, *engine.Request) engine.Answer {
	return engine.Answer{Denial: engine.Deny(engine.Rejected, "no")}
}

func (*readGate) Generation() uint64                     { return 0 }
func (*readGate) SetStatement([]byte, *classify.Verdict) {}
func (*readGate) SetBackend(uint64)                      {}
func (*readGate) SetPhase(engine.Phase)                  {}
func (g *readGate) Record(read *engine.Read)             { g.rows += read.Rows }

// scriptedServer answers each command with a fixed reply.
type scriptedServer struct {
	reply         bytes.Reader
	reads, writes int
}

var (
	okReply      = frames(string(codec.OKPayload(mysql.SERVER_STATUS_AUTOCOMMIT)))
	prepareReply = frames("\x00\x01\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00", "\x03def", "\xfe\x00\x00\x02\x00")
)

func (s *scriptedServer) Write(p []byte) (int, error) {
	s.writes++
	switch command := p[min(codec.HeaderSize, len(p)):]; {
	case bytes.HasPrefix(command, []byte("\x03SELECT")), bytes.HasPrefix(command, []byte{mysql.COM_STMT_EXECUTE}):
		s.reply.Reset(resultSet)
	case bytes.HasPrefix(command, []byte{mysql.COM_STMT_PREPARE}):
		s.reply.Reset(prepareReply)
	default:
		s.reply.Reset(okReply)
	}
	return len(p), nil
}

func (s *scriptedServer) Read(p []byte) (int, error) {
	s.reads++
	return s.reply.Read(p)
}

// scriptedClient sends its script, and ignores what it is sent.
type scriptedClient struct {
	net.Conn
	script io.Reader
}

func (c scriptedClient) Read(p []byte) (int, error)     { return c.script.Read(p) }
func (scriptedClient) Write(p []byte) (int, error)      { return len(p), nil }
func (scriptedClient) SetDeadline(time.Time) error      { return nil }
func (scriptedClient) SetReadDeadline(time.Time) error  { return nil }
func (scriptedClient) SetWriteDeadline(time.Time) error { return nil }

// closedHost knows one password, and panics at whatever follows a login.
type closedHost struct {
	engine.Host
	log bytes.Buffer
}

func (*closedHost) TLS() (*tls.Config, bool)       { return nil, false }
func (*closedHost) Password(string) (string, bool) { return "a password", true }
func (*closedHost) LoginFailed(string)             {}
func (*closedHost) ProxyNumber() uint64            { return 0 }
func (d *closedHost) Log() *slog.Logger            { return slog.New(slog.NewTextHandler(&d.log, nil)) }

func scriptedSession(t testing.TB, commands io.Reader, replies io.Writer) (*session, *readGate) {
	l := &login{dialogue: dialogue{conn: scriptedClient{script: commands}}, server: &server{}}
	l.Capabilities = mysql.CLIENT_PLUGIN_AUTH
	s, gate, database := newSession(t.Context(), &protocol{}, &closedHost{}, l), &readGate{}, &scriptedServer{}
	s.gate, s.toClient.Conn = enginetest.NewSession(gate), replies
	s.gate.Tx = &enginetest.Tx{Lifted: true}
	s.fromServer.Conn, s.toServer.Conn = database, database
	s.guard = guard.New(ownStatements{s}, s.gate.Tx)
	s.borrow()
	defer s.giveBack()
	require.NoError(t, s.guard.Reset())
	return s, gate
}

var (
	pointQuery   = frames("\x03SELECT a FROM t WHERE id = 7")
	pointExecute = frames("\x17" + string(encodeCall(1, 0, []codec.Value{{Kind: mysql.MYSQL_TYPE_LONG, Data: []byte{7, 0, 0, 0}}})))
)

func TestReadCostsOneRoundTripAndNoAllocation(t *testing.T) {
	for _, command := range [][]byte{pointQuery, pointExecute} {
		commands, replies := bytes.NewReader(frames("\x16SELECT a FROM t WHERE id = ?")), new(bytes.Buffer)
		s, gate := scriptedSession(t, commands, replies)
		require.NoError(t, s.next())
		database, _ := s.toServer.Conn.(*scriptedServer)
		*database = scriptedServer{}
		flushes := s.toClient.Flushes

		const runs = 200
		var err error
		allocations := testing.AllocsPerRun(runs-1, func() {
			commands.Reset(command)
			replies.Reset()
			err = s.next()
		})
		require.NoError(t, err)
		assert.Zero(t, allocations)
		assert.Equal(t, []int{runs, runs, runs}, []int{database.writes, database.reads, s.toClient.Flushes - flushes})
		assert.Equal(t, len(resultSet), replies.Len())
		assert.EqualValues(t, 2*runs, gate.rows)
	}
}

func TestRequestForAFileNeedsAPermit(t *testing.T) {
	var replies bytes.Buffer
	s, _ := scriptedSession(t, bytes.NewReader(pointQuery), &replies)
	s.fromServer.Conn = bytes.NewReader(frames("\xfbsecrets.txt"))
	require.ErrorContains(t, s.next(), "asked for a file")
	assert.Zero(t, replies.Len())
}

func TestPanicEndsOnlyItsSession(t *testing.T) {
	for name, work := range map[string]func(*session){
		"serving": func(s *session) { _ = s.serve(t.Context()) },
		"cancelling": func(s *session) {
			require.NoError(t, s.beginStatement())
			s.gate = nil
			s.Cancel(nil)
		},
	} {
		s, _ := scriptedSession(t, new(bytes.Reader), io.Discard)
		work(s)
		assert.Equal(t, engine.ErrPanicked, s.ended, name)
		assert.True(t, s.work.TryLock(), name)
		host, _ := s.host.(*closedHost)
		assert.Contains(t, host.log.String(), "panic in a session", name)
	}
}

func TestLastErrorNeverLandsInsideARow(t *testing.T) {
	s, _ := scriptedSession(t, new(bytes.Reader), io.Discard)
	s.borrow()
	cut := len(resultSet) - 15
	s.fromServer.Conn = io.MultiReader(bytes.NewReader(resultSet[:cut]), bytes.NewReader(resultSet[cut:]))
	require.NoError(t, s.relay(&exchange{}))
	assert.True(t, s.torn)
	require.NoError(t, s.answer())
	assert.False(t, s.torn)
}

func BenchmarkRead(b *testing.B) {
	commands := new(bytes.Reader)
	s, _ := scriptedSession(b, commands, io.Discard)
	for b.Loop() {
		commands.Reset(pointQuery)
		if err := s.next(); err != nil {
			b.Fatal(err)
		}
	}
}
