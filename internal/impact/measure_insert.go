package impact

import (
	"fmt"
	"slices"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/impact/capture"
)

// maxScannedBytes is the largest table that is scanned for the rows that an INSERT made.
const maxScannedBytes = 16 << 20

const errNewKeys obstacle = "the keys of the new rows cannot be found"

// planInsert finds the keys that an INSERT gives, if it gives them. The rows with those keys are read
// before and after, which also covers an upsert. Generated keys are looked for afterwards.
func (m *Measurement) planInsert(s *selection) error {
	if !s.target.hasKey() || !m.keeps() && m.p.Dialect == classify.Postgres {
		return nil
	}
	images := m.imagesOf(s.target.table)
	inserted := s.inserted()
	var places []int
	for _, c := range keyOf(images.Table) {
		places = append(places, slices.IndexFunc(inserted, func(given column) bool { return given.name == c.Name }))
	}
	events := s.events
	if events&onDelete != 0 {
		events = onDelete // REPLACE deletes the rows that it finds
	}
	switch {
	case slices.Contains(places, -1), s.uncounted != nil, s.moreRows > 0:
	case s.rows != nil:
		if keys := m.listedKeys(s, inserted, places); keys != nil {
			m.roots = []*rowSet{m.p.withKeys(s.target.table, events, keyOf(images.Table), keys)}
			m.roots[0].certain = m.addsEachRow()
		}
	default:
		m.roots = m.p.byKeys(s.target.table, events, keyOf(images.Table), m.queriedKeys(s, inserted, places, keyOf(images.Table)))
	}
	if m.roots == nil && s.events != onInsert {
		return obstacle("the rows that the statement finds in its way cannot be read")
	}
	return nil
}

// addsEachRow reports whether an INSERT either fails or adds the rows of its VALUES list, with their keys
// as given or one after another.
func (m *Measurement) addsEachRow() bool {
	w, t := m.write, m.targets[0]
	return w.rows != nil && w.events == onInsert && len(w.doubts) == 0 && !t.triggersHidden &&
		!slices.ContainsFunc(t.triggers, func(t trigger) bool { return t.timing == "BEFORE" && t.events&onInsert != 0 })
}

// listedKeys gives the keys in a VALUES list, or nil if some key is left to the server.
func (m *Measurement) listedKeys(s *selection, inserted []column, places []int) (keys []code) {
	var computed []code
	for _, row := range s.rows {
		values := make([]code, len(places))
		for i, place := range places {
			if place >= len(row) || m.p.generates(row[place], inserted[place]) {
				return nil
			}
			if len(row[place]) > 1 {
				computed = append(computed, row[place])
			}
			values[i] = m.p.dialect.stored(row[place], inserted[place])
			if m.p.Dialect == classify.MySQL { // a conversion would lose the column's collation, and its index
				values[i] = row[place]
			}
		}
		keys = append(keys, join(values, ","))
	}
	if computed != nil {
		all := compose("SELECT %", join(computed, ","))
		if len(s.with) > 0 || all.hasQuery() || m.harmless(all) != nil || !m.p.evaluable(join(computed, ","), nil, nil) {
			return nil
		}
	}
	return keys
}

// generates reports whether a value in a VALUES list asks the server for a key.
func (p *preview) generates(value code, c column) bool {
	if len(value) != 1 {
		return len(value) == 0
	}
	if value[0].is("default", "null") {
		return true
	}
	text := &value[0].text
	if bound := p.Request.Parts[p.part].Params; value[0].kind == placeholder && value[0].param < len(bound) {
		text = bound[value[0].param]
	}
	return text == nil || p.Dialect == classify.MySQL && c.serial && *text == "0"
}

