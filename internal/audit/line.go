package audit

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"writegate/internal/activity"
)

// chunkBytes is how much of a long text is escaped at a time.
const chunkBytes = 64 << 10

// line is a record on its way to the chain. JSON can take six bytes for one of a request's, so long
// texts stay out of the object and are escaped as they are written.
type line struct {
	// object has marker, an index and marker again in the place of each of texts.
	object []byte
	marker string
	texts  []string
}

func newLine(b body) (l *line, err error) {
	l = &line{}
	if activity.TextBytes(b.Statements)+activity.TextBytes(b.Original) > chunkBytes {
		l.marker = rand.Text()
		b.Statements, b.Original = l.setAside(b.Statements), l.setAside(b.Original)
	}
	l.object, err = activity.Marshal(&b)
	return l, err
}

func (l *line) setAside(statements []activity.Statement) []activity.Statement {
	standIn := func(text string) string {
		if len(text) < activity.LongTextBytes {
			return text
		}
		l.texts = append(l.texts, text)
		return l.marker + strconv.Itoa(len(l.texts)-1) + l.marker
	}
	statements = slices.Clone(statements)
	for i := range statements {
		s := &statements[i]
		s.SQL, s.Body, s.Params = standIn(s.SQL), standIn(s.Body), slices.Clone(s.Params)
		for j, param := range s.Params {
			if param != nil {
				s.Params[j] = new(standIn(*param))
			}
		}
	}
	return statements
}

// seal writes the whole line and fills in to.Hash. A failure is the writer's to remember.
func (l *line) seal(w io.Writer, logged time.Time, to *link) {
	hash := sha256.New()
	hashed := io.MultiWriter(hash, w)
	fmt.Fprint(hashed, opening, logged.UTC().Format(time.RFC3339Nano), `",`)
	fields := l.object[1 : len(l.object)-1]
	for range l.texts {
		pieces := bytes.SplitN(fields, []byte(l.marker), 3)
		index, _ := strconv.Atoi(string(pieces[1]))
		_, _ = hashed.Write(pieces[0])
		writeEscaped(hashed, l.texts[index])
		fields = pieces[2]
	}
	_, _ = hashed.Write(fields)
	fmt.Fprintf(hashed, linkKey+`%d,"prev":%q`, to.Seq, to.Prev)
	to.Hash = fmt.Sprintf("%x", hash.Sum(nil))
	fmt.Fprint(w, hashKey, to.Hash, "\"}\n")
}

// writeEscaped writes the inside of a JSON string, for a text that is UTF-8.
func writeEscaped(w io.Writer, text string) {
	var chunk, quoted []byte
	for len(text) > 0 {
		n := min(len(text), chunkBytes)
		for n < len(text) && !utf8.RuneStart(text[n]) {
			n++
		}
		chunk, text = append(chunk[:0], text[:n]...), text[n:]
		quoted = appendString(quoted[:0], chunk)
		_, _ = w.Write(quoted[1 : len(quoted)-1])
	}
}
