package pgwire

import (
	"bytes"
	"encoding/binary"
	"net"
	"sync"
)

// headerBytes is a message's type and length. The length counts itself and not the type.
const headerBytes = 5

// Messages from the client.
const (
	msgBind         = 'B'
	msgClose        = 'C'
	msgCopyData     = 'd'
	msgCopyDone     = 'c'
	msgCopyFail     = 'f'
	msgDescribe     = 'D'
	msgExecute      = 'E'
	msgFlush        = 'H'
	msgFunctionCall = 'F'
	msgParse        = 'P'
	msgPassword     = 'p'
	msgQuery        = 'Q'
	msgSync         = 'S'
	msgTerminate    = 'X'
)

// Messages from the server.
const (
	msgBindComplete         = '2'
	msgCloseComplete        = '3'
	msgCommandComplete      = 'C'
	msgCopyInResponse       = 'G'
	msgDataRow              = 'D'
	msgEmptyQuery           = 'I'
	msgError                = 'E'
	msgNoData               = 'n'
	msgNotice               = 'N'
	msgNotification         = 'A'
	msgParameterDescription = 't'
	msgParameterStatus      = 'S'
	msgParseComplete        = '1'
	msgPortalSuspended      = 's'
	msgReady                = 'Z'
	msgRowDescription       = 'T'
)

// endsRequest reports whether the server answers a message of this type with ReadyForQuery.
func endsRequest(kind byte) bool {
	return kind == msgSync || kind == msgQuery || kind == msgFunctionCall
}

// What a Describe or a Close is of.
const (
	ofStatement = 'S'
	ofPortal    = 'P'
)

const (
	smallBufferBytes = 8 << 10
	largeBufferBytes = 256 << 10
)

var largeBuffers = sync.Pool{New: func() any { return new([largeBufferBytes]byte) }}

// reader buffers one direction. Slices of unread are valid until the next fill or shrink.
type reader struct {
	conn       net.Conn
	buf, small []byte
	start, end int
}

func newReader(conn net.Conn) reader {
	buf := make([]byte, smallBufferBytes)
	return reader{conn: conn, buf: buf, small: buf}
}

func (r *reader) unread() []byte { return r.buf[r.start:r.end] }

func (r *reader) consume(n int) { r.start += n }

// fill reads once. The buffer grows when the last read filled it, so memory follows the bytes that
// have arrived and never a length that a peer claims.
func (r *reader) fill() error {
	unread := r.unread()
	switch {
	case r.end == len(r.buf) && len(r.buf) < largeBufferBytes:
		r.move(largeBuffers.Get().(*[largeBufferBytes]byte)[:])
	case len(unread) == len(r.buf):
		r.move(make([]byte, 2*len(r.buf)))
	case r.start > 0:
		r.start, r.end = 0, copy(r.buf, unread)
	}
	n, err := r.conn.Read(r.buf[r.end:])
	r.end += n
	if n > 0 {
		return nil
	}
	return err
}

// shrink gives a large buffer back, if what is unread fits the small one with room to spare.
func (r *reader) shrink() {
	if len(r.buf) > smallBufferBytes && r.end-r.start < smallBufferBytes/2 {
		r.move(r.small)
	}
}

func (r *reader) move(to []byte) {
	old := r.buf
	r.start, r.end, r.buf = 0, copy(to, r.unread()), to
	if len(old) == largeBufferBytes {
		largeBuffers.Put((*[largeBufferBytes]byte)(old))
	}
}

func (r *reader) discard(n int) error { return r.pass(n, func([]byte) {}) }

// pass hands the next n bytes on as they arrive.
func (r *reader) pass(n int, to func([]byte)) error {
	for {
		k := min(n, len(r.unread()))
		to(r.unread()[:k])
		r.consume(k)
		if n -= k; n == 0 {
			return nil
		}
		if err := r.fill(); err != nil {
			return err
		}
	}
}

// header reads a message's type and whole size. A size below headerBytes is malformed.
func header(b []byte) (kind byte, size int) {
	return b[0], 1 + int(int32(binary.BigEndian.Uint32(b[1:])))
}

// appendMessage frames the concatenation of pieces.
func appendMessage(dst []byte, kind byte, pieces ...[]byte) []byte {
	at := len(dst)
	dst = append(dst, kind, 0, 0, 0, 0)
	for _, piece := range pieces {
		dst = append(dst, piece...)
	}
	binary.BigEndian.PutUint32(dst[at+1:], uint32(len(dst)-at-1))
	return dst
}

func cstring(s string) []byte { return append([]byte(s), 0) }

// fields walks a message's body without copying it. After a read past the end, every read gives
// nothing and done reports false.
type fields struct {
	rest []byte
	bad  bool
}

func (f *fields) take(n int) []byte {
	if n < 0 || n > len(f.rest) {
		f.rest, f.bad = nil, true
		return nil
	}
	taken := f.rest[:n:n]
	f.rest = f.rest[n:]
	return taken
}

func (f *fields) cstring() []byte {
	text := f.take(bytes.IndexByte(f.rest, 0))
	f.take(1)
	return text
}

func (f *fields) count() int {
	if b := f.take(2); b != nil {
		return int(binary.BigEndian.Uint16(b))
	}
	return 0
}

func (f *fields) int32() int {
	if b := f.take(4); b != nil {
		return int(int32(binary.BigEndian.Uint32(b)))
	}
	return 0
}

// value reads a value with its length; nil is NULL.
func (f *fields) value() []byte {
	if n := f.int32(); n != -1 {
		return f.take(n)
	}
	return nil
}

func (f *fields) oids() []uint32 {
	raw := f.take(4 * f.count())
	if len(raw) == 0 {
		return nil
	}
	oids := make([]uint32, len(raw)/4)
	for i := range oids {
		oids[i] = binary.BigEndian.Uint32(raw[4*i:])
	}
	return oids
}

func (f *fields) done() bool { return !f.bad && len(f.rest) == 0 }

// formats is a list of format codes as Bind sends it: none, one for all, or one each.
type formats []byte

func (f formats) binary(i int) bool {
	if len(f) == 2 {
		i = 0
	}
	return 2*i+1 < len(f) && f[2*i+1] == 1
}

// arguments are the values of a Bind or a FunctionCall, still in the client's bytes.
type arguments struct {
	formats formats
	count   int
	raw     []byte
}

func (f *fields) arguments() arguments {
	a := arguments{formats: f.take(2 * f.count()), count: f.count()}
	all := f.rest
	for i := 0; i < a.count && !f.bad; i++ {
		f.value()
	}
	if f.bad || len(a.formats) > 2 && len(a.formats) != 2*a.count {
		f.bad = true
		return arguments{}
	}
	a.raw = all[:len(all)-len(f.rest)]
	return a
}

// values appends each value to dst; nil is NULL.
func (a arguments) values(dst [][]byte) [][]byte {
	f := fields{rest: a.raw}
	for range a.count {
		dst = append(dst, f.value())
	}
	return dst
}

// bind is a Bind message's body.
type bind struct {
	portal, statement []byte
	arguments
	results formats
	// tail is all that follows the two names.
	tail []byte
}

func parseBind(body []byte) (bind, bool) {
	f := fields{rest: body}
	b := bind{portal: f.cstring(), statement: f.cstring()}
	b.tail = f.rest
	b.arguments = f.arguments()
	b.results = f.take(2 * f.count())
	return b, f.done()
}
