package mysqlwire

import (
	"bytes"
	"encoding/binary"
	"math"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/engine/enginetest"
	"writegate/mysqlwire/codec"
)

func TestParametersReadAsText(t *testing.T) {
	ones := bytes.Repeat([]byte{0xff}, 8)
	moment := []byte{0xe8, 0x07, 2, 9, 23, 5, 7, 0x39, 0x30, 0, 0}
	for want, v := range map[string]codec.Value{
		"-1":                         {Kind: mysql.MYSQL_TYPE_TINY, Data: ones[:1]},
		"65535":                      {Kind: mysql.MYSQL_TYPE_SHORT, Unsigned: true, Data: ones[:2]},
		"-2147483648":                {Kind: mysql.MYSQL_TYPE_LONG, Data: []byte{0, 0, 0, 0x80}},
		"18446744073709551615":       {Kind: mysql.MYSQL_TYPE_LONGLONG, Unsigned: true, Data: ones},
		"0.1":                        {Kind: mysql.MYSQL_TYPE_FLOAT, Data: binary.LittleEndian.AppendUint32(nil, math.Float32bits(0.1))},
		"12345678901":                {Kind: mysql.MYSQL_TYPE_DOUBLE, Data: binary.LittleEndian.AppendUint64(nil, math.Float64bits(12345678901))},
		"12.50":                      {Kind: mysql.MYSQL_TYPE_NEWDECIMAL, Data: []byte("12.50")},
		"2024-02-09":                 {Kind: mysql.MYSQL_TYPE_DATE, Data: moment[:7]},
		"0000-00-00 00:00:00":        {Kind: mysql.MYSQL_TYPE_DATETIME},
		"2024-02-09 23:05:07.012345": {Kind: mysql.MYSQL_TYPE_TIMESTAMP, Data: moment},
		"-50:03:04":                  {Kind: mysql.MYSQL_TYPE_TIME, Data: []byte{1, 2, 0, 0, 0, 2, 3, 4}},
		"Zoë":                        {Kind: mysql.MYSQL_TYPE_VAR_STRING, Data: []byte("Zoë")},
		"0xff00":                     {Kind: mysql.MYSQL_TYPE_STRING, Data: []byte{0xff, 0}},
		"0x6162":                     {Kind: mysql.MYSQL_TYPE_BLOB, Data: []byte("ab")},
		"":                           {Kind: mysql.MYSQL_TYPE_STRING},
	} {
		c, denial := decodeCall(encodeCall(1, 0, []codec.Value{{Null: true}, v}), &prepared{params: 2}, nil)
		require.Nil(t, denial, want)
		assert.Equal(t, [][]byte{nil, []byte(want)}, c.texts(new(scratch), "utf8mb4"))
	}
	assert.Equal(t, "Zoë", string(codec.AppendText(nil, []byte("Zo\xeb"), "latin1")))
}

func TestCommandsAreSplitAtTheLargestPacket(t *testing.T) {
	for _, size := range []int{0, 100, codec.MaxPayload - 2, codec.MaxPayload - 1, codec.MaxPayload} {
		var sent bytes.Buffer
		body := bytes.Repeat([]byte{'x'}, size)
		w := codec.Writer{Conn: &sent, Buf: make([]byte, 0, 64)}
		require.NoError(t, w.Command(mysql.COM_QUERY, body))

		s := &session{fromClient: codec.Reader{Conn: &sent, Buf: make([]byte, clientBufferSize)}, gate: enginetest.NewSession(&readGate{})}
		first, _, err := s.fromClient.Header()
		require.NoError(t, err)
		payload, _, err := s.receive(first)
		require.NoError(t, err)
		assert.True(t, payload[0] == mysql.COM_QUERY && bytes.Equal(payload[1:], body), size)
		assert.Zero(t, sent.Len()+s.fromClient.Buffered())
	}
}
