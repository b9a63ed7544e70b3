package mysql

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"writegate/classify"
)

// lexer cuts text into tokens where the server would. Where servers of one version could differ,
// it fails. A copy of a lexer looks ahead.
type lexer struct {
	sql     string
	pos     int
	server  Server
	mode    classify.Mode
	charset *charset
	// executable is set inside an executable comment. These do not nest: the first */ ends all.
	executable bool
	// nameAt is where a word would be a name, dotAt where a dot would start no number.
	nameAt, dotAt int
	// keepsComments makes tokens of comments.
	keepsComments bool
	// everyComment runs each executable comment, whatever its version.
	everyComment bool
	// comments are the server's rules, unless the reading is hypothetical: that of another server.
	comments     commentRules
	hypothetical bool
	// versioned says that a comment has been passed which not every server reads alike.
	versioned bool
	// nextVersion is lowered to the version of each comment that is skipped as too new.
	nextVersion int
	fault       *classify.Fault
}

func (c *Classifier) lexer(sql string, env classify.Env) lexer {
	l := lexer{sql: sql, server: c.server, comments: commentRules{c.server, true}, mode: env.Mode, nameAt: -1, dotAt: -1}
	var err error
	if l.charset, err = findCharset(env.Charset); err != nil {
		l.charset = portable
		l.fail(classify.Forbidden, 0, err.Error())
	}
	return l
}

// fail records the first fault and ends the text.
func (l *lexer) fail(cause classify.Cause, at int, message string) Token {
	if l.fault == nil {
		l.fault = &classify.Fault{Cause: cause, Message: message, Position: utf8.RuneCountInString(l.sql[:at]) + 1}
	}
	l.pos = len(l.sql)
	return Token{Start: at, End: l.pos}
}

func (l *lexer) syntaxError(at int, problem string) Token {
	if at == len(l.sql) || l.fault != nil {
		return l.fail(classify.Syntax, at, "syntax error at the end of the text: "+problem)
	}
	// The text is not quoted, since it may hold a password.
	return l.fail(classify.Syntax, at, fmt.Sprintf("syntax error at line %d: %s", strings.Count(l.sql[:at], "\n")+1, problem))
}

