package lab

import (
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"writegate/internal/testdb"
)

// Relay gives a URL that leads to db through carry, which gets both ends of each link. They are
// closed when it returns, and the test waits for that.
func Relay(t testing.TB, db *testdb.DB, carry func(proxy, server net.Conn)) (url string) {
	listener, err := net.Listen("tcp", testdb.Loopback(0))
	require.NoError(t, err)
	var links sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		links.Wait()
	})
	links.Go(func() {
		for {
			proxy, err := listener.Accept()
			if err != nil {
				return
			}
			links.Go(func() {
				defer proxy.Close()
				if server, err := net.Dial("tcp", db.Server.Addr); err == nil {
					defer server.Close()
					carry(proxy, server)
				}
			})
		}
	})
	return testdb.URL(db.Dialect, testdb.User, testdb.Password, listener.Addr().String(), db.Name)
}
