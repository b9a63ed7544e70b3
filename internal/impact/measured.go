package impact

import (
	"cmp"
	"slices"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/impact/capture"
)

const errOtherRows obstacle = "the statement changed other rows than a read of it found"

// Finish reads the rows again, on the session that has run the statement.
func (m *Measurement) Finish(reply engine.Reply, session engine.Lent) (*Measured, *engine.Denial) {
	b := &borrowed{Lent: session}
	m.session = b
	if !m.counted {
		reply.Rows = 0
	}
	moved := m.movedCounters()
	var after tuples
	counts := read{}
	if m.tuples != nil {
		counts = m.readTuples(m.counting.after(m.tuples), &after)
	}
	if err := m.read(append(m.readsAfter(reply), counts)...); err != nil {
		m.blind, after = err, nil
		_ = m.read(counts)
	}
	if b.denial != nil {
		return nil, b.denial
	}

	m.counting.end(after)
	own := m.tally()
	explained := m.explains(own, reply.Rows)
	found := &Measured{Strangers: m.strangers(reply.Rows, explained), Defers: after.defers(m.tuples)}
	if after != nil {
		found.Tables = after.since(m.tuples, m.moving())
		if m.cascade != nil {
			m.cascade.once(found.Tables)
		}
		if m.Count && m.redefined(after) {
			found.Uncounted = string(ErrRedefined)
		}
	} else {
		found.Tables, found.Uncounted = m.countByReads(own, reply.Rows, explained)
		if m.Count && m.p.Dialect == classify.Postgres && m.mayHaveRunCode() {
			found.Uncounted = string(errCodeUncounted)
		}
	}
	for _, t := range found.Tables {
		found.Rows += t.Rows
	}
	found.Rows = max(found.Rows, reply.Rows)
	if m.countCode(found, moved, reply.Rows); b.denial != nil {
		return nil, b.denial
	}
	if m.Keep > 0 {
		found.Kept = m.kept(found, explained, after != nil)
	}
	return found, nil
}

func (m *Measurement) readsAfter(reply engine.Reply) []read {
	if m.blind != nil {
		return nil
	}
	// On PostgreSQL a plain read sees the rows as they are. On MySQL no trigger can spare a row, so a
	// DELETE that leaves no choice has deleted those that were locked.
	m.p.locks = m.p.Dialect == classify.MySQL
	if m.p.locks && m.write.verb == onDelete && !m.freely && reply.Rows == m.chosen && !slices.ContainsFunc(m.images, func(t *tableImages) bool {
		return slices.ContainsFunc(t.rows, func(r *rowImages) bool { return !r.deleted })
	}) {
		return nil
	}
	reads := m.readAgain()
	if m.write.verb == onInsert {
		reads = append(reads, m.readInserted(reply)...)
	}
	return reads
}

// ownRows sorts the rows that the statement names by what became of them.
type ownRows struct {
	inserted, changed, same, gone int64
	// moved says that a value which a foreign key may refer to has changed.
	moved bool
}

func (m *Measurement) tally() (own ownRows) {
	for _, images := range m.images {
		var referred []int
		for _, key := range m.p.foreignKeys[images.table] {
			for _, name := range key.parentColumns {
				if i := slices.Index(namesOf(images.Columns), name); i >= 0 {
					referred = append(referred, i)
				}
			}
		}
		for _, row := range images.rows {
			switch {
			case !row.own:
			case row.Before == nil:
				own.inserted++
			case row.After == nil:
				own.gone++
			case row.changed():
				own.changed++
				own.moved = own.moved || !row.Before.Pick(referred).Equal(row.After.Pick(referred))
			default:
				own.same++
			}
		}
	}
	return own
}

// explains reports whether the rows that were read account for the number that the server gave.
func (m *Measurement) explains(own ownRows, reported int64) bool {
	if !m.sawOwnRows() || !m.counted {
		return false
	}
	found := own.changed + own.same
	switch w := m.write; {
	case w.verb == onDelete:
		// MySQL leaves out of its count a row that a cascade reached first.
		return own.gone == reported || own.gone > reported && found == 0 && !m.freely
	case own.gone > 0:
		return false
	case w.verb == onUpdate && m.freely:
		return own.changed == reported
	case w.verb == onUpdate && m.p.Request.CountsChanged && m.keeps():
		return own.changed == reported
	case w.verb == onUpdate:
		return found == reported || m.p.Request.CountsChanged && found > reported
	case w.events == onInsert:
		return own.inserted == reported && own.changed == 0
	case m.p.Dialect == classify.Postgres:
		return own.inserted+own.changed <= reported && reported <= own.inserted+found
	case w.events&onDelete != 0:
		return own.inserted+found+own.changed <= reported && reported <= own.inserted+2*found
	case !m.keeps(): // a row that looks the same may have changed in a column that was not read
		return reported <= own.inserted+2*found && own.inserted+found == int64(len(w.rows))
	case m.p.Request.CountsChanged:
		return reported == own.inserted+2*own.changed
	default:
		return reported == own.inserted+found+own.changed
	}
}

