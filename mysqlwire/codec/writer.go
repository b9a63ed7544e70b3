package codec

import (
	"io"
)

// Writer gathers one side's packets and numbers them. Nothing is sent before Flush, except by Command.
type Writer struct {
	Conn io.Writer
	Buf  []byte
	Seq  byte
	// Flushes tells whether a place in buf is still there.
	Flushes int
}

// Place is a point between packets, to which a writer can go back.
type Place struct {
	Offset, flushes int
	seq             byte
}

// Place gives the point that the writer has reached.
func (w *Writer) Place() Place { return Place{len(w.Buf), w.Flushes, w.Seq} }

// Rewind drops what was written since p, unless some of it was sent.
func (w *Writer) Rewind(p Place) bool {
	if p.flushes != w.Flushes {
		return false
	}
	w.Buf, w.Seq = w.Buf[:p.Offset], p.seq
	return true
}

// Header starts the next packet.
func (w *Writer) Header(size int) {
	w.Buf = appendHeader(w.Buf, size, w.Seq)
	w.Seq++
}

// Packet adds a payload shorter than MaxPayload.
func (w *Writer) Packet(payload []byte) {
	w.Header(len(payload))
	w.Buf = append(w.Buf, payload...)
}

// Flush sends what has been gathered.
func (w *Writer) Flush() error {
	if len(w.Buf) == 0 {
		return nil
	}
	_, err := w.Conn.Write(w.Buf)
	w.Buf = w.Buf[:0]
	w.Flushes++
	return err
}

// Command sends a command of any size, in one write if it fits the buffer.
func (w *Writer) Command(code byte, body []byte) error {
	w.Seq = 0
	size := min(1+len(body), MaxPayload)
	w.Header(size)
	w.Buf = append(w.Buf, code)
	for rest := size - 1; ; rest = size {
		if err := w.Write(body[:rest]); err != nil {
			return err
		}
		if size < MaxPayload {
			return w.Flush()
		}
		body = body[rest:]
		size = min(len(body), MaxPayload)
		w.Header(size)
	}
}

// Write gathers bytes, or sends them without a copy if they do not fit.
func (w *Writer) Write(p []byte) error {
	if len(p) <= cap(w.Buf)-len(w.Buf) {
		w.Buf = append(w.Buf, p...)
		return nil
	}
	if err := w.Flush(); err != nil {
		return err
	}
	_, err := w.Conn.Write(p)
	return err
}
