package dial

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/config"
)

func serve(t *testing.T, listener net.Listener, handle func(net.Conn)) {
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			handle(conn)
			_ = conn.Close()
		}
	}()
}

func TestMySQLLoginSurvivesOtherServers(t *testing.T) {
	for greeting, want := range map[string]string{"": "deadline exceeded", "\x03\x00\x00\x00\x0a8\x00": "cannot log in"} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		serve(t, listener, func(conn net.Conn) {
			_, _ = conn.Write([]byte(greeting))
			_, _ = conn.Read(make([]byte, 1))
		})
		u, err := config.ParseUpstream("mysql://u:p@" + listener.Addr().String() + "/d?connect_timeout=1")
		require.NoError(t, err)
		_, err = Connect(t.Context(), u)
		assert.ErrorContains(t, err, want)
	}
}
