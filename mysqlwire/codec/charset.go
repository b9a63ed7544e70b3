package codec

import (
	"encoding/hex"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// Encodings has the character sets that are not read as UTF-8. The wide ones serve results only.
var Encodings = map[string]encoding.Encoding{
	"latin1": charmap.Windows1252, "latin2": charmap.ISO8859_2, "latin5": charmap.ISO8859_9,
	"latin7": charmap.ISO8859_13, "greek": charmap.ISO8859_7, "hebrew": charmap.ISO8859_8,
	"cp1250": charmap.Windows1250, "cp1251": charmap.Windows1251, "cp1256": charmap.Windows1256,
	"cp1257": charmap.Windows1257, "cp850": charmap.CodePage850, "cp852": charmap.CodePage852,
	"cp866": charmap.CodePage866, "koi8r": charmap.KOI8R, "koi8u": charmap.KOI8U,
	"macroman": charmap.Macintosh, "tis620": charmap.Windows874,
	"ucs2":    unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	"utf16":   unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	"utf16le": unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
	"utf32":   utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM),
}

// AppendText appends text of a character set as UTF-8, or in hex if it is no text.
func AppendText(dst, text []byte, charset string) []byte {
	if from := Encodings[charset]; from != nil {
		if decoded, err := from.NewDecoder().Bytes(text); err == nil {
			return append(dst, decoded...)
		}
	}
	if utf8.Valid(text) {
		return append(dst, text...)
	}
	return AppendHex(dst, text)
}

// AppendHex appends bytes as a hexadecimal literal.
func AppendHex(dst, data []byte) []byte { return hex.AppendEncode(append(dst, "0x"...), data) }

// ToUTF8 gives a message of the server's as UTF-8.
func ToUTF8(text, charset string) string {
	if utf8.ValidString(text) {
		return text
	}
	return string(AppendText(nil, []byte(text), charset))
}

// FromUTF8 gives a message of the proxy's in a client's character set.
func FromUTF8(text, charset string) string {
	if to := Encodings[charset]; to != nil {
		if encoded, err := encoding.ReplaceUnsupported(to.NewEncoder()).String(text); err == nil {
			return encoded
		}
	}
	return text
}
