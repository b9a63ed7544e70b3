package codec

import (
	"bytes"
	"encoding/binary"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/engine"
)

// NullCell stands for NULL in a text row.
const NullCell = 0xfb

// ErrMalformed refuses a packet that does not parse.
var ErrMalformed = engine.Deny(engine.BadProtocol, "the client sent a malformed packet")

// Fields reads a payload from the front. Reading past its end gives zeros and sets Short.
type Fields struct {
	Rest  []byte
	Short bool
}

// Bytes reads n bytes.
func (f *Fields) Bytes(n uint64) []byte {
	if n > uint64(len(f.Rest)) {
		f.Rest, f.Short = nil, true
		return nil
	}
	taken := f.Rest[:n:n]
	f.Rest = f.Rest[n:]
	return taken
}

// Uint reads an integer of n bytes.
func (f *Fields) Uint(n uint64) uint64 { return mysql.FixedLengthInt(f.Bytes(n)) }

// Length reads a length-encoded integer.
func (f *Fields) Length() uint64 {
	switch first := f.Uint(1); first {
	case 0xfc:
		return f.Uint(2)
	case 0xfd:
		return f.Uint(3)
	case 0xfe:
		return f.Uint(8)
	case NullCell, 0xff:
		f.Rest, f.Short = nil, true
		return 0
	default:
		return first
	}
}

// Counted reads a length-encoded string.
func (f *Fields) Counted() []byte { return f.Bytes(f.Length()) }

// Terminated reads up to a NUL or the end.
func (f *Fields) Terminated() string {
	text, rest, _ := bytes.Cut(f.Rest, []byte{0})
	f.Rest = rest
	return string(text)
}

// AppendCounted appends a length-encoded string.
func AppendCounted(dst, text []byte) []byte {
	return append(mysql.AppendLengthEncodedInteger(dst, uint64(len(text))), text...)
}

// OKPayload is an OK packet with no counts.
func OKPayload(status uint16) []byte {
	return append(binary.LittleEndian.AppendUint16([]byte{mysql.OK_HEADER, 0, 0}, status), 0, 0)
}

// ErrorPayload is an ERR packet.
func ErrorPayload(failure *mysql.MyError) []byte {
	payload := binary.LittleEndian.AppendUint16([]byte{mysql.ERR_HEADER}, failure.Code)
	return append(payload, "#"+failure.State+failure.Message...)
}

// ParseError reads an ERR packet.
func ParseError(payload []byte) *mysql.MyError {
	f := Fields{Rest: payload[1:]}
	failure := &mysql.MyError{Code: uint16(f.Uint(2)), State: mysql.DEFAULT_MYSQL_STATE}
	if len(f.Rest) > 5 && f.Rest[0] == '#' {
		failure.State = string(f.Bytes(6)[1:])
	}
	failure.Message = string(f.Rest)
	return failure
}
