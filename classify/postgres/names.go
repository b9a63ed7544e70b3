package postgres

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxName is the length in bytes at which the parser cuts a name.
const maxName = 63

// qualified is a name with its schema, which is empty if the search path decides.
type qualified struct{ schema, name string }

// String spells the name as SQL does. The result shares no memory with the tree.
func (q qualified) String() string {
	if q.schema == "" {
		return strings.Clone(quoteName(q.name))
	}
	return quoteName(q.schema) + "." + quoteName(q.name)
}

func quoteName(name string) string {
	if l := (lexer{sql: name}); l.next() == (token{tokenWord, 0, len(name), lower(name)}) {
		return name
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// mayBeIn reports whether the name can lead to that schema. The search path is unknown, and so is
// which temporary schema is the session's.
func (q qualified) mayBeIn(schema string) bool {
	return q.schema == "" || nameKey(q.schema) == nameKey(schema) || q.schema == "pg_temp" && isTemporary(schema)
}

func (q qualified) mayBeBuiltin() bool {
	return q.schema == "" || q.schema == "pg_catalog" || q.schema == "information_schema"
}

func isTemporary(schema string) bool { return strings.HasPrefix(schema, "pg_temp") }

func isASCII(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf })
}

// nameKey is equal for all names that a server may take for the same. One with a single-byte
// encoding folds letters beyond ASCII too, and cuts names later than the parser does.
func nameKey(name string) string {
	if len(name) > maxName {
		name = strings.ToValidUTF8(name[:maxName], "")
	}
	return strings.Map(func(r rune) rune {
		if r < utf8.RuneSelf {
			return r
		}
		return unicode.ToLower(r)
	}, name)
}

// vouchedNames reads the entries of read_functions. An unquoted name counts as written and as folded.
func vouchedNames(entries []string) map[qualified]bool {
	names := map[qualified]bool{}
	for _, entry := range entries {
		var written, folded qualified
		l := lexer{sql: entry}
		for t := l.next(); t.kind == tokenWord || t.kind == tokenQuoted || t.text == "."; t = l.next() {
			switch t.kind {
			case tokenWord:
				written, folded = qualified{written.name, t.text}, qualified{folded.name, t.name()}
			case tokenQuoted:
				written, folded = qualified{written.name, t.name()}, qualified{folded.name, t.name()}
			default:
			}
		}
		names[written], names[folded] = true, true
	}
	return names
}
