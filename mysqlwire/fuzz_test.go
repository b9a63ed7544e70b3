package mysqlwire

import (
	"bytes"
	"encoding/binary"
	"io"
	"runtime/metrics"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	"writegate/internal/engine"
	"writegate/mysqlwire/codec"
)

// allocated is how many bytes work allocates, give or take what the runtime counts late.
func allocated(work func()) uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	before := sample[0].Value.Uint64()
	work()
	metrics.Read(sample)
	return sample[0].Value.Uint64() - before
}

// Without the password no stream of bytes logs in, or makes the proxy allocate what it claims.
func FuzzHandshake(f *testing.F) {
	start := string(append(binary.LittleEndian.AppendUint32(nil, offered), make([]byte, 28)...))
	f.Add(frames(start+"coder\x00\x03abcshop\x00sha256_password\x00", "a proof"))
	f.Add([]byte("\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		p := &protocol{}
		p.server.Store(&server{version: "10.11.0-MariaDB", extensions: extendedMetadata})
		require.Less(t, allocated(func() {
			require.Nil(t, p.logIn(t.Context(), scriptedClient{script: bytes.NewReader(stream)}, &closedHost{}))
			offeredExtensions(stream)
		}), uint64(4<<20+len(stream)))
	})
}

// Whatever a client sends, the server gets the values that the card showed.
func FuzzParameters(f *testing.F) {
	f.Add(encodeCall(1, 0, []codec.Value{{Kind: mysql.MYSQL_TYPE_LONG, Data: []byte{1, 0, 0, 0}}, {Null: true}}), uint8(2), []byte(nil))
	f.Add(encodeCall(1, 1, []codec.Value{{Kind: mysql.MYSQL_TYPE_STRING, Long: true}, {Kind: mysql.MYSQL_TYPE_TIME}}), uint8(2), []byte("long"))
	f.Fuzz(func(t *testing.T, body []byte, params uint8, long []byte) {
		p := &prepared{params: int(params)}
		if len(long) > 0 {
			p.long = map[int][]byte{0: long}
		}
		c, denial := decodeCall(body, p, nil)
		if denial != nil {
			return
		}
		shown := c.texts(new(scratch), "utf8mb4")
		require.Len(t, shown, p.params)
		for _, text := range shown {
			require.True(t, utf8.Valid(text))
		}
		again, denial := decodeCall(encodeCall(1, 0, c.values), p, nil)
		require.Nil(t, denial)
		require.Equal(t, shown, again.texts(new(scratch), "utf8mb4"))
	})
}

// However a reply is cut into reads, the client gets the bytes that the server sent, renumbered.
func FuzzReplies(f *testing.F) {
	f.Add(resultSet, uint8(0))
	f.Add([]byte("\x07\x00\x00\x01\x00\x01\x00\x02\x00\x00\x00"), uint8(4))
	f.Add([]byte("\x0c\x00\x00\x01\x00\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"), uint8(3))
	f.Fuzz(func(t *testing.T, reply []byte, mode uint8) {
		var got bytes.Buffer
		s := &session{
			login:      &login{},
			fromServer: codec.Reader{Conn: iotest.OneByteReader(bytes.NewReader(reply)), Buf: make([]byte, 16)},
			toClient:   codec.Writer{Conn: &got, Seq: 1},
		}
		if mode&4 != 0 {
			s.login.Capabilities = mysql.CLIENT_DEPRECATE_EOF
		}
		if s.relay(&exchange{shape: shape(mode % 4), table: &collector{limit: 3, binary: mode&8 != 0}}) != nil {
			return
		}
		require.NoError(t, s.toClient.Flush())
		want := bytes.Clone(reply[:got.Len()])
		for at, seq := 0, byte(1); at < len(want); at, seq = at+codec.HeaderSize+codec.PayloadSize(want[at:]), seq+1 {
			want[at+3] = seq
		}
		require.Equal(t, want, got.Bytes())
	})
}

// Whatever a client sends, the session neither panics nor keeps memory once its statements are closed.
func FuzzCommands(f *testing.F) {
	f.Add([]byte("\x09\x00\x00\x00\x03SELECT 1\x01\x00\x00\x00\x0e"))
	f.Add([]byte("\x09\x00\x00\x00\x16SELECT ?\x08\x00\x00\x00\x18\x01\x00\x00\x00\x00\x00x\x0a\x00\x00\x00\x17\x01\x00\x00\x00\x00\x01\x00\x00\x00"))
	f.Add(frames("\x03INSERT", "\x03INSERT", "\x16INSERT ?", string(pointExecute[codec.HeaderSize:]), string(pointExecute[codec.HeaderSize:])))
	f.Add(frames("\x11coder\x00\x00shop\x00", "a proof"))
	f.Fuzz(func(t *testing.T, commands []byte) {
		s, _ := scriptedSession(t, bytes.NewReader(commands), io.Discard)
		// A header may claim one packet, which is reserved with the gate first.
		require.Less(t, allocated(func() {
			for s.next() == nil {
				require.False(t, s.torn)
			}
		}), uint64(engine.MaxRequestBytes+len(commands)<<12))
		s.forgetStatements()
		require.Zero(t, s.gate.Memory.Used())
	})
}
