package proxy

import (
	"net"
	"sync/atomic"

	"writegate/metrics"
)

// metered counts a client's bytes, and shows when it has stopped taking them.
type metered struct {
	net.Conn
	meter *metrics.Connection
	// writes counts the starts and ends of calls to Write, so it is odd during one.
	writes atomic.Uint64
}

func (m *metered) Read(b []byte) (int, error) {
	n, err := m.Conn.Read(b)
	m.meter.BytesIn.Add(float64(n))
	return n, err
}

func (m *metered) Write(b []byte) (int, error) {
	m.writes.Add(1)
	n, err := m.Conn.Write(b)
	m.writes.Add(1)
	m.meter.BytesOut.Add(float64(n))
	return n, err
}

// NetConn lets socket.Gone see through.
func (m *metered) NetConn() net.Conn { return m.Conn }
