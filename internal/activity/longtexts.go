package activity

import (
	"bytes"
	"crypto/rand"
	"io"
	"slices"
	"strconv"
	"unicode/utf8"
)

// chunkBytes is how much of a long text is escaped at a time.
const chunkBytes = 64 << 10

// LongTexts keeps an entry's long texts out of its JSON until that is written, since JSON can take six bytes
// for one of a request's. The JSON has a marker, an index and the marker again in the place of each.
type LongTexts struct {
	marker string
	texts  []string
}

// SetAside gives the entry with stand-ins for its long texts.
func (l *LongTexts) SetAside(e Entry) Entry {
	if TextBytes(e.Statements)+TextBytes(e.Original) > chunkBytes {
		l.marker = rand.Text()
		e.Statements, e.Original, e.Editable = l.statements(e.Statements), l.statements(e.Original), l.standIn(e.Editable)
	}
	return e
}

func (l *LongTexts) standIn(text string) string {
	if len(text) < LongTextBytes {
		return text
	}
	l.texts = append(l.texts, text)
	return l.marker + strconv.Itoa(len(l.texts)-1) + l.marker
}

func (l *LongTexts) statements(statements []Statement) []Statement {
	statements = slices.Clone(statements)
	for i := range statements {
		s := &statements[i]
		s.SQL, s.Body, s.Params = l.standIn(s.SQL), l.standIn(s.Body), slices.Clone(s.Params)
		for j, param := range s.Params {
			if param != nil {
				s.Params[j] = new(l.standIn(*param))
			}
		}
	}
	return statements
}

// Write writes the JSON of an entry from SetAside, with its texts back in place. quote appends a JSON string.
// A failure is the writer's to remember.
func (l *LongTexts) Write(w io.Writer, encoded []byte, quote func(dst, text []byte) []byte) {
	var chunk, quoted []byte
	for range l.texts {
		pieces := bytes.SplitN(encoded, []byte(l.marker), 3)
		index, _ := strconv.Atoi(string(pieces[1]))
		_, _ = w.Write(pieces[0])
		for text := l.texts[index]; len(text) > 0; {
			n := min(len(text), chunkBytes)
			for n < len(text) && !utf8.RuneStart(text[n]) {
				n++
			}
			chunk, text = append(chunk[:0], text[:n]...), text[n:]
			quoted = quote(quoted[:0], chunk)
			_, _ = w.Write(quoted[1 : len(quoted)-1])
		}
		encoded = pieces[2]
	}
	_, _ = w.Write(encoded)
}
