package pgwire

import (
	"net"
	"sync"

	"writegate/wire"
)

// output is the way to the client, shared by the pump and the session. Whoever holds mu may write,
// and keeps it until a message is whole.
type output struct {
	mu   sync.Mutex
	conn net.Conn
	// queued is written before anything else.
	queued []byte
	// While holding, results gather in held so that they can be thrown away.
	holding bool
	held    []byte
	err     error
}

// add queues bytes, or holds them.
func (o *output) add(b []byte) {
	if o.holding && len(o.held)+len(b) > wire.MaxHeldResultBytes {
		o.queued, o.held, o.holding = append(o.queued, o.held...), nil, false
	}
	if o.holding {
		o.held = append(o.held, b...)
	} else {
		o.queued = append(o.queued, b...)
	}
}

// flush writes what is queued and then last, which is not copied if it can be helped.
func (o *output) flush(last []byte) error {
	if o.holding || len(o.queued) > 0 {
		o.add(last)
		last = o.queued
	}
	if len(last) > 0 && o.err == nil {
		_, o.err = o.conn.Write(last)
	}
	o.queued = reuse(o.queued)
	return o.err
}

// send writes whole messages of the proxy's own. A failure shows when the client is next read.
func (o *output) send(messages []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	_ = o.flush(messages)
}

func (o *output) hold() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.holding = true
}

// release stops holding and hands over what was held: whole messages, or nothing if they overflowed.
func (o *output) release() []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	held := o.held
	o.holding, o.held = false, nil
	return held
}

// reuse empties a buffer, and lets go of one too large for an idle session to keep.
func reuse(b []byte) []byte {
	if cap(b) > smallBufferBytes {
		return nil
	}
	return b[:0]
}
