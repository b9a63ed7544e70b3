package audit

import (
	"strconv"
	"time"
	"unicode/utf8"
)

const hexDigits = "0123456789abcdef"

// verbatim marks the ASCII bytes that a JSON string holds as they are.
var verbatim = func() (table [256]bool) {
	for c := ' '; c < utf8.RuneSelf; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

// appendString writes a JSON string. Like activity.ValidText, it spells a byte that is not UTF-8 as \xNN,
// where the libraries would lose it.
func appendString(dst, text []byte) []byte {
	dst = append(dst, '"')
	kept := 0
	for i := 0; i < len(text); i++ {
		c := text[i]
		if verbatim[c] {
			continue
		}
		if _, size := utf8.DecodeRune(text[i:]); size > 1 {
			i += size - 1
			continue
		}
		dst, kept = append(dst, text[kept:i]...), i+1
		switch {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c == '\n':
			dst = append(dst, `\n`...)
		case c == '\t':
			dst = append(dst, `\t`...)
		case c < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hexDigits[c>>4], hexDigits[c&15])
		default:
			dst = append(dst, '\\', '\\', 'x', hexDigits[c>>4], hexDigits[c&15])
		}
	}
	return append(append(dst, text[kept:]...), '"')
}

func appendMilliseconds(dst []byte, d time.Duration) []byte {
	micros := max(d.Microseconds(), 0)
	return appendThreeDigits(append(strconv.AppendInt(dst, micros/1000, 10), '.'), micros%1000)
}

func appendThreeDigits(dst []byte, n int64) []byte {
	return append(dst, byte('0'+n/100), byte('0'+n/10%10), byte('0'+n%10))
}

// clock writes times in RFC 3339, and works out the date only once a second.
type clock struct {
	second int64
	text   []byte
}

func (c *clock) append(dst []byte, unixMicro int64) []byte {
	unixMicro = max(unixMicro, 0)
	if second := unixMicro / 1e6; second != c.second || c.text == nil {
		c.second, c.text = second, time.Unix(second, 0).UTC().AppendFormat(c.text[:0], "2006-01-02T15:04:05.")
	}
	dst = appendThreeDigits(append(dst, c.text...), unixMicro/1000%1000)
	return append(appendThreeDigits(dst, unixMicro%1000), 'Z')
}
