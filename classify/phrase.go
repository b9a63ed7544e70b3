package classify

import "strings"

// Phrases are facts about how a MySQL statement is worded. Strings, quoted names and comments do not
// count. An Execute also has the phrases of its body.
type Phrases uint8

// The phrases.
const (
	// FromOrTable is either keyword, without which a read names no table.
	FromOrTable Phrases = 1 << iota
	// Isolation is the keyword of ISOLATION LEVEL, or the name of a variable that holds the level.
	Isolation
	// Snapshot is the keyword of WITH CONSISTENT SNAPSHOT.
	Snapshot
	// Analyze is the keyword of EXPLAIN ANALYZE.
	Analyze
	// OrReplace is the clause of CREATE OR REPLACE.
	OrReplace
	// XACommit is XA COMMIT.
	XACommit
	// XARollback is XA ROLLBACK.
	XARollback
	// AutocommitOff is a SET that switches autocommit off and does nothing else.
	AutocommitOff
)

// Says reports whether the statement has any of the phrases.
func (s *Statement) Says(p Phrases) bool { return s.Phrases&p != 0 }

// MentionsTemporary reports whether a text may make a temporary object. It looks inside strings and
// comments too, because a string can be code or a search path.
func MentionsTemporary(sql string) bool {
	for word := range strings.FieldsFuncSeq(sql, separatesWords) {
		if strings.EqualFold(word, "temp") || strings.EqualFold(word, "temporary") || strings.EqualFold(word, "pg_temp") {
			return true
		}
	}
	return false
}

func separatesWords(r rune) bool {
	return r != '_' && (r < '0' || r > '9') && (r|0x20 < 'a' || r|0x20 > 'z')
}
