package classify

import (
	"bytes"
	"encoding/hex"
	"strconv"
	"unicode/utf8"
)

const (
	maxSpeakerBytes = 128
	maxPurposeBytes = 2000
)

// Claim is what an agent says of itself in a sqlcommenter comment at either end of a text, as in
// /*speaker='analyst',tokens='420'*/. It has its own storage, so that reading one allocates nothing.
type Claim struct {
	name    [maxSpeakerBytes]byte
	length  int
	tokens  int64
	counted bool
	// purpose is still escaped, and is borrowed from the text.
	purpose []byte
}

// Speaker is empty if none was claimed.
func (c *Claim) Speaker() []byte { return c.name[:c.length] }

// Purpose is empty if none was claimed. The text that was read must not have changed since.
func (c *Claim) Purpose() string {
	var buffer [maxPurposeBytes]byte
	if n, ok := unescape(buffer[:], c.purpose); ok {
		return string(buffer[:n])
	}
	return ""
}

// Tokens reports false if no count was claimed.
func (c *Claim) Tokens() (int64, bool) { return c.tokens, c.counted }

// Read looks only at the ends of a text, where a comment cannot be part of a string. Later comments
// win, and a value that is malformed or too long is ignored.
func (c *Claim) Read(sql []byte) {
	for {
		rest, opened := bytes.CutPrefix(bytes.TrimSpace(sql), []byte("/*"))
		if !opened {
			break
		}
		var comment []byte
		comment, sql, _ = bytes.Cut(rest, []byte("*/"))
		c.readPairs(comment)
	}
	end := len(sql)
	for {
		rest, closed := bytes.CutSuffix(bytes.TrimRight(sql[:end], " \t\r\n;"), []byte("*/"))
		if !closed {
			break
		}
		start := bytes.LastIndex(rest, []byte("/*"))
		if start < 0 {
			break
		}
		end = start
	}
	for tail := sql[end:]; len(tail) > 0; {
		var comment []byte
		_, tail, _ = bytes.Cut(tail, []byte("/*"))
		comment, tail, _ = bytes.Cut(tail, []byte("*/"))
		c.readPairs(comment)
	}
}

// readPairs reads key='value' pairs up to the first thing that is not one.
func (c *Claim) readPairs(text []byte) {
	for {
		key, rest, _ := bytes.Cut(text, []byte("="))
		rest, quoted := bytes.CutPrefix(bytes.TrimSpace(rest), []byte("'"))
		end := closingQuote(rest)
		if !quoted || end < 0 {
			return
		}
		var buffer [maxSpeakerBytes]byte
		switch string(bytes.Trim(key, ", \t\r\n")) {
		case "speaker":
			if n, ok := unescape(buffer[:], rest[:end]); ok {
				c.name, c.length = buffer, n
			}
		case "purpose":
			c.purpose = rest[:end]
		case "tokens":
			if n, err := strconv.ParseUint(string(rest[:min(end, 32)]), 10, 53); err == nil {
				c.tokens, c.counted = int64(n), true
			}
		}
		text = rest[end+1:]
	}
}

func closingQuote(text []byte) int {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '\'':
			return i
		}
	}
	return -1
}

// unescape undoes sqlcommenter's URL encoding and its \' for a quote.
func unescape(dst, text []byte) (n int, ok bool) {
	for ; len(text) > 0; n++ {
		switch {
		case n == len(dst):
			return 0, false
		case text[0] == '%':
			if _, err := hex.Decode(dst[n:], text[1:min(3, len(text))]); err != nil || len(text) < 3 {
				return 0, false
			}
			text = text[3:]
		case text[0] == '\\' && len(text) > 1:
			dst[n], text = text[1], text[2:]
		default:
			dst[n], text = text[0], text[1:]
		}
	}
	return n, utf8.Valid(dst[:n])
}
