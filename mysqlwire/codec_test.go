package mysqlwire

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/wire"
)

func TestParametersReadAsText(t *testing.T) {
	ones := bytes.Repeat([]byte{0xff}, 8)
	moment := []byte{0xe8, 0x07, 2, 9, 23, 5, 7, 0x39, 0x30, 0, 0}
	for want, v := range map[string]value{
		"-1":                         {kind: mysql.MYSQL_TYPE_TINY, data: ones[:1]},
		"65535":                      {kind: mysql.MYSQL_TYPE_SHORT, unsigned: true, data: ones[:2]},
		"-2147483648":                {kind: mysql.MYSQL_TYPE_LONG, data: []byte{0, 0, 0, 0x80}},
		"18446744073709551615":       {kind: mysql.MYSQL_TYPE_LONGLONG, unsigned: true, data: ones},
		"0.1":                        {kind: mysql.MYSQL_TYPE_FLOAT, data: binary.LittleEndian.AppendUint32(nil, math.Float32bits(0.1))},
		"12345678901":                {kind: mysql.MYSQL_TYPE_DOUBLE, data: binary.LittleEndian.AppendUint64(nil, math.Float64bits(12345678901))},
		"12.50":                      {kind: mysql.MYSQL_TYPE_NEWDECIMAL, data: []byte("12.50")},
		"2024-02-09":                 {kind: mysql.MYSQL_TYPE_DATE, data: moment[:7]},
		"0000-00-00 00:00:00":        {kind: mysql.MYSQL_TYPE_DATETIME},
		"2024-02-09 23:05:07.012345": {kind: mysql.MYSQL_TYPE_TIMESTAMP, data: moment},
		"-50:03:04":                  {kind: mysql.MYSQL_TYPE_TIME, data: []byte{1, 2, 0, 0, 0, 2, 3, 4}},
		"Zoë":                        {kind: mysql.MYSQL_TYPE_VAR_STRING, data: []byte("Zoë")},
		"0xff00":                     {kind: mysql.MYSQL_TYPE_STRING, data: []byte{0xff, 0}},
		"0x6162":                     {kind: mysql.MYSQL_TYPE_BLOB, data: []byte("ab")},
		"":                           {kind: mysql.MYSQL_TYPE_STRING},
	} {
		c, denial := decodeCall(encodeCall(1, 0, []value{{null: true}, v}), &prepared{params: 2}, nil)
		require.Nil(t, denial, want)
		assert.Equal(t, [][]byte{nil, []byte(want)}, c.texts(new(scratch), "utf8mb4"))
	}
	assert.Equal(t, "Zoë", string(appendText(nil, []byte("Zo\xeb"), "latin1")))
}

func TestCommandsAreSplitAtTheLargestPacket(t *testing.T) {
	for _, size := range []int{0, 100, maxPayload - 2, maxPayload - 1, maxPayload} {
		var sent bytes.Buffer
		body := bytes.Repeat([]byte{'x'}, size)
		w := writer{conn: &sent, buf: make([]byte, 0, 64)}
		require.NoError(t, w.command(mysql.COM_QUERY, body))

		s := &session{fromClient: reader{conn: &sent, buf: make([]byte, clientBufferSize)}, gate: &readGate{}}
		first, _, err := s.fromClient.header()
		require.NoError(t, err)
		payload, _, err := s.receive(first)
		require.NoError(t, err)
		assert.True(t, payload[0] == mysql.COM_QUERY && bytes.Equal(payload[1:], body), size)
		assert.Zero(t, sent.Len()+s.fromClient.buffered())
	}
}

func TestBudgetGivesBackWhatItReserved(t *testing.T) {
	var b budget
	gate := &readGate{}
	require.Nil(t, b.take(gate, wire.SmallRequestBytes))
	assert.Zero(t, gate.reserved)
	require.Nil(t, b.take(gate, 3<<20))
	assert.Equal(t, 3<<20, gate.reserved)
	require.NotNil(t, b.take(gate, 3*wire.MaxRequestBytes))
	b.give(3 << 20)
	assert.Zero(t, gate.reserved)
}

func FuzzLogin(f *testing.F) {
	start := binary.LittleEndian.AppendUint32(nil, offered)
	f.Add(append(append(start, make([]byte, 28)...), "coder\x00\x03abcshop\x00caching_sha2_password\x00"...))
	f.Add([]byte("coder\x00\x03abcshop\x00\x2d\x00mysql_native_password\x00"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		asksForTLS(payload)
		login, _ := parseLogin(payload)
		changed, _ := parseChangeUser(payload, login)
		for _, c := range []credentials{login, changed} {
			require.LessOrEqual(t, len(c.agent)+len(c.proof)+len(c.database), len(payload))
			require.False(t, c.proves("a password", newNonce()))
			require.False(t, c.proves("", newNonce()))
		}
	})
}

// Whatever a client sends, the server gets the values that the card showed.
func FuzzParameters(f *testing.F) {
	f.Add(encodeCall(1, 0, []value{{kind: mysql.MYSQL_TYPE_LONG, data: []byte{1, 0, 0, 0}}, {null: true}}), uint8(2), []byte(nil))
	f.Add(encodeCall(1, 1, []value{{kind: mysql.MYSQL_TYPE_STRING, long: true}, {kind: mysql.MYSQL_TYPE_TIME}}), uint8(2), []byte("long"))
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
			fromServer: reader{conn: iotest.OneByteReader(bytes.NewReader(reply)), buf: make([]byte, 16)},
			toClient:   writer{conn: &got, seq: 1},
		}
		if mode&4 != 0 {
			s.login.capabilities = mysql.CLIENT_DEPRECATE_EOF
		}
		if s.relay(&exchange{shape: shape(mode % 4), table: &collector{limit: 3, binary: mode&8 != 0}}) != nil {
			return
		}
		require.NoError(t, s.toClient.flush())
		want := bytes.Clone(reply[:got.Len()])
		for at, seq := 0, byte(1); at < len(want); at, seq = at+headerSize+payloadSize(want[at:]), seq+1 {
			want[at+3] = seq
		}
		require.Equal(t, want, got.Bytes())
	})
}

// Whatever a client sends, the session neither panics nor keeps memory once its statements are closed.
func FuzzCommands(f *testing.F) {
	f.Add([]byte("\x09\x00\x00\x00\x03SELECT 1\x01\x00\x00\x00\x0e"))
	f.Add([]byte("\x09\x00\x00\x00\x16SELECT ?\x08\x00\x00\x00\x18\x01\x00\x00\x00\x00\x00x\x0a\x00\x00\x00\x17\x01\x00\x00\x00\x00\x01\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, commands []byte) {
		s, gate := scriptedSession(t, bytes.NewReader(commands), io.Discard)
		for s.next() == nil {
			require.False(t, s.torn)
		}
		s.forgetStatements()
		require.Zero(t, s.memory.used)
		require.Zero(t, gate.reserved)
	})
}
