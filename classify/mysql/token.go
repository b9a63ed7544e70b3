package mysql

import (
	"strings"
)

// TokenKind sorts tokens.
type TokenKind uint8

// The kinds of token.
const (
	end TokenKind = iota
	// Word is an unquoted keyword or name.
	Word
	// Name is a quoted name, or a word that touches a dot or follows @@ and so is no keyword.
	Name
	// String is a quoted string, or the whole of X'..' or B'..'.
	String
	// Number is a decimal, hexadecimal or binary number.
	Number
	// Placeholder is a question mark.
	Placeholder
	// Variable is a user variable with its @.
	Variable
	// Symbol is an operator or a punctuation mark, @@ among them.
	Symbol
	hint
	dollarQuoted
	plainComment
	// executableMark opens or closes an executable comment, or is the whole of one that is skipped.
	executableMark
)

// Token is a span of a text, in bytes.
type Token struct {
	Kind TokenKind
	// Reserved marks a Word that cannot be a name.
	Reserved   bool
	Start, End int
	// Word is a Word in capitals or a Symbol, and is empty for other kinds.
	Word string
}

func (t Token) isName() bool { return t.Kind == Name || t.Kind == Word && !t.Reserved }

func (t Token) isValue() bool { return t.Kind == String || t.Kind == Number || t.Kind == Placeholder }

// closesOperand reports whether an operator, and no operand, must come next.
func (t Token) closesOperand() bool { return t.isValue() || t.Kind == Variable || t.Word == ")" }

func (t Token) is(words ...string) bool {
	for _, word := range words {
		if t.Word == word {
			return true
		}
	}
	return false
}

func isQuote(b byte) bool { return b == '\'' || b == '"' || b == '`' }

// maxNameBytes is more than the server's 64 characters can take.
const maxNameBytes = 260

// name gives what a name, word or string spells, in UTF-8 and in memory of its own.
func (l *lexer) name(t Token) string {
	text := l.content(t)
	return l.charset.decode(text[:min(len(text), maxNameBytes)])
}

var escapes = map[byte]string{
	'0': "\x00", 'b': "\b", 'n': "\n", 'r': "\r", 't': "\t", 'Z': "\x1a", '%': `\%`, '_': `\_`,
}

// content gives a token without its quotes and escapes.
func (l *lexer) content(t Token) string {
	text := l.sql[t.Start:t.End]
	if len(text) < 2 || !isQuote(text[0]) {
		return text
	}
	quote, escaped := text[0], t.Kind == String && l.mode&NoBackslashEscapes == 0
	text = text[1 : len(text)-1]
	var plain strings.Builder
	plain.Grow(len(text))
	for i := 0; i < len(text); i++ {
		if text[i] == quote {
			i++
		} else if text[i] == '\\' && escaped {
			i++
			if special, ok := escapes[text[i]]; ok {
				plain.WriteString(special)
				continue
			}
		}
		plain.WriteByte(text[i])
	}
	return plain.String()
}
