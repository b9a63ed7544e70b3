package mysqlwire

import (
	"encoding/binary"
	"net"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/mysqlwire/codec"
)

// extendedMetadata is the one of MariaDB's own capabilities that is offered. It adds a field to each
// column's definition, by which drivers know JSON, UUID and the like from plain text.
const extendedMetadata = 1 << 3

// MariaDB's capabilities take the last four reserved bytes of a greeting and of a login, and count
// when the sender leaves out CLIENT_LONG_PASSWORD.
const (
	extendedInLogin = codec.TlsRequestSize - 4
	// afterVersion is the length of a greeting between its version and those bytes.
	afterVersion = 27
)

// extender asks a server for MariaDB's capabilities, which the login library cannot. A server takes
// them from the client's first packet, even if TLS follows.
type extender struct {
	net.Conn
	wanted, offered uint32
	greeting        []byte
	answered        bool
}

func (e *extender) Read(p []byte) (int, error) {
	n, err := e.Conn.Read(p)
	if !e.answered {
		e.greeting = append(e.greeting, p[:n]...)
	}
	return n, err
}

func (e *extender) Write(p []byte) (int, error) {
	if e.answered {
		return e.Conn.Write(p)
	}
	e.offered, e.answered, e.greeting = offeredExtensions(e.greeting), true, nil
	if asked := e.wanted & e.offered; asked != 0 {
		p = append([]byte(nil), p...)
		p[codec.HeaderSize] &^= byte(mysql.CLIENT_LONG_PASSWORD)
		binary.LittleEndian.PutUint32(p[codec.HeaderSize+extendedInLogin:], asked)
	}
	return e.Conn.Write(p)
}

// NetConn lets socket.Gone see through.
func (e *extender) NetConn() net.Conn { return e.Conn }

func offeredExtensions(greeting []byte) uint32 {
	f := codec.Fields{Rest: greeting}
	f.Bytes(codec.HeaderSize + 1)
	f.Terminated()
	const capabilitiesAt = 13
	if fixed := f.Bytes(afterVersion); f.Short || uint32(fixed[capabilitiesAt])&mysql.CLIENT_LONG_PASSWORD != 0 {
		return 0
	}
	return uint32(f.Uint(4))
}
