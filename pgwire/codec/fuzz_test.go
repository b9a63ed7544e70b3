package codec

import (
	"bytes"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"
)

func FuzzValues(f *testing.F) {
	f.Add([]byte{0, 1, 0, 0, 0, 0, 0, 0, 0, 7}, uint16(pgtype.NumericOID))
	f.Add([]byte{0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 23, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 4, 0, 0, 0, 9}, uint16(pgtype.Int4ArrayOID))
	f.Add([]byte{2, 0, 0, 0, 4, 0, 0, 0, 1}, uint16(pgtype.Int4rangeOID))
	f.Add([]byte{0x7f, 0xff, 0xff, 0xff}, uint16(pgtype.DateOID))
	f.Fuzz(func(t *testing.T, value []byte, oid uint16) {
		text := ValueText(value, true, uint32(oid), nil)
		require.True(t, len(value) == 0 || len(text) > 0 || oid == pgtype.JSONBOID || oid == pgtype.JSONPathOID)
		require.Less(t, len(text), 256*len(value)+maxNumericText)
	})
}

// A Bind that parses has as many values as it claims, and none is longer than the message.
func FuzzBind(f *testing.F) {
	f.Add([]byte("p\x00s\x00\x00\x01\x00\x01\x00\x02\x00\x00\x00\x01x\xff\xff\xff\xff\x00\x00"))
	f.Fuzz(func(t *testing.T, body []byte) {
		b, ok := ParseBind(body)
		if !ok {
			return
		}
		values := b.Values(nil)
		require.Len(t, values, b.Count)
		require.Less(t, len(bytes.Join(values, nil)), len(body))
	})
}
