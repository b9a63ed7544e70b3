package postgres

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"writegate/classify"
)

// Limits, which the manual states.
const (
	// maxDepth bounds the nesting of brackets, operators, joins and set operations.
	maxDepth = 10_000
	// maxTokens bounds one statement, not counting list items that repeat.
	maxTokens     = 1_000_000
	maxStatements = 500_000
	// maxParsed bounds the bytes that the parser gets. Its output can be six times as long.
	maxParsed = 100 << 20
)

const (
	// keptItems are parsed in every list. A call has at most 100 arguments, and their number matters.
	keptItems = 101
	// maxItemKey and maxKeptString are the sizes past which a list item is always parsed, and a
	// string never.
	maxItemKey    = 64 << 10
	maxKeptString = 1 << 10
)

// piece is one statement's tokens, measured and made ready for the parser.
type piece struct {
	sql string
	// start and end leave out the semicolon; stop takes it in.
	start, end, stop      int
	tokens, depth, params int
	// key spells the tokens without their values.
	key  []byte
	cuts []cut
	// abridged says that values were cut, so the tree serves only a verdict that uses none.
	abridged bool
	// copied says that tokens counts copies, and so depends on the length of values.
	copied bool
	// containers says that a string may spell an array, a row or a range.
	containers bool
}

// cut is a span that the parser gets something shorter for.
type cut struct {
	start, end int
	with       string
}

func (p *piece) text() string {
	if len(p.cuts) == 0 {
		return p.sql[p.start:p.stop]
	}
	var text strings.Builder
	from := p.start
	for _, c := range p.cuts {
		text.WriteString(p.sql[from:c.start])
		text.WriteString(c.with)
		from = c.end
	}
	text.WriteString(p.sql[from:p.stop])
	return text.String()
}

// source turns an offset in text() into one in the whole text.
func (p *piece) source(offset int) int {
	offset += p.start
	for _, c := range p.cuts {
		if offset < c.start+len(c.with) {
			return min(offset, c.start)
		}
		offset += c.end - c.start - len(c.with)
	}
	return min(offset, p.stop)
}

// splitter cuts a text into statements. Each is parsed alone, so memory follows the largest.
type splitter struct {
	lexer
	piece piece
	// major is the server's version, or 0 if it is not known.
	major int
	// whole keeps every value.
	whole  bool
	groups []group
	// previous is the token before the current one; bodies counts open BEGIN ATOMIC bodies.
	previous token
	creates  bool
	bodies   int
	// named says that the last word stood where only a name can.
	named bool
}

// split starts at an offset of the text.
func (c *classifier) split(sql string, offset int, whole bool) splitter {
	return splitter{lexer: lexer{sql: sql, pos: offset}, major: c.major(), whole: whole}
}

// nextPiece returns the next statement that has tokens, or nil. It is valid until the next call.
func (s *splitter) nextPiece() (*piece, *classify.Fault) {
	p := &s.piece
	s.begin()
	for {
		gap := s.pos
		t := s.next()
		if t.kind == tokenBroken {
			return nil, brokenToken(s.sql, t)
		}
		s.cutComments(max(gap, p.start), t.start, " ")
		switch last := t.kind == tokenEnd || t.text == ";" && s.bodies == 0 && s.top().bracket == 0; {
		case last && p.tokens > 0:
			p.end, p.stop = t.start, t.end
			for len(s.groups) > 1 {
				s.pop()
			}
			if p.depth = s.top().depth(); p.depth > maxDepth {
				return nil, errTooDeep
			}
			return p, nil
		case t.kind == tokenEnd:
			return nil, nil
		case last:
			s.begin()
			continue
		}
		s.add(t)
		if len(s.groups)+s.top().chain > maxDepth {
			return nil, errTooDeep
		}
		if p.tokens > maxTokens {
			return nil, errTooLong
		}
	}
}

// cutComments keeps the comments in a gap from the parser. Unlike the server, it fails on one inside
// NOT IN, NULLS LAST or a continued string, and takes quadratic time on runs of comment marks.
func (s *splitter) cutComments(start, end int, with string) {
	if s.skip(start, classSpace) < end {
		s.piece.cuts = append(s.piece.cuts, cut{start, end, with})
	}
}

