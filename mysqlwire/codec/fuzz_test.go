package codec

import (
	"encoding/binary"
	"testing"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"
)

func FuzzLogin(f *testing.F) {
	start := binary.LittleEndian.AppendUint32(nil, mysql.CLIENT_PROTOCOL_41|mysql.CLIENT_SECURE_CONNECTION|mysql.CLIENT_CONNECT_WITH_DB|mysql.CLIENT_PLUGIN_AUTH)
	f.Add(append(append(start, make([]byte, 28)...), "coder\x00\x03abcshop\x00caching_sha2_password\x00"...))
	f.Add([]byte("coder\x00\x03abcshop\x00\x2d\x00mysql_native_password\x00"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		AsksForTLS(payload)
		login, _ := ParseLogin(payload)
		changed, _ := ParseChangeUser(payload, login)
		for _, c := range []Credentials{login, changed} {
			require.LessOrEqual(t, len(c.Agent)+len(c.Proof)+len(c.Database), len(payload))
			require.False(t, c.Proves("a password", NewNonce()))
			require.False(t, c.Proves("", NewNonce()))
		}
	})
}

// Any bytes of any type are shown as UTF-8.
func FuzzValues(f *testing.F) {
	f.Add([]byte{7, 0xe8, 0x07, 2, 9, 23, 5, 7}, mysql.MYSQL_TYPE_DATETIME)
	f.Add([]byte{2, 0xff, 0}, mysql.MYSQL_TYPE_STRING)
	f.Fuzz(func(t *testing.T, payload []byte, kind byte) {
		v := Value{Kind: kind, Data: ReadValue(&Fields{Rest: payload}, kind)}
		require.True(t, utf8.Valid(v.AppendTo(nil, "utf8mb4")))
	})
}
