package mysqlwire

import (
	"bytes"
	"encoding/binary"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/engine"
)

const nullCell = 0xfb

var errMalformed = engine.Deny(engine.BadProtocol, "the client sent a malformed packet")

// fields reads a payload from the front. Reading past its end gives zeros and sets short.
type fields struct {
	rest  []byte
	short bool
}

func (f *fields) bytes(n uint64) []byte {
	if n > uint64(len(f.rest)) {
		f.rest, f.short = nil, true
		return nil
	}
	taken := f.rest[:n:n]
	f.rest = f.rest[n:]
	return taken
}

// uint reads an integer of n bytes.
func (f *fields) uint(n uint64) uint64 { return mysql.FixedLengthInt(f.bytes(n)) }

// length reads a length-encoded integer.
func (f *fields) length() uint64 {
	switch first := f.uint(1); first {
	case 0xfc:
		return f.uint(2)
	case 0xfd:
		return f.uint(3)
	case 0xfe:
		return f.uint(8)
	case nullCell, 0xff:
		f.rest, f.short = nil, true
		return 0
	default:
		return first
	}
}

// counted reads a length-encoded string.
func (f *fields) counted() []byte { return f.bytes(f.length()) }

// terminated reads up to a NUL or the end.
func (f *fields) terminated() string {
	text, rest, _ := bytes.Cut(f.rest, []byte{0})
	f.rest = rest
	return string(text)
}

func appendCounted(dst, text []byte) []byte {
	return append(mysql.AppendLengthEncodedInteger(dst, uint64(len(text))), text...)
}

func okPayload(status uint16) []byte {
	return append(binary.LittleEndian.AppendUint16([]byte{mysql.OK_HEADER, 0, 0}, status), 0, 0)
}

func errorPayload(failure *mysql.MyError) []byte {
	payload := binary.LittleEndian.AppendUint16([]byte{mysql.ERR_HEADER}, failure.Code)
	return append(payload, "#"+failure.State+failure.Message...)
}

func parseError(payload []byte) *mysql.MyError {
	f := fields{rest: payload[1:]}
	failure := &mysql.MyError{Code: uint16(f.uint(2)), State: mysql.DEFAULT_MYSQL_STATE}
	if len(f.rest) > 5 && f.rest[0] == '#' {
		failure.State = string(f.bytes(6)[1:])
	}
	failure.Message = string(f.rest)
	return failure
}
