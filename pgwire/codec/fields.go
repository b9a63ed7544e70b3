package codec

import (
	"bytes"
	"encoding/binary"
)

// Fields walks a message's body without copying it. After a read past the end, every read gives
// nothing and Done reports false.
type Fields struct {
	Rest []byte
	Bad  bool
}

// Take reads n bytes.
func (f *Fields) Take(n int) []byte {
	if n < 0 || n > len(f.Rest) {
		f.Rest, f.Bad = nil, true
		return nil
	}
	taken := f.Rest[:n:n]
	f.Rest = f.Rest[n:]
	return taken
}

// CString reads a string up to its NUL.
func (f *Fields) CString() []byte {
	text := f.Take(bytes.IndexByte(f.Rest, 0))
	f.Take(1)
	return text
}

// Count reads an unsigned 16-bit integer.
func (f *Fields) Count() int {
	if b := f.Take(2); b != nil {
		return int(binary.BigEndian.Uint16(b))
	}
	return 0
}

// Int32 reads a signed 32-bit integer.
func (f *Fields) Int32() int {
	if b := f.Take(4); b != nil {
		return int(int32(binary.BigEndian.Uint32(b)))
	}
	return 0
}

// Value reads a value with its length; nil is NULL.
func (f *Fields) Value() []byte {
	if n := f.Int32(); n != -1 {
		return f.Take(n)
	}
	return nil
}

// OIDs reads a count and that many OIDs.
func (f *Fields) OIDs() []uint32 {
	raw := f.Take(4 * f.Count())
	if len(raw) == 0 {
		return nil
	}
	oids := make([]uint32, len(raw)/4)
	for i := range oids {
		oids[i] = binary.BigEndian.Uint32(raw[4*i:])
	}
	return oids
}

// Done reports whether the body has been read exactly to its end.
func (f *Fields) Done() bool { return !f.Bad && len(f.Rest) == 0 }
