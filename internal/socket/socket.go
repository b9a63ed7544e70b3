// Package socket makes reads and writes on a TCP or Unix connection cheap, and tells whether the
// other side has gone.
package socket

import (
	"crypto/tls"
	"net"
	"syscall"
)

// Wrap returns a connection with the same contract as conn, for one reader and one writer at a time.
// Deadlines and Close may come from any goroutine. The caller must stop using conn, and must close
// the result.
func Wrap(conn net.Conn) net.Conn { return conn }

// Gone reports whether either side has closed the connection, even behind unread data. It never
// blocks or consumes, and it sees through TLS and Wrap.
func Gone(conn net.Conn) bool {
	if secure, ok := conn.(*tls.Conn); ok {
		return Gone(secure.NetConn())
	}
	system, ok := conn.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := system.SyscallConn()
	if err != nil {
		return true
	}
	var gone bool
	return raw.Control(func(fd uintptr) { gone = hungUp(fd) }) != nil || gone
}