func (s *splitter) begin() {
	s.piece = piece{sql: s.sql, start: s.skip(s.pos, classSpace), key: s.piece.key[:0], cuts: s.piece.cuts[:0]}
	s.groups = append(s.groups[:0], group{assignments: assignments{outer: 1, copies: 1}})
	s.previous, s.bodies = token{}, 0
}

func (s *splitter) add(t token) {
	p := &s.piece
	if p.tokens++; p.tokens == 1 {
		s.creates = t.is("create")
	}
	if t.kind != tokenString {
		s.countCopies(len(t.text))
	}
	switch t.kind {
	case tokenWord:
		from := len(p.key)
		p.key = appendLower(p.key, t.text)
		s.quoteNewKeyword(t, p.key[from:])
		s.word(p.key[from:])
	case tokenString:
		s.addString(t)
	case tokenNumber:
		p.key = append(p.key, '0')
	case tokenParam:
		p.key = append(p.key, '$')
		// The parser wraps a larger number; no client can bind more values.
		if n, err := strconv.ParseUint(t.text[1:], 10, 16); err == nil {
			p.params = max(p.params, int(n))
		}
	case tokenPunctuation:
		s.punctuation(t)
		s.previous = t
		return
	case tokenOperator, tokenCast:
		p.key = append(p.key, t.text...)
		s.top().chain++
		// The parser's scanner would go over a whole run of signs for each of them.
		if s.previous.kind == tokenOperator && s.previous.end == t.start {
			p.cuts = append(p.cuts, cut{t.start, t.start, " "})
		}
		s.top().item.mixed = s.top().item.mixed || t.text != "-" && t.kind != tokenCast
	default:
		p.key = append(p.key, t.text...)
		s.top().item.mixed = s.top().item.mixed || s.previous.kind != tokenCast
	}
	p.key = append(p.key, ' ')
	s.previous = t
}

func (s *splitter) addString(t token) {
	p := &s.piece
	p.containers = p.containers || isContainer(t.text)
	prefix := t.text[0] | 0x20
	plain := prefix == '\'' || prefix == '$' || prefix == 'e'
	switch {
	case s.previous.is("uescape"): // the value decides how a name is read
		p.key = append(p.key, t.text...)
	case !plain:
		p.key = append(p.key, '\'', prefix)
	default:
		p.key = append(p.key, '\'')
		if len(t.text) > maxKeptString && !s.whole {
			p.cuts, p.abridged = append(p.cuts, cut{t.start, t.end, " $$$$ "}), true
			t.text = ""
		}
	}
	s.countCopies(len(t.text))
	if strings.Contains(t.text, "--") {
		again := lexer{sql: s.sql, pos: t.start, continued: func(start, end int) { s.cutComments(start, end, "\n") }}
		again.next()
	}
}

var (
	errTooDeep = &classify.Fault{Cause: classify.TooComplex,
		Message: fmt.Sprintf("the statement is nested too deeply (the limit is %d levels); simplify it", maxDepth)}
	errTooLong = &classify.Fault{Cause: classify.TooComplex,
		Message: fmt.Sprintf("the statement has more than %d tokens, apart from lists of values; split it", maxTokens)}
	errTooLarge = &classify.Fault{Cause: classify.TooComplex,
		Message: fmt.Sprintf("the statement is longer than %d MiB, apart from its values; split it", maxParsed>>20)}
	errTooMany = &classify.Fault{Cause: classify.TooComplex,
		Message: fmt.Sprintf("the text has more than %d statements; send it in smaller parts", maxStatements)}
)

func brokenToken(sql string, t token) *classify.Fault {
	message := "unterminated quoted string"
	switch first := strings.TrimLeft(t.text, "uU&")[0]; {
	case first == '/':
		message = "unterminated /* comment"
	case first == '"':
		message = "unterminated quoted identifier"
	case first == '$' && classes[t.text[1]]&classDigit != 0:
		message = "trailing junk after parameter"
	case first == '$':
		message = "unterminated dollar-quoted string"
	case first == '.' || classes[first]&classDigit != 0:
		message = "trailing junk after numeric literal"
	}
	return syntaxFault(sql, t.start, message)
}

func syntaxFault(sql string, offset int, message string) *classify.Fault {
	return &classify.Fault{Cause: classify.Syntax, Message: message, Position: utf8.RuneCountInString(sql[:offset]) + 1}
}
