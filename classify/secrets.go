package classify

import (
	"iter"
	"slices"
	"strconv"
	"strings"
)

const (
	hiddenLiteral = "'***'"
	// maxCodeDepth is how many levels of code within strings are searched.
	maxCodeDepth = 4
	// quotedBytes is how much of a secret's start shows that a message quotes it. Servers cut long values short.
	quotedBytes = 6
)

// Lexer cuts texts as one session's server would.
type Lexer interface {
	Tokens(sql string) iter.Seq[Token]
}

// Secrets finds the values that go to a password-like column or setting, or to a function that hashes
// or encrypts. It keeps nothing of a text, so the verdict that has it can be cached.
type Secrets struct {
	dialect Dialect
	lexer   Lexer
	// executes says that the arguments of EXECUTE go to a statement that takes a secret.
	executes bool
}

// Masking is a text without its secrets.
type Masking struct {
	SQL string
	// Params has the indexes of the bound values that are secret.
	Params map[int]bool
	// Values are the literals that were hidden, without their quotes.
	Values []string
}

// NoteSecrets sets Secrets if a text of this shape may hold any, and hides them in Masked too.
func (v *Verdict) NoteSecrets(sql string, dialect Dialect, lexer Lexer) {
	s := &Secrets{dialect: dialect, lexer: lexer}
	searched := map[string]bool{}
	for i := range v.Statements {
		if statement := &v.Statements[i]; statement.Control == Execute && !searched[statement.Body] {
			searched[statement.Body] = true
			body := s.Mask(statement.Body)
			s.executes = s.executes || len(body.Params) > 0
			if body.Found() {
				v.Secrets = s
			}
		}
	}
	if f := s.search(sql, nil, 0); len(f.found) > 0 || f.setsByName {
		v.Secrets = s
	}
	if v.Masked != "" {
		v.Masked = s.Mask(v.Masked).SQL
	}
}

// Mask hides the secrets in a text. Nil Secrets find none.
func (s *Secrets) Mask(sql string) Masking { return s.MaskBound(sql, nil) }

// Bound gives the value of a placeholder, counted from 0, if it has one.
type Bound func(index int) (value string, known bool)

// MaskBound is Mask for a text whose values are known, so that a bound JSON key need not be taken for a secret's.
func (s *Secrets) MaskBound(sql string, bound Bound) Masking {
	if s == nil {
		return Masking{SQL: sql}
	}
	return s.mask(sql, bound, 0)
}

func (s *Secrets) mask(sql string, bound Bound, depth int) Masking {
	f := s.search(sql, bound, depth)
	if len(f.found) == 0 {
		return Masking{SQL: sql}
	}
	slices.SortStableFunc(f.found, func(a, b value) int { return a.start - b.start })
	m := Masking{Params: map[int]bool{}}
	var out strings.Builder
	copied := 0
	for _, v := range f.found {
		switch {
		case v.param > 0:
			m.Params[v.param-1] = true
		case v.start >= copied:
			out.WriteString(sql[copied:v.start])
			copied = v.end
			head, body, tail := unquote(sql[v.start:v.end])
			if v.code == nil {
				out.WriteString(hiddenLiteral)
				m.Values = append(m.Values, body)
			} else {
				out.WriteString(head + requote(v.code.SQL, tail) + tail)
				m.Values = append(m.Values, v.code.Values...)
			}
		}
	}
	m.SQL = out.String() + sql[copied:]
	return m
}

// Found reports whether the text has a secret, written out or bound.
func (m Masking) Found() bool { return len(m.Params)+len(m.Values) > 0 }

// Quotes reports whether a message, such as a server's error, may quote one of the values.
func Quotes(message string, values []string) bool {
	message = strings.ToLower(message)
	return message != "" && slices.ContainsFunc(values, func(value string) bool {
		start := value[:min(len(value), quotedBytes)]
		// A message may spell these characters in another way.
		respelled := strings.ContainsFunc(start, func(r rune) bool { return r < ' ' || r > '~' || r == '\\' || r == '\'' || r == '"' })
		return respelled || start != "" && strings.Contains(message, strings.ToLower(start))
	})
}

// unquote takes a literal or a quoted name apart. The closing quote may be missing.
func unquote(text string) (head, body, tail string) {
	switch open := strings.IndexAny(text, "'\"`$"); {
	case open < 0 || text[open] == '$' && open > 0:
		return "", text, ""
	case text[open] == '$':
		head = text[:strings.IndexByte(text[1:], '$')+2]
		tail = head
	default:
		head, tail = text[:open+1], text[open:open+1]
	}
	body = strings.TrimSuffix(text[len(head):], tail)
	if len(tail) == 1 {
		body = strings.ReplaceAll(strings.ReplaceAll(body, tail+tail, tail), `\`+tail, tail)
	}
	return head, body, tail
}

func requote(body, quote string) string {
	if len(quote) != 1 {
		return body
	}
	return strings.ReplaceAll(body, quote, quote+quote)
}

// paramNumber gives the number of $1, or for a question mark its place among them.
func paramNumber(text string, place int) int {
	if n, err := strconv.Atoi(text[1:]); err == nil {
		return n
	}
	return place
}
