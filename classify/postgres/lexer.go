package postgres

import "strings"

type tokenKind uint8

const (
	tokenEnd    tokenKind = iota
	tokenWord             // a keyword or an unquoted name
	tokenQuoted           // a quoted name
	tokenString           // with its prefix and continuations
	tokenNumber
	tokenParam
	tokenOperator
	tokenCast
	tokenPunctuation // any other single byte
	tokenBroken      // not terminated, or a number with junk behind it
)

type token struct {
	kind       tokenKind
	start, end int
	text       string
}

// is reports whether the token is the keyword, which is given in lower case.
func (t token) is(keyword string) bool {
	return t.kind == tokenWord && len(t.text) == len(keyword) && strings.EqualFold(t.text, keyword)
}

// lexer finds the tokens that the server finds with standard_conforming_strings on. Unlike the
// parser's own scanner it takes linear time and no memory, so it goes over a text first.
type lexer struct {
	sql string
	pos int
	// signsEnd is the end of a run of + and - that was split off an operator.
	signsEnd int
	// continued, if set, is told of each gap inside a continued string.
	continued func(start, end int)
}

const (
	classSpace = 1 << iota
	classDigit
	classLetter
	classDollar
	classOperator
	classHex

	className = classLetter | classDigit | classDollar
)

var classes = func() (table [256]uint8) {
	for class, members := range map[uint8]string{
		classSpace:    " \t\n\r\f\v",
		classDigit:    "0123456789",
		classLetter:   "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_",
		classDollar:   "$",
		classOperator: "~!@#^&|`?+-*/%<>=",
		classHex:      "0123456789abcdefABCDEF",
	} {
		for _, c := range []byte(members) {
			table[c] |= class
		}
	}
	for c := 0x80; c < len(table); c++ {
		table[c] = classLetter
	}
	return table
}()

func (l *lexer) at(i int) byte {
	if i < len(l.sql) {
		return l.sql[i]
	}
	return 0
}

func (l *lexer) skip(i int, class uint8) int {
	for i < len(l.sql) && classes[l.sql[i]]&class != 0 {
		i++
	}
	return i
}

func (l *lexer) next() token {
	for {
		l.pos = l.skipBlank(l.pos)
		if l.at(l.pos) != '/' || l.at(l.pos+1) != '*' {
			break
		}
		end, ok := commentEnd(l.sql, l.pos)
		if !ok {
			return l.emit(tokenBroken, end)
		}
		l.pos = end
	}
	return l.emit(l.scan(l.pos))
}

func (l *lexer) emit(kind tokenKind, end int) token {
	t := token{kind, l.pos, end, l.sql[l.pos:end]}
	l.pos = end
	return t
}

// skipBlank passes white space and line comments.
func (l *lexer) skipBlank(i int) int {
	for {
		i = l.skip(i, classSpace)
		if l.at(i) != '-' || l.at(i+1) != '-' {
			return i
		}
		i = lineEnd(l.sql, i)
	}
}

func lineEnd[T string | []byte](sql T, i int) int {
	for i < len(sql) && sql[i] != '\n' && sql[i] != '\r' {
		i++
	}
	return i
}

// commentEnd finds the end of the block comment that opens at i. Block comments nest.
func commentEnd[T string | []byte](sql T, i int) (end int, ok bool) {
	for depth := 0; i+1 < len(sql); i++ {
		switch {
		case sql[i] == '/' && sql[i+1] == '*':
			depth++
			i++
		case sql[i] == '*' && sql[i+1] == '/':
			i++
			if depth--; depth == 0 {
				return i + 1, true
			}
		}
	}
	return len(sql), false
}

func (l *lexer) scan(i int) (tokenKind, int) {
	c, after := l.at(i), l.at(i+1)
	switch lower := c | 0x20; {
	case i == len(l.sql):
		return tokenEnd, i
	case c == '\'' || c == '"':
		return l.quoted(i, false)
	case after == '\'' && (lower == 'e' || lower == 'b' || lower == 'x' || lower == 'n'):
		return l.quoted(i+1, lower == 'e')
	case lower == 'u' && after == '&' && (l.at(i+2) == '\'' || l.at(i+2) == '"'):
		return l.quoted(i+2, false)
	case classes[c]&classLetter != 0:
		return tokenWord, l.skip(i, className)
	case classes[c]&classDigit != 0, c == '.' && classes[after]&classDigit != 0:
		return l.withoutJunk(tokenNumber, l.numberEnd(i))
	case c == '$':
		return l.dollar(i)
	case classes[c]&classOperator != 0:
		return tokenOperator, l.operatorEnd(i)
	case c == ':' && after == ':':
		return tokenCast, i + 2
	}
	return tokenPunctuation, i + 1
}

