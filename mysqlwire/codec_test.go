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

		s := &session{fromClient: reader{conn: &sent, buf: make([]byte, clientBufferSize)}, gate: enginetest.NewSession(&readGate{})}
		first, _, err := s.fromClient.header()
		require.NoError(t, err)
		payload, _, err := s.receive(first)
		require.NoError(t, err)
		assert.True(t, payload[0] == mysql.COM_QUERY && bytes.Equal(payload[1:], body), size)
		assert.Zero(t, sent.Len()+s.fromClient.buffered())
	}
}
