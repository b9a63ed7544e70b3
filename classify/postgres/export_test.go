package postgres

import "writegate/classify"

// What tests check against a server.
var (
	BuiltinOperators = builtinOperators
	KeywordSince     = keywordSince
	Encodings        = encodings
)

// Entry is a name's place in a list of data/.
type Entry struct {
	Kind   classify.Kind
	Reason string
}

// List reads a list of data/.
func List(name string) map[string]Entry {
	entries := map[string]Entry{}
	for word, r := range readList(name) {
		entries[word] = Entry{r.kind, r.reason}
	}
	return entries
}

// TokenStarts gives where the lexer's tokens start, and whether all are whole.
func TokenStarts(sql string) (starts []int, whole bool) {
	l := lexer{sql: sql}
	for t := l.next(); t.kind != tokenEnd; t = l.next() {
		if t.kind == tokenBroken {
			return nil, false
		}
		starts = append(starts, t.start)
	}
	return starts, true
}