// queriedKeys runs an INSERT's query for its keys alone. It gives nil if it cannot.
func (m *Measurement) queriedKeys(s *selection, inserted []column, places []int, key []capture.Column) (keys []capture.Row) {
	if m.harmless(compose("% SELECT 1 FROM (%) AS writegate_query", s.with, s.query)) != nil {
		return nil
	}
	from, width, err := m.p.dialect.derive(s.write, len(inserted))
	if err != nil || slices.Max(places) >= width {
		return nil
	}
	values := make([]code, len(places))
	for i, place := range places {
		values[i] = compose("% AS %", m.p.dialect.stored(numbered(place), inserted[place]), numbered(i))
	}
	query := compose("% SELECT % FROM % LIMIT %", s.with, join(values, ","), from, raw(fmt.Sprint(m.mostRows())))
	err = m.read(readRows(query, key, func(rows []capture.Row) { keys = rows }))
	if err != nil || int64(len(keys)) == m.mostRows() || slices.ContainsFunc(keys, func(key capture.Row) bool { return key[0] == nil }) {
		return nil
	}
	return keys
}

// readInserted gives the reads of the rows that an INSERT has made or changed.
func (m *Measurement) readInserted(reply engine.Reply) (reads []read) {
	if len(m.images) == 0 {
		return nil
	}
	images, sets := m.images[0], m.roots
	if m.keeps() && reply.Rows > 2*m.Keep {
		m.unkept = m.tooMany()
	}
	if sets == nil && reply.Rows > 0 && m.keeps() {
		set := m.generated(images, reply)
		if set == nil {
			m.unkept = errNewKeys
			return nil
		}
		sets = []*rowSet{set}
	}
	for _, set := range sets {
		reads = append(reads, m.readAfter(set, images))
	}
	return reads
}

// ownRow holds for a row that the session's own transaction wrote: no other row is visible while its
// writer is in progress. A row has only the low half of its writer's number.
const ownRow = `(SELECT CASE WHEN later < 100000000
		THEN pg_catalog.pg_xact_status((own + later)::pg_catalog.text::pg_catalog.xid8) = 'in progress' END
	FROM (SELECT own, (writegate_table.xmin::pg_catalog.text::pg_catalog.int8 - own) & 4294967295 AS later
		FROM (SELECT pg_catalog.pg_current_xact_id()::pg_catalog.text::pg_catalog.int8 AS own) AS top) AS writer)`

// generated is the rows of an INSERT that left their keys to the server, or nil if they cannot be found.
func (m *Measurement) generated(images *tableImages, reply engine.Reply) *rowSet {
	p, t := m.p, images.table
	key, _ := t.column(images.Columns[images.Key[0]].Name)
	inserted := (&selection{write: m.write, target: m.targets[0]}).inserted()
	place := slices.IndexFunc(inserted, func(c column) bool { return c.name == key.name })
	given := place >= 0
	if given && m.write.rows != nil && m.write.moreRows == 0 {
		given = slices.ContainsFunc(m.write.rows, func(row []code) bool { return place < len(row) && !m.p.generates(row[place], key) })
	}
	serial, name, rows := key.serial && !given, "writegate_table."+p.quote(key.name), reply.Rows
	var condition string
	switch {
	case p.Dialect == classify.MySQL && (!serial || reply.InsertID == 0):
		return nil
	case p.Dialect == classify.MySQL:
		if rows > 1 && !m.addsEachRow() { // another session's rows may lie between, and then there is one too many
			rows++
		}
		condition = fmt.Sprintf("%[1]s >= %[2]d ORDER BY %[1]s", name, reply.InsertID)
	case m.tuples == nil:
		return nil
	case serial && !slices.ContainsFunc(t.triggers, func(t trigger) bool { return t.mentions[key.name] && t.timing == "BEFORE" }):
		condition = fmt.Sprintf("%[1]s <= (SELECT pg_catalog.currval(pg_catalog.pg_get_serial_sequence(%[2]s, %[3]s))) AND %[4]s ORDER BY %[1]s DESC",
			name, p.dialect.literal(p.quote(t.schema, t.name)), p.dialect.literal(key.name), ownRow)
	default:
		condition = fmt.Sprintf("(SELECT pg_catalog.sum(pg_catalog.pg_relation_size(part)) FROM pg_catalog.unnest('{%s}'::pg_catalog.oid[]) AS part) <= %d"+
			" AND %s ORDER BY writegate_table.cmin::pg_catalog.text::pg_catalog.int8 DESC", t.family, maxScannedBytes, ownRow)
	}
	set := p.where(t, onInsert, func(target) code { return raw(fmt.Sprintf("%s LIMIT %d", condition, rows)) })
	set.limited, set.certain = true, rows == reply.Rows
	return set
}