// at gives byte i, or the NUL with which the server ends a text.
func (l *lexer) at(i int) byte {
	if i < len(l.sql) {
		return l.sql[i]
	}
	return 0
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

func isHexDigit(b byte) bool { return isDigit(b) || 'a' <= b|0x20 && b|0x20 <= 'f' }

func isBit(b byte) bool { return b == '0' || b == '1' }

func (l *lexer) isWordByte(b byte) bool {
	if b >= utf8.RuneSelf {
		return l.charset.classes[b-utf8.RuneSelf] == classWord
	}
	return 'a' <= b|0x20 && b|0x20 <= 'z' || isDigit(b) || b == '_' || b == '$'
}

func (l *lexer) isSpace(b byte) bool {
	if b >= utf8.RuneSelf {
		return l.charset.classes[b-utf8.RuneSelf] == classSpace
	}
	return b == ' ' || '\t' <= b && b <= '\r'
}

// span gives the end of the run of bytes in a class that starts at i.
func (l *lexer) span(i int, in func(byte) bool) int {
	for i < len(l.sql) && in(l.sql[i]) {
		i++
	}
	return i
}

func (l *lexer) emit(kind TokenKind, to int) Token {
	t := Token{Kind: kind, Start: l.pos, End: to}
	l.pos = to
	return t
}

// nextCode is next without hints.
func (l *lexer) nextCode() Token {
	for {
		if t := l.next(); t.Kind != hint {
			return t
		}
	}
}

func (l *lexer) next() Token {
	if t := l.skipBlanks(); t.Kind != end {
		return t
	}
	b, following := l.at(l.pos), l.at(l.pos+1)
	switch {
	case b == 0 && l.pos >= len(l.sql)-1:
		if l.executable {
			return l.syntaxError(len(l.sql), "a comment is not closed")
		}
		l.pos = len(l.sql)
		return l.emit(end, l.pos)
	case l.pos == l.nameAt && l.isWordByte(b):
		return l.word(Name)
	case isDigit(b), b == '.' && isDigit(following) && l.pos != l.dotAt:
		return l.number()
	case following == '\'' && (b|0x20 == 'x' || b|0x20 == 'b'):
		return l.digitString()
	case b == '$' && l.server.isMySQL() && l.server.Version >= 80100:
		return l.dollar()
	case l.isWordByte(b):
		return l.word(Word)
	case b == '\'', b == '"' && l.mode&ANSIQuotes == 0:
		return l.quoted(String, l.pos)
	case isQuote(b):
		return l.quoted(Name, l.pos)
	case b == '@' && following != '@':
		return l.variable()
	case b == '?':
		return l.emit(Placeholder, l.pos+1)
	case b == '\\' && following == 'N':
		t := l.emit(Word, l.pos+2)
		t.Word, t.Reserved = "NULL", true
		return t
	}
	return l.symbol()
}

func (l *lexer) word(kind TokenKind) Token {
	t := l.emit(kind, l.span(l.pos, l.isWordByte))
	text := l.sql[t.Start:t.End]
	if l.charset.runes == nil && !utf8.ValidString(text) {
		return l.syntaxError(t.Start, "a name is not valid UTF-8")
	}
	if l.at(t.End) == '.' && l.isWordByte(l.at(t.End+1)) {
		t.Kind, l.dotAt = Name, t.End
	}
	if t.Kind == Word {
		t.Word = upperASCII(text[:min(len(text), maxNameBytes)])
		t.Reserved = reservedWords[t.Word] || t.Word == "RETURNING" && l.server.MariaDB
	}
	return t
}

// number reads what starts with a digit. Letters after an integer make it a name, but after a
// fraction or an exponent they start the next token: 1e0FROM is two.
func (l *lexer) number() Token {
	if radix := l.at(l.pos + 1); l.sql[l.pos] == '0' && (radix == 'x' || radix == 'b') {
		digit := isHexDigit
		if radix == 'b' {
			digit = isBit
		}
		if i := l.span(l.pos+2, digit); i > l.pos+2 && !l.isWordByte(l.at(i)) {
			return l.emit(Number, i)
		}
		return l.word(Name)
	}
	i := l.span(l.pos, isDigit)
	fraction := l.at(i) == '.' && (l.at(i+1) != '.' || !l.server.MariaDB)
	if fraction {
		i = l.span(i+1, isDigit)
	}
	if l.at(i)|0x20 == 'e' {
		digits := i + 1
		if sign := l.at(digits); sign == '+' || sign == '-' {
			digits++
		}
		if isDigit(l.at(digits)) {
			return l.emit(Number, l.span(digits, isDigit))
		}
		if fraction {
			// Some servers drop 1.e from the text, and so join the tokens on either side.
			return l.syntaxError(l.pos, "a number's exponent has no digits")
		}
	}
	if !fraction && l.isWordByte(l.at(i)) {
		return l.word(Name)
	}
	return l.emit(Number, i)
}

func (l *lexer) digitString() Token {
	i := l.span(l.pos+2, isHexDigit)
	if l.at(i) != '\'' {
		return l.syntaxError(l.pos, "a hexadecimal or binary string holds other characters")
	}
	return l.emit(String, i+1)
}

// dollar reads $tag$...$tag$, or else a word that starts with a dollar sign.
func (l *lexer) dollar() Token {
	i := l.span(l.pos+1, func(b byte) bool { return b != '$' && l.isWordByte(b) })
	if l.at(i) != '$' {
		return l.word(Word)
	}
	tag := l.sql[l.pos : i+1]
	length := -1
	if len(tag) <= maxNameBytes {
		length = strings.Index(l.sql[i+1:], tag)
	}
	if length < 0 {
		return l.syntaxError(l.pos, "a dollar quote is not closed")
	}
	return l.emit(dollarQuoted, i+1+length+len(tag))
}

// quoted reads up to the end of the quote that opens at from.
func (l *lexer) quoted(kind TokenKind, from int) Token {
	to := closeQuote(l.sql, from, kind == String && l.mode&NoBackslashEscapes == 0)
	if to < 0 {
		return l.syntaxError(l.pos, "a quote is not closed")
	}
	if kind == Name {
		switch text := l.sql[from+1 : to-1]; {
		case strings.IndexByte(text, 0) >= 0, l.charset.runes == nil && !utf8.ValidString(text):
			return l.syntaxError(l.pos, "a name holds a NUL byte or is not valid UTF-8")
		case l.charset == portable && !isASCII(text):
			return l.fail(classify.Forbidden, l.pos, notPortable)
		case strings.HasPrefix(text, "#mysql50#"):
			return l.fail(classify.Forbidden, l.pos, "the prefix #mysql50# names a table by its file; use the table's own name")
		}
	}
	return l.emit(kind, to)
}

// closeQuote gives the end of the quote that opens at from, or -1.
func closeQuote[Text string | []byte](sql Text, from int, escapes bool) int {
	quote := sql[from]
	for i := from + 1; i < len(sql); i++ {
		switch {
		case sql[i] == quote && (i+1 == len(sql) || sql[i+1] != quote):
			return i + 1
		case sql[i] == quote, sql[i] == '\\' && escapes:
			i++
		}
	}
	return -1
}

func (l *lexer) variable() Token {
	var t Token
	switch b := l.at(l.pos + 1); {
	case b == '\'', b == '"' && l.mode&ANSIQuotes == 0:
		t = l.quoted(String, l.pos+1)
	case isQuote(b):
		t = l.quoted(Name, l.pos+1)
	default:
		t = l.emit(Variable, l.span(l.pos+1, func(b byte) bool { return b == '.' || l.isWordByte(b) }))
		if l.charset.runes == nil && !utf8.ValidString(l.sql[t.Start:t.End]) {
			return l.syntaxError(t.Start, "a name is not valid UTF-8")
		}
	}
	if t.Kind != end {
		t.Kind = Variable
	}
	return t
}

var longSymbols = []string{"<=>", "->>", "<=", ">=", "<>", "!=", "<<", ">>", ":=", "||", "&&", "->", "@@"}

func (l *lexer) symbol() Token {
	length := 1
	switch b := l.sql[l.pos]; b {
	case '(', ')', ',', ';', '=', '+', '*', '/', '%', '^', '~', '{', '}':
	case '.':
		l.nameAt = l.pos + 1
	case '<', '>', '-', '!', ':', '|', '&', '@':
		for _, long := range longSymbols {
			if strings.HasPrefix(l.sql[l.pos:], long) {
				length = len(long)
				break
			}
		}
		if b == '@' {
			l.nameAt = l.pos + length
		}
	default:
		if b >= utf8.RuneSelf && l.charset == portable {
			return l.fail(classify.Forbidden, l.pos, notPortable)
		}
		return l.syntaxError(l.pos, fmt.Sprintf("the byte 0x%02X cannot stand outside quotes", b))
	}
	t := l.emit(Symbol, l.pos+length)
	t.Word = l.sql[t.Start:t.End]
	return t
}
