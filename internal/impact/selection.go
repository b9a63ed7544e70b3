package impact

import (
	"slices"
	"strconv"
)

// target is a table that a write changes.
type target struct {
	reference
	*table
	sets []assignment
}

func (t target) action(w *write) action {
	a := action{table: t.table, events: w.events}
	for _, set := range t.sets {
		c, _ := t.column(set.column)
		a.columns = append(a.columns, c.name)
	}
	return a
}

// selection is the rows that a write takes from its tables, for one target.
type selection struct {
	*write
	target target
	// from is the FROM list as a read has it.
	from code
	// key tells the target's rows apart in a join.
	key []code
	// reach is what decides how many rows there are.
	reach reach
	// cascaded are the tables that the write's cascades change.
	cascaded []*table
	// values are the columns of an INSERT's query.
	values []assignment
	// matched is how many rows were found, which a LIMIT has already cut.
	matched int64
	// shown narrows the sample to the rows that are counted.
	shown code
}

// column spells a column of the target as a read of the selection names it.
func (p *preview) column(t target, name string) code {
	return raw(p.quote(append(slices.Clip(t.alias), name)...))
}

func numbered(i int) code { return raw("writegate_" + strconv.Itoa(i+1)) }

func numberedList(n int) code {
	names := make([]code, n)
	for i := range names {
		names[i] = numbered(i)
	}
	return join(names, ",")
}

// selecting is a SELECT of the rows, without the write's WITH, ORDER BY and LIMIT.
func (s *selection) selecting(columns, condition code) code {
	var conditions []code
	for _, c := range []code{s.where, condition} {
		if len(c) > 0 {
			conditions = append(conditions, compose("(%)", c))
		}
	}
	if len(s.key) > 0 { // an outer join may lack the target's row
		conditions = append(conditions, compose("% IS NOT NULL", s.key[0]))
	}
	return compose("SELECT % FROM % %", columns, s.from, clause("WHERE", join(conditions, " AND ")))
}

// matching has a row for each row of the target that the write matches.
func (s *selection) matching() code {
	columns := raw("1 AS writegate_1")
	if len(s.key) > 0 {
		columns = compose("DISTINCT %", join(s.key, ","))
	}
	return compose("% %", s.selecting(columns, nil), clause("LIMIT", s.limit))
}

func (s *selection) counting() code {
	return compose("% SELECT count(*) FROM (%) AS writegate_rows LIMIT 1", s.with, s.matching())
}

// picksFreely reports whether a subquery in c leaves it to the server which rows it gives, where
// that may change the count.
func (s *selection) picksFreely(c code) bool {
	type query struct {
		start            int
		ordered, limited bool
	}
	if s.verb == onInsert && len(s.with) == 0 {
		if inside, rest := c.group(); len(rest) == 0 { // the query's own brackets
			c = inside
		}
	}
	var open []query
	for i, t := range c {
		top := len(open) - 1
		switch {
		case t.is("("):
			open = append(open, query{start: i})
		case top < 0:
		case t.is("order"):
			open[top].ordered = true
		case t.is("limit", "offset", "fetch"):
			open[top].limited = true
		case t.is(")"):
			q := open[top]
			open = open[:top]
			if body := c[q.start+1 : i]; q.limited && !q.ordered && body.isQuery() && !c.at(q.start-1).is("exists") {
				return true
			}
		}
	}
	return false
}
