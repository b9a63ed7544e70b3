package store

import "writegate/internal/activity"

// Term is something that a request is found by, besides its own columns. A request keeps the terms of
// all its states, so an edited one is also found by the table that the agent named.
type Term struct {
	Text string
	// Schema is set for a table whose schema is known.
	Schema string
}

// WriteTerm is the term of every write.
var WriteTerm = Term{Text: "write"}

// TableTerm is the term of a request that names or changes a table.
func TableTerm(table activity.TableName) Term {
	return Term{Text: IndexedKey("table " + table.Name), Schema: IndexedKey(table.Schema)}
}

// DeciderTerm is the term of a request that somebody approved or decided on.
func DeciderTerm(name string) Term { return Term{Text: IndexedKey("by " + name)} }

// TermsOf gives the terms of one state of a request.
func TermsOf(entry *activity.Entry) (terms []Term) {
	if entry.IsWrite() {
		terms = append(terms, WriteTerm)
	}
	for _, table := range entry.TableNames() {
		terms = append(terms, TableTerm(table))
	}
	for _, name := range entry.Deciders() {
		terms = append(terms, DeciderTerm(name))
	}
	return terms
}
