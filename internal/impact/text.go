package impact

import (
	"iter"
	"strings"
)

// maxTokens bounds the memory that one statement takes.
const maxTokens = 200_000

// text is a statement's tokens.
type text struct {
	code code
	// moreRows counts the rows of a long VALUES list that are left out of code.
	moreRows int64
	// tooLong says that code is only the statement's start.
	tooLong bool
}

// collect reads one statement. Past the rows that a sample shows, a VALUES list is only counted.
func collect(tokens iter.Seq[token]) text { return collectRows(tokens, sampleRows) }

func collectRows(tokens iter.Seq[token], rows int) (s text) {
	var depth, commas int
	var listing bool
	for t := range tokens {
		if depth == 0 {
			switch {
			case t.is(";"):
				continue
			case t.is("values", "value") && s.code.at(0).is("insert", "replace"):
				listing, commas = true, 0
			case listing && t.is(","):
				if commas++; commas >= rows {
					s.moreRows++
				}
			case !t.is("(", "row"):
				listing = false
			}
		}
		depth += t.nesting()
		if listing && commas >= rows {
			continue
		}
		if len(s.code) == maxTokens {
			s.tooLong = true
			break
		}
		if t.kind == keyword && startsNoClause(t, s.code.at(len(s.code)-1)) {
			t.kind = identifier
		}
		s.code = append(s.code, t)
	}
	return s
}

// startsNoClause spots labels, IS DISTINCT FROM and index hints, whose words look like a clause's.
func startsNoClause(word, previous token) bool {
	return previous.is(".", "as") || previous.is("distinct") && word.is("from") ||
		previous.is("for") && word.is("join", "order", "group")
}

// withoutLocks drops the locking clauses of queries, and reports whether one skipped locked rows.
func withoutLocks(c code) (kept code, skips bool) {
	inQuery := []bool{false}
	for len(c) > 0 {
		top := len(inQuery) - 1
		switch {
		case c[0].nesting() > 0:
			inQuery = append(inQuery, false)
		case c[0].nesting() < 0 && top > 0:
			inQuery = inQuery[:top]
		case c[0].is("select"):
			inQuery[top] = true
		case inQuery[top] && (c.starts("for") && c.at(1).is("update", "share", "no", "key") || c.starts("lock", "in")):
			var lock code
			lock, c = c.cut(")", "limit", "offset", "fetch", "on", "returning", "union")
			skips = skips || lock.has("skip", "locked")
			continue
		}
		kept, c = append(kept, c[0]), c[1:]
	}
	return kept, skips
}

// substitute puts an EXECUTE's arguments in the place of its body's placeholders.
func substitute(body code, arguments []code) (code, error) {
	var c code
	for _, t := range body {
		switch {
		case t.kind != placeholder:
			c = append(c, t)
		case t.param >= len(arguments):
			return nil, errUnreadable
		case len(c) > maxTokens:
			return nil, errTooLong
		default:
			c = append(c, compose("%", arguments[t.param])...)
		}
	}
	return c, nil
}

// unquote takes the quotes off a quoted word.
func unquote(word string) string {
	quote := word[len(word)-1:]
	_, inside, _ := strings.Cut(word[:len(word)-1], quote)
	return strings.ReplaceAll(inside, quote+quote, quote)
}

// quoted puts quotes around a name or a string.
func quoted(s, quote string) string {
	return quote + strings.ReplaceAll(s, quote, quote+quote) + quote
}
