// Package socket makes reads and writes on a TCP or Unix connection cheap, and tells whether the
// other side has gone.
package socket

import (
	"net"
	"syscall"
)

// Wrap returns a connection with the contract of conn, at about one system call for each Read and
// each Write. Where it has no cheaper way, it returns conn itself.
//
// The caller must stop using conn, must set deadlines on the result and close it, and must not use it
// from a goroutine that is locked to its thread. Bytes that follow TCP urgent data, which no database
// protocol sends, may wait unread until more arrive.
func Wrap(conn net.Conn) net.Conn { return wrap(conn) }

// Gone reports whether either side has closed the connection, even behind unread data. It never
// blocks or consumes, and it sees through TLS and Wrap.
func Gone(conn net.Conn) bool {
	if layer, ok := conn.(interface{ NetConn() net.Conn }); ok {
		return Gone(layer.NetConn())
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
