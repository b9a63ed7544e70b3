package postgres

import (
	"iter"
	"strings"

	"writegate/classify"
)

var tokenKinds = [...]classify.TokenKind{
	tokenWord: classify.Word, tokenQuoted: classify.Name, tokenString: classify.String, tokenNumber: classify.Number,
	tokenParam: classify.Placeholder, tokenOperator: classify.Symbol, tokenCast: classify.Symbol,
	tokenPunctuation: classify.Symbol, tokenBroken: classify.Unreadable,
}

// Tokens implements classify.Classifier.
func (*classifier) Tokens(sql string, _ classify.Env) iter.Seq[classify.Token] { return Tokens(sql) }

// Tokens cuts a text as every server does, whatever its catalog.
func Tokens(sql string) iter.Seq[classify.Token] {
	return func(yield func(classify.Token) bool) {
		l := lexer{sql: sql}
		for l.pos = l.skip(0, classSpace); l.pos < len(sql); l.pos = l.skip(l.pos, classSpace) {
			if !yield(l.nextOrComment()) {
				return
			}
		}
	}
}

// nextOrComment reads what starts at the lexer's position.
func (l *lexer) nextOrComment() classify.Token {
	t := classify.Token{Kind: classify.Comment, Start: l.pos}
	switch rest := l.sql[l.pos:]; {
	case strings.HasPrefix(rest, "--"):
		t.End = lineEnd(l.sql, l.pos)
	case strings.HasPrefix(rest, "/*"):
		var closed bool
		if t.End, closed = commentEnd(l.sql, l.pos); !closed {
			t.Kind = classify.Unreadable
		}
	case strings.HasPrefix(rest, ":="):
		t.Kind, t.End = classify.Symbol, l.pos+2
	default:
		kind, end := l.scan(l.pos)
		t.Kind, t.End = tokenKinds[kind], end
	}
	l.pos = t.End
	switch text := l.sql[t.Start:t.End]; {
	case t.Kind == classify.Word:
		t.Word = upperASCII(text)
	case t.Kind == classify.Symbol:
		t.Word = text
	case t.Kind == classify.String && text[0] == '$':
		t.Kind = classify.DollarString
	}
	return t
}

// upperASCII folds ASCII letters alone.
func upperASCII(word string) string {
	folded := []byte(word)
	for i, c := range folded {
		if 'a' <= c && c <= 'z' {
			folded[i] = c - 'a' + 'A'
		}
	}
	return string(folded)
}
