// Package highlight finds what to colour in SQL that is shown to a person. Calling live SQL a comment
// or a string would mislead an approver, so it names only what every server of a dialect reads alike.
package highlight

import (
	"iter"
	"strings"

	"writegate/classify"
	"writegate/classify/mysql"
	"writegate/classify/postgres"
)

// Tokens cuts a text without knowing its session. From the first doubt on, the text is one Unreadable token.
func Tokens(dialect classify.Dialect, sql string) iter.Seq[classify.Token] {
	if dialect == classify.MySQL {
		return mysql.AgreedTokens(sql)
	}
	return func(yield func(classify.Token) bool) {
		for t := range postgres.Tokens(sql) {
			if t.Kind == classify.Unreadable || dialect != classify.Postgres {
				yield(classify.Token{Kind: classify.Unreadable, Start: t.Start, End: len(sql)})
				return
			}
			if !yield(t) {
				return
			}
		}
	}
}

// Words yields whatever looks like a word inside a token that may hold code, such as a dollar string.
func Words(sql string, within classify.Token) iter.Seq[classify.Token] {
	return func(yield func(classify.Token) bool) {
		for start := within.Start; start < within.End; start++ {
			end := start
			for end < within.End && isWordByte(sql[end]) {
				end++
			}
			if end > start && !yield(classify.Token{Kind: classify.Word, Start: start, End: end, Word: strings.ToUpper(sql[start:end])}) {
				return
			}
			start = end
		}
	}
}

func isWordByte(b byte) bool {
	return b == '_' || '0' <= b && b <= '9' || 'a' <= b|0x20 && b|0x20 <= 'z'
}
