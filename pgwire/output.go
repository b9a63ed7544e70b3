package pgwire

import (
	"net"
	"sync"

	"writegate/internal/engine"
	"writegate/pgwire/codec"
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
	memory  *engine.Budget
	room    engine.HeldResult
	pace    pace
	err     error
}

// pace says when what is queued is written.
type pace uint8

const (
	paceImmediate pace = iota
	// paceBuffered waits for serverBufferBytes, or for a message that is urgent.
	paceBuffered
	// paceUrgent writes at the next flush, and then goes back to paceBuffered.
	paceUrgent
)

// serverBufferBytes is how much output PostgreSQL gathers before it writes unasked.
const serverBufferBytes = 8192

// add queues bytes, or holds them.
func (o *output) add(b []byte) {
	if o.holding && !o.room.Fits(o.memory, len(o.held)+len(b)) {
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
	if o.holding || o.pace != paceImmediate || len(o.queued) > 0 {
		o.add(last)
		last = o.queued
	}
	if o.pace == paceBuffered && len(last) < serverBufferBytes {
		return o.err
	}
	if o.pace == paceUrgent {
		o.pace = paceBuffered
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

// setBuffering makes replies wait as they would in the server, which answers the statements of one
// Query together. An asynchronous libpq client that has one result blocks until it has them all.
func (o *output) setBuffering(on bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pace = paceImmediate
	if on {
		o.pace = paceBuffered
	}
}

// isUrgent reports whether the server writes a message at once, with all that it has gathered.
func isUrgent(kind byte) bool {
	return kind == codec.MsgError || kind == codec.MsgNotice || kind == codec.MsgNotification || kind == codec.MsgCopyInResponse
}

// hurry has the next flush write, even while buffering.
func (o *output) hurry() {
	if o.pace == paceBuffered {
		o.pace = paceUrgent
	}
}

func (o *output) hold(memory *engine.Budget) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.holding, o.memory = true, memory
}

// release stops holding and hands over what was held: whole messages, or nothing if they overflowed.
func (o *output) release() []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	held := o.held
	o.holding, o.held, o.room = false, nil, engine.HeldResult{}
	return held
}

// reuse empties a buffer, and lets go of one too large for an idle session to keep.
func reuse(b []byte) []byte {
	if cap(b) > codec.SmallBufferBytes {
		return nil
	}
	return b[:0]
}
