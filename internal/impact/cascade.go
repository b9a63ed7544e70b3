package impact

import (
	"fmt"
	"slices"
	"strings"

	"writegate/classify"
	"writegate/internal/activity"
)

// Limits on following a cascade. MySQL itself stops at a depth of 15.
const (
	maxCascadeDepth = 32
	maxRowSets      = 200
)

// rowSet is some rows of one table that a write changes in one way.
type rowSet struct {
	action
	target target
	// query is a SELECT of the rows, with no LIMIT unless limited is set.
	query   func(columns code) code
	limited bool
	// certain marks the rows of an INSERT that are all new if it succeeds. A locking read of them then locks no
	// gap, and does not start a MySQL transaction's snapshot, as a plain read would.
	certain bool
	// selection is nil for rows that cascade, and depth is 0 for those that do not.
	selection *selection
	depth     int
}

// selected is the rows that a write names.
func (p *preview) selected(s *selection) *rowSet {
	set := &rowSet{action: s.target.action(s.write), target: s.target, selection: s, limited: len(s.limit) > 0}
	set.query = func(columns code) code {
		query := compose("% %", s.with, s.selecting(columns, nil))
		if set.limited {
			query = compose("% % LIMIT %", query, clause("ORDER BY", s.order), s.limit)
		}
		return query
	}
	return set
}

// rowsOf is a SELECT of some columns of a set. It has at most so many rows, if most is not 0 and the
// write has no LIMIT of its own. While a write is being measured, it locks them as the write would.
func (p *preview) rowsOf(set *rowSet, columns []code, most int64) code {
	items := make([]code, len(columns))
	for i, column := range columns {
		items[i] = compose("% AS %", column, numbered(i))
	}
	query := set.query(join(items, ","))
	if most > 0 && !set.limited {
		query = compose("% LIMIT %", query, raw(fmt.Sprint(most)))
	}
	switch {
	case !p.locks || set.events == onInsert && !set.certain:
		return query
	case p.Dialect == classify.MySQL:
		return compose("% FOR UPDATE", query)
	}
	strength := "NO KEY UPDATE"
	if keys, _ := p.cascading(set.action); set.events&onDelete != 0 || len(keys) > 0 {
		strength = "UPDATE"
	}
	return compose("% FOR "+strength+" OF %", query, raw(p.quote(set.target.alias[len(set.target.alias)-1])))
}

func (p *preview) columns(t target, names []string) []code {
	columns := make([]code, len(names))
	for i, name := range names {
		columns[i] = p.column(t, name)
	}
	return columns
}

// cascading gives the foreign keys through which an action changes other rows.
func (p *preview) cascading(a action) ([]foreignKey, error) {
	if a.events == onInsert {
		return nil, nil
	}
	keys, err := p.keysFor(a)
	for _, name := range a.columns {
		if a.table.behind != nil && len(keys) > 0 && !slices.ContainsFunc(a.table.behind, func(t *table) bool { _, has := t.column(name); return has }) {
			return nil, obstacle("the view " + a.table.label + " renames a column")
		}
	}
	return slices.DeleteFunc(slices.Clone(keys), func(key foreignKey) bool {
		_, words := a.through(key)
		return words == ""
	}), err
}

// newValueOf is what an UPDATE stores in a column, or nil if a read cannot tell.
func (p *preview) newValueOf(s *selection, name string) code {
	c, _ := s.target.column(name)
	for _, set := range slices.Backward(p.dialect.assigned(s.target.sets, s.target)) {
		if named, _ := s.target.column(set.column); named.name != c.name {
			continue
		}
		if set.opaque || !p.evaluable(set.value, s.with, s.from) {
			return nil
		}
		return p.dialect.stored(set.value, c)
	}
	return p.column(s.target, name)
}

// moves is a condition that holds for the rows of a set whose change a foreign key passes on. An UPDATE
// that stores the value which a column has already sets nothing off.
func (p *preview) moves(set *rowSet, key foreignKey) code {
	always := raw("TRUE")
	if set.selection == nil || set.events != onUpdate || slices.ContainsFunc(set.target.triggers, func(t trigger) bool {
		return t.timing == "BEFORE" && set.fires(t)
	}) {
		return always
	}
	differs := "CAST(% AS pg_catalog.text) IS DISTINCT FROM CAST(% AS pg_catalog.text)"
	if p.Dialect == classify.MySQL {
		differs = "NOT (CAST(% AS BINARY) <=> CAST(% AS BINARY))"
	}
	var conditions []code
	for _, name := range key.parentColumns {
		value := p.newValueOf(set.selection, name)
		if value == nil {
			return always
		}
		conditions = append(conditions, compose(differs, p.column(set.target, name), value))
	}
	return compose("(%)", join(conditions, " OR "))
}

