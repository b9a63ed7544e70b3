package socket

import (
	"sync/atomic"
	"time"
)

const (
	// bulkBytes is the size from which a stream is paced. By then a pause is a small share of its time.
	bulkBytes = 4 << 20
	// trickleBytes is the most that a sender puts in a write or two.
	trickleBytes = 24 << 10
	pause        = time.Millisecond
)

// pacer lets the bytes of a large result gather between reads. A server sends in small writes, and
// a reader that keeps up makes it pay for a wake-up with each.
type pacer struct {
	// streamed counts the bytes read since the last write.
	streamed atomic.Int64
	// ahead says that the last read has caught up with a stream.
	ahead atomic.Bool
}

func (p *pacer) read(n, room int) {
	if p.streamed.Add(int64(n)) >= bulkBytes {
		p.ahead.Store(n < min(room, trickleBytes))
	}
}

func (p *pacer) wrote() { p.streamed.Store(0) }

// due reports whether the next read should pause first.
func (p *pacer) due() bool { return p.streamed.Load() >= bulkBytes && p.ahead.Load() }