// strangers counts the rows that the card did not. One that no read found is among them.
func (m *Measurement) strangers(reported int64, explained bool) (n int64) {
	if m.Tied == nil {
		return 0
	}
	if !m.sawOwnRows() {
		return reported
	}
	tied, images := m.Tied.Set(), m.images[0]
	var known int64
	for _, row := range images.rows {
		// A row that was read whole and is as it was has come to no harm.
		switch spared := !row.changed() && (m.keeps() || m.write.verb == onDelete); {
		case !row.own || row.Before == nil:
		case tied[row.Before.Pick(images.Key).Digest()]:
			if !spared || m.write.verb == onUpdate && !m.p.Request.CountsChanged {
				known++
			}
		case !spared:
			n++
		}
	}
	if explained {
		return n
	}
	return max(n, reported-known)
}

// moving is the label of the table whose rows an UPDATE may move between partitions.
func (m *Measurement) moving() string {
	if len(m.targets) == 1 && m.write.verb == onUpdate && m.targets[0].aliased {
		return m.targets[0].label
	}
	return ""
}

// countByReads adds to the server's number the rows that were found to cascade.
func (m *Measurement) countByReads(own ownRows, reported int64, explained bool) (tables []activity.TableRows, uncounted string) {
	if len(m.targets) > 0 {
		if explained && m.write.verb == onDelete {
			reported = own.gone
		}
		tables = addRows(nil, m.targets[0].label, reported)
	}
	if m.cascade != nil && reported > 0 {
		for _, t := range m.cascade.tables {
			tables = addRows(tables, t.Table, t.Rows)
		}
	}
	w := m.write
	switch {
	case !m.cascades, reported == 0 && m.counted:
	case w != nil && w.verb == onInsert && reported == int64(len(w.rows)) && (reported == 1 || w.events&onDelete != 0):
		// No row was in the way.
	case m.blind != nil:
		return tables, explain(m.blind)
	case w.verb == onInsert && w.events&onDelete == 0 && explained && !own.moved:
	case m.cascade == nil:
		return tables, "the rows that the statement finds in its way cannot be read"
	case !explained && (m.sawOwnRows() || m.freely || reported > m.chosen):
		return tables, string(errOtherRows)
	}
	return tables, ""
}

// kept gives the rows that changed. counted says that found has the server's own count for each table.
func (m *Measurement) kept(found *Measured, explained, counted bool) *capture.Write {
	why := cmp.Or(m.unkept, m.blind)
	switch {
	case why != nil:
	case !explained && m.write.verb == onInsert && m.roots == nil:
		why = errNewKeys
	case !explained:
		why = errOtherRows
	case found.Uncounted != "":
		why = obstacle(found.Uncounted)
	}
	kept := &capture.Write{Triggers: m.finding.Triggers}
	touched := map[string]int64{}
	var total int64
	for _, images := range m.images {
		for _, row := range images.rows {
			if row.changed() {
				images.Changes = append(images.Changes, row.Change)
			}
			if row.After == nil && !row.deleted && why == nil {
				why = obstacle("a row of " + images.Label + " is no longer under its key")
			}
		}
		touched[images.Label], total = int64(len(images.rows)), total+int64(len(images.Changes))
		if len(images.Changes) > 0 {
			kept.Tables = append(kept.Tables, images.Table)
		}
	}
	for _, t := range found.Tables {
		switch rows, read := touched[t.Table]; {
		case !counted || t.Rows <= rows || why != nil:
		case read && m.write.verb == onInsert && m.roots == nil:
			why = errNewKeys
		case len(kept.Triggers) == 0 && (read || m.cascades):
			why = obstacle("more rows of " + t.Table + " changed than a read could see")
		default:
			kept.Elsewhere = append(kept.Elsewhere, t.Table)
		}
	}
	if why == nil && total > m.Keep {
		why = m.tooMany()
	}
	if why != nil {
		return &capture.Write{Missing: explain(why)}
	}
	return kept
}
