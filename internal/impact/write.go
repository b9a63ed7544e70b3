package impact

import (
	"slices"

	"writegate/classify"
)

// write is a statement that changes rows, cut into its clauses.
type write struct {
	// verb is the event that the statement is named for; events adds those of an upsert.
	verb, events event
	// tables are the tables that it may change: one, except in MySQL's multi-table forms.
	tables []reference
	// deletes are the names that a multi-table DELETE removes rows from.
	deletes [][]string

	with code
	// others are the tables after PostgreSQL's FROM or USING.
	others code
	// from is every table that rows are drawn from, and joined says that there are several.
	from                code
	joined              bool
	where, order, limit code
	sets                []assignment

	// An INSERT has rows or a query.
	columns  []string
	rows     [][]code
	moreRows int64
	query    code

	// doubts say why the text alone rules out an exact count, and uncounted why it rules out any.
	doubts    []string
	uncounted error
	// partial says that the statement also changes tables that are not listed.
	partial bool
}

// reference is a table as a statement names it.
type reference struct {
	name []string
	// alias qualifies its columns.
	alias []string
	only  bool
}

// answers reports whether a qualifier leads to the table.
func (r reference) answers(qualifier []string) bool {
	n := min(len(qualifier), len(r.alias))
	return n > 0 && slices.Equal(qualifier[len(qualifier)-n:], r.alias[len(r.alias)-n:])
}

// parseWrite gives nil for a statement that is not a write of rows. The classifier has accepted the
// text, so this only finds where its clauses start.
func parseWrite(s text, dialect classify.Dialect) *write {
	w := &write{moreRows: s.moreRows}
	c, skips := withoutLocks(w.unwrap(s.code))
	if skips {
		w.doubt("The statement skips rows that other sessions have locked.")
	}
	for c.starts("with") {
		c = w.parseWith(c)
	}
	verb, c := c.at(0), c.from(1)
	if dialect == classify.MySQL {
		rest := c.skip("low_priority", "high_priority", "delayed", "quick", "ignore")
		if c[:len(c)-len(rest)].has("ignore") {
			w.doubt("IGNORE skips rows that would fail.")
		}
		c = rest
	}
	switch {
	case verb.is("update"):
		w.parseUpdate(c)
	case verb.is("delete"):
		w.parseDelete(c, dialect)
	case verb.is("insert"):
		w.parseInsert(c)
	case verb.is("replace"):
		w.parseInsert(c)
		w.events |= onDelete
		w.doubt("REPLACE also counts each row that it replaces.")
	case verb.is("merge"):
		w.parseUncounted(c.skip("into", "only"), onInsert|onUpdate|onDelete, "MERGE is not counted")
	case verb.is("copy") && !c.starts("(") && c.has("from"):
		w.parseUncounted(c.skip("binary"), onInsert, "the rows are not part of the statement")
	case verb.is("load"):
		_, into := c.cut("table")
		w.parseUncounted(into.from(1), onInsert, "the rows are not part of the statement")
		if c.has("replace", "into") {
			w.events |= onDelete
		}
	}
	if len(w.tables) == 0 {
		return nil
	}
	if s.tooLong || w.moreRows > 0 && w.rows == nil {
		w.uncounted = errTooLong
	}
	w.events |= w.verb
	return w
}

func (w *write) doubt(why string) { w.doubts = append(w.doubts, why) }

// unwrap finds the write inside SET STATEMENT or an EXPLAIN that runs it.
func (w *write) unwrap(c code) code {
	if c.starts("set", "statement") {
		settings, rest := c[2:].cut("for")
		if !settings.starts("max_statement_time") || len(settings.list()) > 1 {
			w.doubt("The statement runs with settings of its own.")
		}
		c = rest.from(1)
	}
	if c.at(0).is("explain", "analyze", "describe", "desc") {
		_, c = c.cut("with", "insert", "replace", "update", "delete", "merge")
		w.doubt("The server answers with a plan, not a count.")
	}
	return c
}

// parseWith gives the statement after a WITH clause, or else the first write inside the clause.
func (w *write) parseWith(c code) code {
	with, main := c.cutAt(func(i int) bool {
		return c[i].is("insert", "update", "delete", "merge", "select", "values", "table") &&
			!c.at(i-1).is("with", "recursive", ",")
	})
	items := with.list()
	for i, item := range items {
		_, rest := item.cut("as")
		_, rest = rest.cut("(")
		body, _ := rest.group()
		_, verb := body.cut("select", "values", "table", "insert", "update", "delete", "merge")
		if verb.at(0).is("insert", "update", "delete", "merge") {
			w.with, w.partial = join(items[:i], ","), true
			w.doubt("Only the first write inside WITH is shown; the rest of the statement may change more.")
			return body
		}
	}
	w.with = with
	return main
}

