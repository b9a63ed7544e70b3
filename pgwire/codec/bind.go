package codec

import (
	"encoding/binary"
)

// Formats is a list of format codes as Bind sends it: none, one for all, or one each.
type Formats []byte

// Binary reports whether value i is in binary format.
func (f Formats) Binary(i int) bool {
	if len(f) == 2 {
		i = 0
	}
	return 2*i+1 < len(f) && f[2*i+1] == 1
}

// Arguments are the values of a Bind or a FunctionCall, still in the client's bytes.
type Arguments struct {
	Formats Formats
	Count   int
	raw     []byte
}

// Arguments reads format codes and the values that follow them.
func (f *Fields) Arguments() Arguments {
	a := Arguments{Formats: f.Take(2 * f.Count()), Count: f.Count()}
	all := f.Rest
	for i := 0; i < a.Count && !f.Bad; i++ {
		f.Value()
	}
	if f.Bad || len(a.Formats) > 2 && len(a.Formats) != 2*a.Count {
		f.Bad = true
		return Arguments{}
	}
	a.raw = all[:len(all)-len(f.Rest)]
	return a
}

// Values appends each value to dst; nil is NULL.
func (a Arguments) Values(dst [][]byte) [][]byte {
	f := Fields{Rest: a.raw}
	for range a.Count {
		dst = append(dst, f.Value())
	}
	return dst
}

// Bind is a Bind message's body.
type Bind struct {
	Portal, Statement []byte
	Arguments
	Results Formats
	// Tail is all that follows the two names.
	Tail []byte
}

// ParseBind reads a Bind's body, and reports whether it is well formed.
func ParseBind(body []byte) (Bind, bool) {
	f := Fields{Rest: body}
	b := Bind{Portal: f.CString(), Statement: f.CString()}
	b.Tail = f.Rest
	b.Arguments = f.Arguments()
	b.Results = f.Take(2 * f.Count())
	return b, f.Done()
}

// ParseBody makes the body of a Parse. cname ends with its NUL.
func ParseBody(cname, sql []byte, types []uint32) []byte {
	body := append(append(append([]byte(nil), cname...), sql...), 0)
	body = binary.BigEndian.AppendUint16(body, uint16(len(types)))
	for _, oid := range types {
		body = binary.BigEndian.AppendUint32(body, oid)
	}
	return body
}
