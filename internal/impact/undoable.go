package impact

import (
	"slices"

	"writegate/classify"
)

// foreseeUnkept says why a measurement will not be able to keep a write's rows, as far as that can be told
// beforehand. It is empty if nothing is in the way.
func (p *preview) foreseeUnkept(selections []*selection, f *finding) string {
	w := selections[0].write
	switch {
	case w.partial:
		return "the statement writes inside WITH"
	case w.uncounted != nil && w.verb != onInsert:
		return explain(w.uncounted)
	}
	for _, s := range selections {
		for _, t := range append([]*table{s.target.table}, s.cascaded...) {
			if t.name == "" {
				return "its cascades could not be followed"
			}
			if why := t.unkeepable(w); why != "" {
				return why
			}
		}
		if child := p.rekeyed(s.target.action(w), 0); child != nil {
			return "a cascade changes the key of " + child.label
		}
		if why := p.foreseeKeys(s, f); why != "" {
			return why
		}
	}
	return ""
}

// rekeyed finds a table whose key a cascade would change.
func (p *preview) rekeyed(a action, depth int) *table {
	keys, _ := p.cascading(a) // an error has been met already, when the cascades were followed
	for _, key := range keys {
		next, _ := a.through(key)
		if next.table, _ = p.table(key.child); next.table == nil {
			continue
		}
		if slices.ContainsFunc(next.columns, func(name string) bool { c, _ := next.table.column(name); return c.key }) {
			return next.table
		}
		const deepest = 3
		if depth < deepest && !next.table.is(a.table) {
			if found := p.rekeyed(next, depth+1); found != nil {
				return found
			}
		}
	}
	return nil
}

// foreseeKeys says why the keys of a statement's own rows will not be known.
func (p *preview) foreseeKeys(s *selection, f *finding) string {
	key := slices.DeleteFunc(slices.Clone(s.target.columns), func(c column) bool { return !c.key })
	if s.verb != onInsert {
		switch {
		case f.Rows == nil:
			return "its rows cannot be read beforehand"
		case p.choosesFreely(s):
			return "the statement leaves it to the server or to chance which rows it changes"
		case slices.ContainsFunc(key, func(c column) bool { return p.newValueOf(s, c.name) == nil }):
			return "the new key cannot be known beforehand"
		}
		return ""
	}
	inserted, given := s.inserted(), s.uncounted == nil
	for _, c := range key {
		place := slices.IndexFunc(inserted, func(named column) bool { return named.name == c.name })
		given = given && place >= 0 && !slices.ContainsFunc(s.rows, func(row []code) bool {
			return place >= len(row) || p.generates(row[place], c) || len(row[place]) > 1 && (row[place].hasQuery() || !p.evaluable(row[place], nil, nil))
		})
	}
	switch {
	case given:
	case s.events != onInsert:
		return "the statement does not give the key of the rows that it may find in its way"
	case key[0].serial && (s.uncounted == nil || p.Dialect == classify.Postgres):
	case p.Dialect == classify.MySQL:
		return string(errNewKeys)
	default:
		if size, err := p.dialect.footprint(s.target.table); err != nil || size.bytes != nil && *size.bytes > maxScannedBytes {
			return string(errNewKeys)
		}
	}
	return ""
}
