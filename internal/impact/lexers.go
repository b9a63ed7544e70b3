package impact

import (
	"iter"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	pg_query "github.com/pganalyze/pg_query_go/v6"

	"writegate/classify/mysql"
)

func (postgresDialect) tokens(sql string) iter.Seq[token] {
	return func(yield func(token) bool) {
		previous := 0
		for start, end := range postgresSpans(sql) {
			t := postgresToken(sql[start:end])
			t.glued, previous = start == previous, end
			if !yield(t) {
				return
			}
		}
	}
}

func postgresSpans(sql string) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		scanned, _ := pg_query.Scan(sql)
		for _, t := range scanned.GetTokens() {
			if t.Token != pg_query.Token_C_COMMENT && t.Token != pg_query.Token_SQL_COMMENT && !yield(int(t.Start), int(t.End)) {
				return
			}
		}
	}
}

func postgresToken(text string) token {
	t := token{text: text}
	first, last := text[0], text[len(text)-1]
	switch {
	case last == '"' && len(text) > 1:
		t.kind, t.name = identifier, unquote(text)
	case first == '$' && last != '$':
		n, _ := strconv.Atoi(text[1:])
		t.kind, t.param = placeholder, n-1
	case last == '\'', first == '$', '0' <= first && first <= '9', first == '.' && len(text) > 2:
		t.kind = literal
	case first == '_', first >= utf8.RuneSelf, unicode.IsLetter(rune(first)):
		t.kind, t.name = keyword, strings.Map(lowerASCII, text)
	}
	return t
}

func lowerASCII(r rune) rune {
	if r < utf8.RuneSelf {
		return unicode.ToLower(r)
	}
	return r
}

var mysqlKinds = map[mysql.TokenKind]tokenKind{
	mysql.Word: keyword, mysql.Name: identifier, mysql.String: literal, mysql.Number: literal,
	mysql.Placeholder: placeholder, mysql.Variable: variable,
}

func (d *mysqlDialect) tokens(sql string) iter.Seq[token] {
	return func(yield func(token) bool) {
		lexer, ok := d.p.Classifier.(*mysql.Classifier)
		if !ok {
			return
		}
		env := d.p.Request.Env
		env.Charset = "utf8mb4"
		var end, params int
		for found := range lexer.Tokens(sql, env) {
			t := token{kind: mysqlKinds[found.Kind], glued: found.Start == end, text: sql[found.Start:found.End]}
			switch {
			case t.kind == placeholder:
				t.param = params
				params++
			case t.isName() && strings.ContainsAny(t.text[:1], "`\""):
				t.name = unquote(t.text)
			case t.isName():
				t.name = t.text
			}
			if end = found.End; !yield(t) {
				return
			}
		}
	}
}
