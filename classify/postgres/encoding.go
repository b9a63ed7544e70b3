package postgres

import (
	"fmt"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
)

// encodings holds every name and alias of the client encodings that the proxy reads as the server
// does. With SQL_ASCII the server converts nothing, so the text is taken as UTF-8.
var encodings = func() map[string]encoding.Encoding {
	byName := map[string]encoding.Encoding{}
	for names, charset := range map[string]encoding.Encoding{
		"utf8 unicode sqlascii":   nil,
		"latin1 iso88591":         charmap.ISO8859_1,
		"latin2 iso88592":         charmap.ISO8859_2,
		"latin3 iso88593":         charmap.ISO8859_3,
		"latin4 iso88594":         charmap.ISO8859_4,
		"iso88595":                charmap.ISO8859_5,
		"iso88596":                charmap.ISO8859_6,
		"iso88597":                charmap.ISO8859_7,
		"iso88598":                charmap.ISO8859_8,
		"latin5 iso88599":         charmap.ISO8859_9,
		"latin6 iso885910":        charmap.ISO8859_10,
		"latin7 iso885913":        charmap.ISO8859_13,
		"latin8 iso885914":        charmap.ISO8859_14,
		"latin9 iso885915":        charmap.ISO8859_15,
		"latin10 iso885916":       charmap.ISO8859_16,
		"koi8 koi8r":              charmap.KOI8R,
		"koi8u":                   charmap.KOI8U,
		"win866 windows866 alt":   charmap.CodePage866,
		"win874 windows874":       charmap.Windows874,
		"win1250 windows1250":     charmap.Windows1250,
		"win1251 windows1251 win": charmap.Windows1251,
		"win1252 windows1252":     charmap.Windows1252,
		"win1253 windows1253":     charmap.Windows1253,
		"win1254 windows1254":     charmap.Windows1254,
		"win1255 windows1255":     charmap.Windows1255,
		"win1256 windows1256":     charmap.Windows1256,
		"win1257 windows1257":     charmap.Windows1257,
		"win1258 windows1258 abc tcvn tcvn5712 vscii": charmap.Windows1258,
	} {
		for name := range strings.FieldsSeq(names) {
			byName[name] = charset
		}
	}
	return byName
}()

// Encoding finds a client encoding by any name that the server accepts for it. It is nil for UTF8
// and SQL_ASCII. Other multibyte encodings are an error: a byte inside one of their characters can
// look like a quote or a backslash.
func Encoding(name string) (encoding.Encoding, error) {
	charset, ok := encodings[strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return -1
	}, lower(name))]
	if !ok {
		return nil, fmt.Errorf("client_encoding %.40q is not supported; use UTF8 or a single-byte encoding", name)
	}
	return charset, nil
}
