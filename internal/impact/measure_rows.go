package impact

import (
	"fmt"
	"slices"

	"writegate/classify"
	"writegate/internal/impact/capture"
)

// maxJoinedRows is how many rows are read of a join, which may repeat each row of its target.
const maxJoinedRows = 1_000_000

// tableImages is the rows of one table that a statement may change.
type tableImages struct {
	*capture.Table
	table *table
	rows  []*rowImages
	// byKey finds a row by its key before the statement, and then by its key after it.
	byKey map[capture.Digest]*rowImages
	// cut says that there are more rows than were read.
	cut bool
}

type rowImages struct {
	capture.Change
	// key is where the row will be afterwards.
	key capture.Row
	// own marks a row that the statement names, and deleted one that it is expected to delete.
	own, deleted bool
}

func (r *rowImages) changed() bool { return !r.Before.Equal(r.After) }

func (m *Measurement) tooMany() error {
	return obstacle(fmt.Sprintf("it changed more than %d rows", m.Keep))
}

// mostRows is how many rows one read takes, which is one more than are of use.
func (m *Measurement) mostRows() int64 {
	if m.keeps() {
		return max(m.Keep, 2*MaxTiedRows) + 1
	}
	return 2*MaxTiedRows + 1
}

// imagesOf has every column if rows are kept, and otherwise the key and what foreign keys refer to.
func (m *Measurement) imagesOf(t *table) *tableImages {
	for _, images := range m.images {
		if images.table.is(t) {
			return images
		}
	}
	keys := m.p.foreignKeys[t]
	images := &tableImages{table: t, byKey: map[capture.Digest]*rowImages{}, Table: m.p.image(t, func(c column) bool {
		return m.keeps() || slices.ContainsFunc(keys, func(key foreignKey) bool { return slices.Contains(key.parentColumns, c.name) })
	})}
	m.images = append(m.images, images)
	return images
}

// sawOwnRows reports whether every row that the statement names has been read.
func (m *Measurement) sawOwnRows() bool {
	return m.blind == nil && len(m.targets) > 0 && !slices.ContainsFunc(m.targets, func(t target) bool {
		return !slices.ContainsFunc(m.images, func(images *tableImages) bool { return images.table.is(t.table) && !images.cut })
	})
}

// readBefore reads the rows of a set, if anything needs them.
func (m *Measurement) readBefore(set *rowSet) read {
	p := m.p
	if !set.table.hasKey() || !m.keeps() && m.Tied == nil && (!m.cascades || p.Dialect == classify.Postgres) {
		return read{}
	}
	if set.certain {
		return read{}
	}
	images := m.imagesOf(set.table)
	forms, columns, width := images.Columns, p.columns(set.target, namesOf(images.Columns)), len(images.Columns)
	newKey := m.newKey(set, images)
	if newKey != nil {
		forms, columns = slices.Concat(forms, keyOf(images.Table)), append(columns, newKey...)
	}
	most := m.mostRows()
	if set.selection != nil && set.selection.joined {
		most = max(most, maxJoinedRows)
	}
	return readRows(p.rowsOf(set, columns, most), forms, func(rows []capture.Row) {
		if images.cut = images.cut || !set.limited && int64(len(rows)) >= most; images.cut && m.unkept == nil {
			m.unkept = m.tooMany()
		}
		for _, cells := range rows {
			key := cells.Pick(images.Key)
			row := images.byKey[key.Digest()]
			if row == nil {
				row = &rowImages{Change: capture.Change{Before: cells[:width:width]}, key: key, own: set.depth == 0}
				images.rows, images.byKey[key.Digest()] = append(images.rows, row), row
				if row.own {
					m.chosen++
				}
			}
			if row.deleted = row.deleted || set.events == onDelete; newKey != nil {
				row.key = cells[width:]
			}
		}
	})
}

// newKey gives the key that an UPDATE stores, or nil if it sets no part of the key.
func (m *Measurement) newKey(set *rowSet, images *tableImages) (values []code) {
	names := namesOf(keyOf(images.Table))
	if set.selection == nil || set.events != onUpdate || !overlap(set.columns, names) {
		return nil
	}
	for _, name := range names {
		value := m.p.newValueOf(set.selection, name)
		if value == nil {
			if m.unkept == nil {
				m.unkept = obstacle("the new key cannot be known beforehand")
			}
			return nil
		}
		values = append(values, value)
	}
	return values
}

// readAfter reads a set's rows as the statement has left them. One that was not there before is new.
func (m *Measurement) readAfter(set *rowSet, images *tableImages) read {
	query := m.p.rowsOf(set, m.p.columns(set.target, namesOf(images.Columns)), m.mostRows())
	return readRows(query, images.Columns, func(rows []capture.Row) {
		for _, cells := range rows {
			key := cells.Pick(images.Key)
			row := images.byKey[key.Digest()]
			if row == nil {
				row = &rowImages{key: key, own: true}
				images.rows, images.byKey[key.Digest()] = append(images.rows, row), row
			}
			row.After = cells
		}
	})
}

// readAgain gives the reads of every row that was read before. On MySQL they lock, in order to see past
// the snapshot; the rows are locked already.
func (m *Measurement) readAgain() (reads []read) {
	for _, images := range m.images {
		var keys []capture.Row
		clear(images.byKey)
		for _, row := range images.rows {
			images.byKey[row.key.Digest()] = row
			keys = append(keys, row.key)
		}
		if images.cut || m.write.verb == onInsert && images.table.is(m.targets[0].table) {
			continue
		}
		for _, set := range m.p.byKeys(images.table, onUpdate, keyOf(images.Table), keys) {
			reads = append(reads, m.readAfter(set, images))
		}
	}
	return reads
}
