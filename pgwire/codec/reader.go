package codec

import (
	"net"
	"sync"
)

const (
	SmallBufferBytes = 8 << 10
	LargeBufferBytes = 256 << 10
)

var largeBuffers = sync.Pool{New: func() any { return new([LargeBufferBytes]byte) }}

// Reader buffers one direction. Slices of Unread are valid until the next Fill or Shrink.
type Reader struct {
	Conn       net.Conn
	buf, small []byte
	start, end int
}

// NewReader starts with a small buffer.
func NewReader(conn net.Conn) Reader {
	buf := make([]byte, SmallBufferBytes)
	return Reader{Conn: conn, buf: buf, small: buf}
}

// Unread gives the bytes that have arrived and are not consumed.
func (r *Reader) Unread() []byte { return r.buf[r.start:r.end] }

// Consume drops n bytes of Unread.
func (r *Reader) Consume(n int) { r.start += n }

// Fill reads once. The buffer grows when the last read filled it, so memory follows the bytes that
// have arrived and never a length that a peer claims.
func (r *Reader) Fill() error {
	unread := r.Unread()
	switch {
	case r.end == len(r.buf) && len(r.buf) < LargeBufferBytes:
		r.move(largeBuffers.Get().(*[LargeBufferBytes]byte)[:])
	case len(unread) == len(r.buf):
		r.move(make([]byte, 2*len(r.buf)))
	case r.start > 0:
		r.start, r.end = 0, copy(r.buf, unread)
	}
	n, err := r.Conn.Read(r.buf[r.end:])
	r.end += n
	if n > 0 {
		return nil
	}
	return err
}

// Shrink gives a large buffer back, if what is unread fits the small one with room to spare.
func (r *Reader) Shrink() {
	if len(r.buf) > SmallBufferBytes && r.end-r.start < SmallBufferBytes/2 {
		r.move(r.small)
	}
}

func (r *Reader) move(to []byte) {
	old := r.buf
	r.start, r.end, r.buf = 0, copy(to, r.Unread()), to
	if len(old) == LargeBufferBytes {
		largeBuffers.Put((*[LargeBufferBytes]byte)(old))
	}
}

// Discard drops the next n bytes as they arrive.
func (r *Reader) Discard(n int) error { return r.Pass(n, func([]byte) {}) }

// Pass hands the next n bytes on as they arrive.
func (r *Reader) Pass(n int, to func([]byte)) error {
	for {
		k := min(n, len(r.Unread()))
		to(r.Unread()[:k])
		r.Consume(k)
		n -= k
		if n == 0 {
			return nil
		}
		if err := r.Fill(); err != nil {
			return err
		}
	}
}

// Size is the size of the buffer.
func (r *Reader) Size() int { return len(r.buf) }
