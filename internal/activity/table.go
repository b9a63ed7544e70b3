package activity

import (
	"slices"
	"strings"
)

// TableName is a table's name as a search compares it: in lower case, and without quotes.
type TableName struct {
	// Schema is empty if none was named.
	Schema, Name string
}

// ParseTable reads a name as SQL spells it, such as orders, shop.orders or "Order items".
func ParseTable(spelled string) (table TableName) {
	var part strings.Builder
	var quote, closed rune
	for _, r := range strings.ToLower(strings.TrimSpace(spelled)) {
		justClosed := closed
		closed = 0
		switch {
		case quote != 0 && r == quote:
			quote, closed = 0, r
		case quote == 0 && (r == '"' || r == '`'):
			quote = r
			if justClosed == r { // a doubled quote stands for itself
				part.WriteRune(r)
			}
		case quote == 0 && r == '.':
			table.Schema = part.String()
			part.Reset()
		default:
			part.WriteRune(r)
		}
	}
	table.Name = part.String()
	return table
}

// NameTable gives the name of a table whose parts are not quoted.
func NameTable(schema, name string) TableName {
	return TableName{strings.ToLower(schema), strings.ToLower(name)}
}

// Matches reports whether two names may be those of one table. A name with no schema may be in any.
func (t TableName) Matches(other TableName) bool {
	return t.Name == other.Name && (t.Schema == other.Schema || t.Schema == "" || other.Schema == "")
}

// TableNames gives the tables that the entry names, and those that its card said it would cascade to.
func (e *Entry) TableNames() (names []TableName) {
	spelled := slices.Clone(e.Tables)
	for i := range e.Statements {
		if impact := e.Statements[i].Impact; impact != nil {
			for _, cascaded := range impact.Cascaded {
				spelled = append(spelled, cascaded.Table)
			}
		}
	}
	slices.Sort(spelled)
	for _, table := range slices.Compact(spelled) {
		names = append(names, ParseTable(table))
	}
	return names
}
