package impact

import (
	"iter"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"writegate/classify"
	"writegate/classify/postgres"
)

var tokenKinds = map[classify.TokenKind]tokenKind{
	classify.Word: keyword, classify.Name: identifier, classify.String: literal, classify.DollarString: literal,
	classify.Number: literal, classify.Placeholder: placeholder, classify.Variable: variable,
}

// codeTokens keeps the tokens that a read can be composed of. fold spells an unquoted name.
func codeTokens(sql string, tokens iter.Seq[classify.Token], fold func(string) string) iter.Seq[token] {
	return func(yield func(token) bool) {
		var end, params int
		for found := range tokens {
			if !found.IsCode() || found.Start == found.End {
				continue
			}
			t := token{kind: tokenKinds[found.Kind], glued: found.Start == end, text: sql[found.Start:found.End]}
			switch {
			case t.kind == placeholder && t.text == "?":
				t.param = params
				params++
			case t.kind == placeholder:
				n, _ := strconv.Atoi(t.text[1:])
				t.param = n - 1
			case t.kind == identifier && strings.ContainsAny(t.text[len(t.text)-1:], "`\""):
				t.name = unquote(t.text)
			case t.isName():
				t.name = fold(t.text)
			}
			end = found.End
			if !yield(t) {
				return
			}
		}
	}
}

func (postgresDialect) tokens(sql string) iter.Seq[token] {
	return codeTokens(sql, postgres.Tokens(sql), func(name string) string { return strings.Map(lowerASCII, name) })
}

func lowerASCII(r rune) rune {
	if r < utf8.RuneSelf {
		return unicode.ToLower(r)
	}
	return r
}

func (d *mysqlDialect) tokens(sql string) iter.Seq[token] {
	if d.p.Classifier == nil {
		return func(func(token) bool) {}
	}
	env := d.p.Request.Env
	env.Charset = "utf8mb4"
	return codeTokens(sql, d.p.Classifier.Tokens(sql, env), func(name string) string { return name })
}
