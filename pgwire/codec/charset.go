package codec

import (
	"unicode/utf8"

	"golang.org/x/text/encoding"
)

// Charset is a single-byte client encoding. nil is UTF-8.
type Charset struct{ encoding.Encoding }

// Decode gives text as UTF-8.
func (c *Charset) Decode(b []byte) []byte {
	if c == nil || IsASCII(b) {
		return b
	}
	decoded, _ := c.NewDecoder().Bytes(b) // single-byte decoders replace what they cannot map
	return decoded
}

// EncodeLossy encodes text, and replaces the characters that the encoding lacks.
func (c *Charset) EncodeLossy(text string) []byte {
	if c == nil {
		return []byte(text)
	}
	encoded, _ := encoding.ReplaceUnsupported(c.NewEncoder()).Bytes([]byte(text))
	return encoded
}

// IsASCII reports whether text reads the same in every supported encoding.
func IsASCII(b []byte) bool {
	for _, c := range b {
		if c >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
