package impact

import (
	"slices"
	"strings"

	"writegate/classify"
	"writegate/internal/engine"
)

const doubtEarlier = "An earlier statement of the request may change these rows; this is how they stand before it."

// history is what the request's earlier statements would have done by the time a later one runs.
type history struct {
	// settings says that names may lead elsewhere, or tables be defined otherwise.
	settings bool
	// anything says that rows of any table may differ, and tables has the known ones by name.
	anything bool
	tables   map[string]*change
	some     bool
}

// change is what has happened to a table.
type change struct {
	// rows says that more than the columns may differ.
	rows    bool
	columns mentions
}

func (h *history) ran(s *classify.Statement, transaction engine.Transaction) {
	switch {
	case s.Kind > classify.Edit, s.Is(classify.Settings | classify.Relexes | classify.Autocommit),
		s.Control == classify.Reset, s.Control == classify.Prepare, s.Control == classify.SetTransaction:
		h.settings = true
	case s.Control == classify.Commit, s.Control == classify.Rollback, s.Control == classify.RollbackTo:
		h.anything = h.anything || transaction != engine.NoTransaction
	}
	h.some = true
}

// wrote notes a write to its target, and to the tables that its cascades reach.
func (h *history) wrote(s *selection) {
	t := s.target
	h.anything = h.anything || s.partial || t.rules&s.events != 0 || t.triggersHidden
	for _, cascaded := range s.cascaded {
		h.changed(cascaded).rows = true
	}
	c := h.changed(t.table)
	c.rows = c.rows || s.events != onUpdate
	for _, set := range t.sets {
		// A qualifier may be a composite column.
		for _, name := range append(slices.Clip(set.qualifier), set.column) {
			c.columns[strings.ToLower(name)] = true
		}
		c.rows = c.rows || set.column == ""
	}
}

func (h *history) changed(t *table) *change {
	h.anything = h.anything || t.aliased
	if h.tables == nil {
		h.tables = map[string]*change{}
	}
	name := strings.ToLower(t.name)
	if h.tables[name] == nil {
		h.tables[name] = &change{columns: mentions{}}
	}
	return h.tables[name]
}

// affects reports whether something within reach may have changed.
func (h *history) affects(r reach) bool {
	if h.anything || h.some && (r.mentions["@"] || r.mentions["last_insert_id()"]) {
		return true
	}
	for name := range h.tables {
		if r.mentions[name] {
			return true
		}
	}
	return false
}

// spares reports whether a lone table's rows are chosen by columns that no earlier UPDATE sets, as
// in a batch of updates by key. Any name that is not such a column may stand for the whole row.
func (h *history) spares(s *selection) bool {
	t := s.target
	c := h.tables[strings.ToLower(t.table.name)]
	if h.anything || c == nil || c.rows || s.verb == onInsert || s.joined || t.secured || s.reach.mentions["@"] {
		return false
	}
	for rest := s.where; len(rest) > 0; {
		switch first := rest[0]; {
		case first.is("::"):
			rest = rest.from(2)
		case !first.isName(), first.is("and", "or", "not", "in", "any", "between", "like", "is", "null", "true", "false"):
			rest = rest[1:]
		default:
			var name []string
			name, rest = rest.qualified()
			column, ok := t.column(name[len(name)-1])
			if !ok || column.derived || c.columns[strings.ToLower(column.name)] || rest.at(0).is("(", "*") || first.is("select", "table") {
				return false
			}
		}
	}
	return true
}
