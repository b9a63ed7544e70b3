package mysql

import (
	"iter"
	"strings"
	"unicode/utf8"

	"writegate/classify"
)

// AgreedTokens cuts UTF-8 text whose server and session are not known. From the first place where a
// version, sql_mode or character set could change the reading, the text is one Unreadable token.
// Text in double quotes is a Name, since sql_mode decides whether it is a string.
func AgreedTokens(sql string) iter.Seq[classify.Token] {
	return func(yield func(classify.Token) bool) {
		for t := range (&Classifier{}).Tokens(sql, classify.Env{Charset: "utf8mb4"}) {
			if !agreed(sql, t) {
				yield(classify.Token{Kind: classify.Unreadable, Start: t.Start, End: len(sql)})
				return
			}
			if t.Kind == classify.String && sql[t.Start] == '"' {
				t.Kind = classify.Name
			}
			if !yield(t) {
				return
			}
		}
	}
}

func agreed(sql string, t classify.Token) bool {
	text, rest := sql[t.Start:t.End], sql[t.Start:]
	switch t.Kind {
	case classify.Unreadable, classify.ExecutableComment, classify.Hint:
		return false
	case classify.Comment:
		if text[0] == '/' {
			return !strings.Contains(text[2:], "/*")
		}
		// A lone CR looks like the end of the line, and is not.
		return !strings.Contains(strings.TrimSuffix(text, "\r"), "\r")
	case classify.String, classify.Variable:
		quote := strings.IndexAny(text, "'\"`")
		return quote < 0 || closeQuote(sql, t.Start+quote, false) == t.End
	case classify.Symbol:
		// Some character sets have spaces beyond ASCII, which make two dashes a comment.
		return len(rest) < 3 || rest[:2] != "--" || rest[2] < utf8.RuneSelf
	default:
		// Newer servers have dollar quotes.
		return text[0] != '$'
	}
}
