package codec

import (
	"io"
)

// Reader buffers one side's bytes. A slice of its buffer is valid until the next Fill.
type Reader struct {
	Conn       io.Reader
	Buf        []byte
	Start, End int
}

// Buffered counts the bytes that have arrived and are not consumed.
func (r *Reader) Buffered() int { return r.End - r.Start }

// Fill reads until n bytes are buffered, growing the buffer if it must.
func (r *Reader) Fill(n int) error {
	if r.Buffered() >= n {
		return nil
	}
	unread := r.Buf[r.Start:r.End]
	if n > len(r.Buf) {
		r.Buf = make([]byte, n)
	}
	r.Start, r.End = 0, copy(r.Buf, unread)
	for r.End < n {
		read, err := r.Conn.Read(r.Buf[r.End:])
		r.End += read
		if err != nil && r.End < n {
			return err
		}
	}
	return nil
}

// Take consumes up to n buffered bytes.
func (r *Reader) Take(n int) []byte {
	n = min(n, r.Buffered())
	r.Start += n
	return r.Buf[r.Start-n : r.Start]
}

// Header consumes a packet's header.
func (r *Reader) Header() (size int, seq byte, err error) {
	if err := r.Fill(HeaderSize); err != nil {
		return 0, 0, err
	}
	header := r.Take(HeaderSize)
	return PayloadSize(header), header[3], nil
}

// Read serves the buffered bytes, and then the connection's without a copy.
func (r *Reader) Read(p []byte) (int, error) {
	if r.Buffered() == 0 {
		return r.Conn.Read(p)
	}
	return copy(p, r.Take(len(p))), nil
}

// Release lets go of the buffer, and of anything unread in it.
func (r *Reader) Release() { r.Buf, r.Start, r.End = nil, 0, 0 }
