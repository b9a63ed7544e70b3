package mysqlwire

import (
	"io"
	"sync"
)

const (
	headerSize = 4
	// maxPayload is the size of a packet that another continues.
	maxPayload = 1<<24 - 1
)

// buffers belong to a session only while it handles a command, so idle sessions hold none.
type buffers struct {
	fromServer [32 << 10]byte
	toClient   [33 << 10]byte
	toServer   [16 << 10]byte
}

var bufferPool = sync.Pool{New: func() any { return new(buffers) }}

func payloadSize(header []byte) int { return int(header[0]) | int(header[1])<<8 | int(header[2])<<16 }

func appendHeader(dst []byte, size int, seq byte) []byte {
	return append(dst, byte(size), byte(size>>8), byte(size>>16), seq)
}

// reader buffers one side's bytes. A slice of its buffer is valid until the next fill.
type reader struct {
	conn       io.Reader
	buf        []byte
	start, end int
}

func (r *reader) buffered() int { return r.end - r.start }

// fill reads until n bytes are buffered, growing the buffer if it must.
func (r *reader) fill(n int) error {
	if r.buffered() >= n {
		return nil
	}
	unread := r.buf[r.start:r.end]
	if n > len(r.buf) {
		r.buf = make([]byte, n)
	}
	r.start, r.end = 0, copy(r.buf, unread)
	for r.end < n {
		read, err := r.conn.Read(r.buf[r.end:])
		r.end += read
		if err != nil && r.end < n {
			return err
		}
	}
	return nil
}

// take consumes up to n buffered bytes.
func (r *reader) take(n int) []byte {
	n = min(n, r.buffered())
	r.start += n
	return r.buf[r.start-n : r.start]
}

// header consumes a packet's header.
func (r *reader) header() (size int, seq byte, err error) {
	if err := r.fill(headerSize); err != nil {
		return 0, 0, err
	}
	header := r.take(headerSize)
	return payloadSize(header), header[3], nil
}

// Read serves the buffered bytes, and then the connection's without a copy.
func (r *reader) Read(p []byte) (int, error) {
	if r.buffered() == 0 {
		return r.conn.Read(p)
	}
	return copy(p, r.take(len(p))), nil
}

// writer gathers one side's packets and numbers them. Nothing is sent before flush, except by command.
type writer struct {
	conn io.Writer
	buf  []byte
	seq  byte
	// flushes tells whether a place in buf is still there.
	flushes int
}

// place is a point between packets, to which a writer can go back.
type place struct {
	offset, flushes int
	seq             byte
}

func (w *writer) place() place { return place{len(w.buf), w.flushes, w.seq} }

// rewind drops what was written since p, unless some of it was sent.
func (w *writer) rewind(p place) bool {
	if p.flushes != w.flushes {
		return false
	}
	w.buf, w.seq = w.buf[:p.offset], p.seq
	return true
}

func (w *writer) header(size int) {
	w.buf = appendHeader(w.buf, size, w.seq)
	w.seq++
}

// packet adds a payload shorter than maxPayload.
func (w *writer) packet(payload []byte) {
	w.header(len(payload))
	w.buf = append(w.buf, payload...)
}

func (w *writer) flush() error {
	if len(w.buf) == 0 {
		return nil
	}
	_, err := w.conn.Write(w.buf)
	w.buf = w.buf[:0]
	w.flushes++
	return err
}

// command sends a command of any size, in one write if it fits the buffer.
func (w *writer) command(code byte, body []byte) error {
	w.seq = 0
	size := min(1+len(body), maxPayload)
	w.header(size)
	w.buf = append(w.buf, code)
	for rest := size - 1; ; rest = size {
		if err := w.write(body[:rest]); err != nil {
			return err
		}
		if size < maxPayload {
			return w.flush()
		}
		body = body[rest:]
		size = min(len(body), maxPayload)
		w.header(size)
	}
}

func (w *writer) write(p []byte) error {
	if len(p) <= cap(w.buf)-len(w.buf) {
		w.buf = append(w.buf, p...)
		return nil
	}
	if err := w.flush(); err != nil {
		return err
	}
	_, err := w.conn.Write(p)
	return err
}