// children is the rows that a foreign key changes when those of parent change.
func (p *preview) children(parent *rowSet, key foreignKey) (*rowSet, error) {
	t, err := p.table(key.child)
	if err != nil {
		return nil, err
	}
	set := &rowSet{target: target{reference: reference{alias: []string{"writegate_child"}}, table: t}, depth: parent.depth + 1}
	set.action, _ = parent.through(key)
	set.table = t

	width := len(key.parentColumns)
	parents := compose("SELECT DISTINCT % FROM (%) AS writegate_moved WHERE %", numberedList(width),
		p.rowsOf(parent, append(p.columns(parent.target, key.parentColumns), p.moves(parent, key)), 0), numbered(width))
	matches := make([]code, width)
	for i, name := range key.childColumns {
		matches[i] = compose("% = %", p.column(set.target, name), raw("writegate_parent."+numbered(i).String()))
	}
	joining := "JOIN"
	if p.Dialect == classify.MySQL {
		joining = "STRAIGHT_JOIN" // which keeps the locks to the rows that refer
	}
	set.query = func(columns code) code {
		return compose("SELECT % FROM (%) AS writegate_parent "+joining+" % AS writegate_child ON %",
			columns, parents, raw(p.quote(t.schema, t.name)), join(matches, " AND "))
	}
	return set, nil
}

// counter counts the rows of sets of one table. A row that is in several counts once, if the table has
// a way to tell its rows apart.
func (p *preview) counter(sets []*rowSet) code {
	selects := make([]code, len(sets))
	identity, union, distinct := sets[0].table.identity, " UNION ", "DISTINCT"
	if identity == nil {
		union, distinct = " UNION ALL ", ""
	}
	for i, set := range sets {
		columns := append(p.columns(set.target, identity), raw("1"))
		selects[i] = compose("SELECT "+distinct+" * FROM (%) AS writegate_set", p.rowsOf(set, columns, 0))
	}
	return compose("(SELECT count(*) FROM (%) AS writegate_rows)", join(selects, union))
}

// cascade is the rows that foreign keys change besides those that a write names.
type cascade struct {
	// sets has the write's own first, and none that adds no row.
	sets   []*rowSet
	tables []activity.TableRows
	// repeats counts, by table, the rows that one more foreign key reaches.
	repeats map[string]int64
}

func (c *cascade) total() (rows int64) {
	for _, t := range c.tables {
		rows += t.Rows
	}
	return rows
}

// once corrects PostgreSQL's counts, which have a row as often as foreign keys changed it.
func (c *cascade) once(tables []activity.TableRows) {
	for i, t := range tables {
		if j := slices.IndexFunc(c.tables, func(own activity.TableRows) bool { return own.Table == t.Table }); j >= 0 {
			tables[i].Rows = max(t.Rows-c.repeats[t.Table], min(t.Rows, c.tables[j].Rows))
		}
	}
}

func addRows(tables []activity.TableRows, label string, rows int64) []activity.TableRows {
	i := slices.IndexFunc(tables, func(t activity.TableRows) bool { return t.Table == label })
	switch {
	case rows <= 0:
	case i < 0:
		tables = append(tables, activity.TableRows{Table: label, Rows: rows})
	default:
		tables[i].Rows += rows
	}
	return tables
}

func (t *table) is(other *table) bool { return t.schema == other.schema && t.name == other.name }

// cascadeOf follows foreign keys from a write's own rows until they lead to no new row.
func (p *preview) cascadeOf(roots []*rowSet, count func(query code) ([]int64, error)) (*cascade, error) {
	c := &cascade{sets: slices.Clone(roots), repeats: map[string]int64{}}
	for i := 0; i < len(c.sets); i++ {
		parent := c.sets[i]
		keys, err := p.cascading(parent.action)
		if err != nil {
			return nil, err
		}
		for _, key := range keys {
			set, err := p.children(parent, key)
			if err != nil {
				return nil, err
			}
			inTable := slices.DeleteFunc(slices.Clone(c.sets), func(s *rowSet) bool { return !s.table.is(set.table) })
			alike := slices.DeleteFunc(slices.Clone(inTable), func(s *rowSet) bool {
				return s.events != set.events || strings.Join(s.columns, "\x00") != strings.Join(set.columns, "\x00")
			})
			added := func(known []*rowSet) code {
				if len(known) == 0 {
					return p.counter([]*rowSet{set})
				}
				return compose("% - %", p.counter(append(known, set)), p.counter(known))
			}
			counts := []code{added(inTable)}
			if len(alike) < len(inTable) {
				counts = append(counts, added(alike))
			}
			rows, err := count(compose("SELECT % LIMIT 1", join(counts, ",")))
			switch {
			case err != nil:
				return nil, err
			case rows[len(rows)-1] == 0:
				continue
			case set.depth > maxCascadeDepth || len(c.sets) == maxRowSets:
				return nil, obstacle("the cascade is too deep")
			}
			c.sets, c.tables = append(c.sets, set), addRows(c.tables, set.table.label, rows[0])
			c.repeats[set.table.label] += rows[len(rows)-1] - rows[0]
		}
	}
	return c, nil
}

// countCascades adds to a card's count the rows that cascade.
func (p *preview) countCascades(selections []*selection, f *finding) {
	f.TotalRows = f.Rows
	if len(f.Cascades) == 0 {
		return
	}
	var roots []*rowSet
	for _, s := range selections {
		if s.verb == onInsert || f.Estimate {
			f.doubt("The rows that cascade are not counted.")
			return
		}
		roots = append(roots, p.selected(s))
	}
	c, err := p.cascadeOf(roots, func(query code) ([]int64, error) { return p.numbers(p.rows, query) })
	if err != nil {
		f.doubt("The rows that cascade are not counted: " + explain(err) + ".")
		return
	}
	f.Cascaded, f.TotalRows = c.tables, new(*f.Rows+c.total())
}
