package mysql

import (
	"iter"

	"writegate/classify"
)

var tokenKinds = [...]classify.TokenKind{
	Word: classify.Word, Name: classify.Name, String: classify.String, Number: classify.Number,
	Placeholder: classify.Placeholder, Variable: classify.Variable, Symbol: classify.Symbol, hint: classify.Hint,
	dollarQuoted: classify.DollarString, plainComment: classify.Comment, executableMark: classify.ExecutableComment,
}

// Tokens implements classify.Classifier. After a lexical error the rest of the text is one token.
func (c *Classifier) Tokens(sql string, env classify.Env) iter.Seq[classify.Token] {
	return c.lexer(sql, env).tokens()
}

func (l lexer) tokens() iter.Seq[classify.Token] {
	return func(yield func(classify.Token) bool) {
		reader, read := l, 0
		reader.keepsComments = true
		for t := reader.next(); t.Kind != end; t = reader.next() {
			if !yield(classify.Token{Kind: tokenKinds[t.Kind], Start: t.Start, End: t.End, Word: t.Word}) {
				return
			}
			read = t.End
		}
		if reader.fault != nil {
			yield(classify.Token{Kind: classify.Unreadable, Start: reader.span(read, reader.isSpace), End: len(l.sql)})
		}
	}
}
