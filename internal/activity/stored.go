package activity

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// A card lists its transaction's earlier writes, each of which has a record of its own. Bounding
	// the copies keeps a long transaction's log from growing with the square of its length.
	maxEarlierWrites     = 20
	maxEarlierWriteBytes = 200
	// LongTextBytes is the size from which a request's texts are written once, not with each state.
	LongTextBytes = 2 << 10
)

// Stored gives the entry as the record keeps it, without what only a card may show.
func (e *Entry) Stored() Entry {
	s := *e
	s.Time, s.Editable, s.Rules = e.Time.UTC(), "", nil
	s.Statements = storedStatements(e.Statements)
	if e.Original != nil {
		s.Original = storedStatements(e.Original)
	}
	if t := e.Transaction; t != nil {
		writes := slices.Clone(t.Writes[max(len(t.Writes)-maxEarlierWrites, 0):])
		for i, w := range writes {
			if len(w.SQL) > maxEarlierWriteBytes {
				writes[i].SQL = strings.ToValidUTF8(w.SQL[:maxEarlierWriteBytes], "") + "…"
			}
		}
		s.Transaction = &Transaction{Began: t.Began, Writes: writes}
	}
	return s
}

func storedStatements(statements []Statement) []Statement {
	out := make([]Statement, len(statements))
	for i, s := range statements {
		out[i] = s
		out[i].SQL, out[i].Body, out[i].Params = ValidText(s.SQL), ValidText(s.Body), append([]*string{}, s.Params...)
		for j, param := range s.Params {
			if param != nil && !utf8.ValidString(*param) {
				out[i].Params[j] = new(ValidText(*param))
			}
		}
		if s.Impact != nil {
			out[i].Impact = new(*s.Impact)
			out[i].Impact.Sample = nil
		}
	}
	return out
}

// ValidText spells a byte that is not UTF-8 as \xNN, where JSON would lose it.
func ValidText(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	var out []byte
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 {
			out = fmt.Appendf(out, `\x%02x`, text[0])
		} else {
			out = append(out, text[:size]...)
		}
		text = text[size:]
	}
	return string(out)
}

// TextBytes is the size of the statements' SQL and values.
func TextBytes(statements []Statement) (size int) {
	for _, s := range statements {
		size += len(s.SQL) + len(s.Body)
		for _, param := range s.Params {
			if param != nil {
				size += len(*param)
			}
		}
	}
	return size
}

// HasLongText reports whether the entry's SQL and values are long enough to be stored once, and not
// with each of its states.
func (e *Entry) HasLongText() bool {
	return TextBytes(e.Statements)+TextBytes(e.Original) >= LongTextBytes
}

// WithoutText keeps of statements what may change between a request's states.
func WithoutText(statements []Statement) []Statement {
	out := slices.Clone(statements)
	for i := range out {
		out[i].SQL, out[i].Body, out[i].Params = "", "", nil
	}
	return out
}

// WithText undoes WithoutText. It gives the statements as they are if texts does not fit them.
func WithText(statements, texts []Statement) []Statement {
	out := slices.Clone(statements)
	if len(texts) == len(out) {
		for i, s := range texts {
			out[i].SQL, out[i].Body, out[i].Params = s.SQL, s.Body, s.Params
		}
	}
	return out
}

// Marshal gives JSON that leaves <, > and & as they are, so that it can be searched for SQL as it was written.
func Marshal(v any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}