func (w *write) parseUpdate(c code) {
	w.verb = onUpdate
	from, rest := c.cutAt(func(i int) bool { return i > 0 && c[i].is("set") })
	sets, rest := rest.from(1).cut("from", "where", "order", "limit", "returning")
	if rest.starts("from") {
		w.others, rest = rest[1:].cut("where", "returning")
	}
	w.sets = parseAssignments(sets)
	w.parseSource(from, rest)
}

func (w *write) parseDelete(c code, dialect classify.Dialect) {
	w.verb = onDelete
	targets, rest := c.cut("from")
	from, rest := rest.from(1).cut("where", "order", "limit", "returning")
	if first, using := from.cut("using"); len(targets) == 0 && using != nil {
		if dialect == classify.MySQL {
			targets, from = first, using[1:]
		} else {
			from, w.others = first, using[1:]
		}
	}
	for _, target := range targets.list() {
		name, _ := target.qualified()
		w.deletes = append(w.deletes, name)
	}
	w.parseSource(from, rest)
	if targets.starts("history") && len(w.tables) == 1 && !w.tables[0].answers(w.deletes[0]) {
		w.deletes, w.uncounted = nil, obstacle("DELETE HISTORY is not counted")
	}
}

// parseSource reads the tables of an UPDATE or DELETE, and the clauses that choose their rows.
func (w *write) parseSource(from, rest code) {
	w.from = from
	w.parseTables(from)
	w.joined = w.joined || len(w.others) > 0
	if rest.starts("where") {
		if w.where, rest = rest[1:].cut("order", "limit", "returning"); len(w.where) == 0 {
			w.uncounted = errUnreadable
		}
	}
	if rest.starts("order") {
		w.order, rest = rest.from(2).cut("limit", "returning")
	}
	if rest.starts("limit") {
		w.limit, _ = rest[1:].cut("returning")
	}
	if w.where.starts("current", "of") {
		w.uncounted = obstacle("the statement changes the one row that a cursor is on")
	}
}

// parseTables lists the named tables of a join.
func (w *write) parseTables(c code) {
	for len(c) > 0 {
		item, rest := c.cut(",", "join", "straight_join")
		w.joined = w.joined || rest != nil
		if inside, _ := item.group(); inside == nil {
			w.parseTable(item)
		} else if !inside.isQuery() {
			w.parseTables(inside)
		}
		c = rest.from(1)
	}
}

func (w *write) parseTable(c code) {
	var r reference
	if r.only = c.starts("only") && len(c) > 1; r.only {
		c = c[1:].skip("(")
	}
	r.name, c = c.qualified()
	if r.name == nil || c.starts("(") {
		return
	}
	if c = c.skip(")", "*"); c.starts("partition") {
		_, c = c[1:].group()
	}
	r.alias = r.name
	if c = c.skip("as"); c.at(0).isName() &&
		!c[0].is("on", "using", "left", "right", "inner", "cross", "natural", "use", "force", "ignore", "for") {
		r.alias = []string{c[0].name}
	}
	w.tables = append(w.tables, r)
}

func (w *write) parseUncounted(c code, events event, why obstacle) {
	if name, _ := c.qualified(); name != nil {
		w.tables = []reference{{name: name, alias: name}}
	}
	w.events, w.uncounted = events, why
	if events == onInsert {
		w.verb = onInsert
	}
}

// assignment is one column of a SET clause.
type assignment struct {
	qualifier []string
	column    string
	value     code
	// opaque says that value is not the column's whole new value.
	opaque bool
}

func parseAssignments(c code) (sets []assignment) {
	for _, item := range c.list() {
		left, value := item.cut("=", ":=")
		value = value.from(1)
		columns, _ := left.group()
		if columns == nil {
			sets = append(sets, assign(left, value))
			continue
		}
		values, _ := value.skip("row").group()
		targets, items := columns.list(), values.list()
		for i, target := range targets {
			set := assign(target, value)
			switch {
			case values.isQuery():
				set.value = compose("(SELECT % FROM % AS writegate_row (%))", numbered(i), value, numberedList(len(targets)))
			case len(items) == len(targets):
				set.value = items[i]
			default:
				set.opaque = true
			}
			sets = append(sets, set)
		}
	}
	return sets
}

func assign(left, value code) assignment {
	name, subscript := left.qualified()
	if name == nil {
		return assignment{value: value, opaque: true}
	}
	last := len(name) - 1
	return assignment{qualifier: name[:last], column: name[last], value: value, opaque: len(subscript) > 0}
}
