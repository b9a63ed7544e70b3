package activity

import (
	"bytes"
	"crypto/sha256"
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
	// longTextBytes is the size from which a request's texts are written once, not with each state.
	longTextBytes = 2 << 10
)

// stored gives an entry as the log keeps it, without what only a card may show.
func stored(e *Entry) Entry {
	s := *e
	s.Time, s.Editable, s.Rules = e.Time.UTC(), "", nil
	s.Statements, s.Original = storedStatements(e.Statements), storedStatements(e.Original)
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
		out[i] = Statement{SQL: validText(s.SQL), Body: validText(s.Body), Params: append([]*string{}, s.Params...), Outcome: s.Outcome}
		for j, param := range s.Params {
			if param != nil && !utf8.ValidString(*param) {
				out[i].Params[j] = new(validText(*param))
			}
		}
		if s.Impact != nil {
			out[i].Impact = new(*s.Impact)
			out[i].Impact.Sample = nil
		}
	}
	return out
}

// validText spells a byte that is not UTF-8 as \xNN, where JSON would lose it.
func validText(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	var out []byte
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 {
			out = append(out, '\\', 'x', hexDigits[text[0]>>4], hexDigits[text[0]&15])
		} else {
			out = append(out, text[:size]...)
		}
		text = text[size:]
	}
	return string(out)
}

// textKey names the long texts of one request's Statements or Original. It is zero for short ones.
type textKey [sha256.Size]byte

func keyOf(id, field string, statements []Statement) (key textKey) {
	if textBytes(statements) < longTextBytes {
		return key
	}
	sum := sha256.New()
	_, _ = fmt.Fprintf(sum, "%q %s", id, field)
	for _, s := range statements {
		_, _ = fmt.Fprint(sum, " ", len(s.Params))
	}
	eachText(statements, func(text *string) {
		if text == nil {
			sum.Write([]byte(";"))
		} else {
			_, _ = fmt.Fprintf(sum, ";%d:", len(*text))
			sum.Write([]byte(*text))
		}
	})
	return textKey(sum.Sum(nil))
}

func textBytes(statements []Statement) (size int) {
	eachText(statements, func(text *string) {
		if text != nil {
			size += len(*text)
		}
	})
	return size
}

func eachText(statements []Statement, visit func(*string)) {
	for i := range statements {
		visit(&statements[i].SQL)
		visit(&statements[i].Body)
		for _, param := range statements[i].Params {
			visit(param)
		}
	}
}

// withoutTexts keeps what may change between a request's records.
func withoutTexts(statements []Statement) []Statement {
	out := make([]Statement, len(statements))
	for i, s := range statements {
		out[i].Impact, out[i].Outcome = s.Impact, s.Outcome
	}
	return out
}

// restoreTexts undoes withoutTexts, and reports whether earlier fits.
func restoreTexts(statements, earlier []Statement) bool {
	if len(earlier) != len(statements) {
		return false
	}
	for i, s := range earlier {
		s.Impact, s.Outcome = statements[i].Impact, statements[i].Outcome
		statements[i] = s
	}
	return true
}

// marshal leaves <, > and & as they are, so that the files can be searched for SQL as it was written.
func marshal(v any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}