// quoted scans from an opening quote. A string goes on, in the same mode, after blanks that hold a
// line break.
func (l *lexer) quoted(i int, backslashes bool) (tokenKind, int) {
	quote := l.sql[i]
	for i++; i < len(l.sql); i++ {
		switch c := l.sql[i]; {
		case c == '\\' && backslashes:
			i++
		case c != quote:
		case l.at(i+1) == quote:
			i++
		case quote == '"':
			return tokenQuoted, i + 1
		default:
			next := l.skipBlank(i + 1)
			if l.at(next) != '\'' || lineEnd(l.sql[:next], i) == next {
				return tokenString, i + 1
			}
			if l.continued != nil {
				l.continued(i+1, next)
			}
			i = next
		}
	}
	return tokenBroken, len(l.sql)
}

func (l *lexer) dollar(i int) (tokenKind, int) {
	if end := l.skip(i+1, classDigit); end > i+1 {
		return l.withoutJunk(tokenParam, end)
	}
	body := l.skip(i+1, classLetter|classDigit) + 1
	if l.at(body-1) != '$' {
		return tokenPunctuation, i + 1
	}
	length := strings.Index(l.sql[body:], l.sql[i:body])
	if length < 0 {
		return tokenBroken, len(l.sql)
	}
	return tokenString, body + length + body - i
}

func (l *lexer) numberEnd(i int) int {
	if base := l.at(i+1) | 0x20; l.at(i) == '0' && (base == 'x' || base == 'o' || base == 'b') {
		if end := l.digitsEnd(i+2, classHex); end > i+2 {
			return end
		}
	}
	i = l.digitsEnd(i, classDigit)
	if l.at(i) == '.' && l.at(i+1) != '.' {
		if i++; l.at(i) != '_' {
			i = l.digitsEnd(i, classDigit)
		}
	}
	if l.at(i)|0x20 == 'e' {
		exponent := i + 1
		if l.at(exponent) == '+' || l.at(exponent) == '-' {
			exponent++
		}
		if classes[l.at(exponent)]&classDigit != 0 {
			return l.digitsEnd(exponent, classDigit)
		}
	}
	return i
}

func (l *lexer) digitsEnd(i int, class uint8) int {
	for {
		i = l.skip(i, class)
		if l.at(i) != '_' || classes[l.at(i+1)]&class == 0 {
			return i
		}
		i++
	}
}

// withoutJunk breaks a number that runs into a name, which server versions read differently.
func (l *lexer) withoutJunk(kind tokenKind, end int) (tokenKind, int) {
	if classes[l.at(end)]&classLetter != 0 {
		return tokenBroken, l.skip(end, className)
	}
	return kind, end
}

// operatorEnd stops at a comment. An operator made of SQL's own characters does not end in a sign.
func (l *lexer) operatorEnd(start int) int {
	end := start + 1
	if start < l.signsEnd {
		return end
	}
	for classes[l.at(end)]&classOperator != 0 &&
		!strings.HasPrefix(l.sql[end:], "--") && !strings.HasPrefix(l.sql[end:], "/*") {
		end++
	}
	if end == start+1 || strings.ContainsAny(l.sql[start:end], "~!@#^&|`?%") {
		return end
	}
	l.signsEnd = end
	return start + max(1, len(strings.TrimRight(l.sql[start:end], "+-")))
}

// appendLower folds ASCII letters alone, as the server does.
func appendLower(dst []byte, word string) []byte {
	for i := range len(word) {
		c := word[i]
		if 'A' <= c && c <= 'Z' {
			c |= 0x20
		}
		dst = append(dst, c)
	}
	return dst
}

func lower(word string) string { return string(appendLower(nil, word)) }

// name gives the name that a word or a quoted name stands for.
func (t token) name() string {
	if t.kind == tokenQuoted && t.text[0] == '"' {
		return strings.ReplaceAll(t.text[1:len(t.text)-1], `""`, `"`)
	}
	return lower(t.text)
}
