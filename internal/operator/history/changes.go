package history

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"strings"

	"writegate/internal/activity"
	"writegate/internal/impact/capture"
)

// An answer of Changes has so many rows of a table and so many in all, and so much of each value.
const (
	maxTableRows  = 100
	maxRows       = 1000
	maxValueBytes = 4 << 10
)

// Changes gives the rows that an entry changed, before and after, or none once they have expired. A table,
// and then a key, narrow them as in a Filter.
func (h *History) Changes(ctx context.Context, entry *activity.Entry, table, key string) ([]activity.TableChanges, error) {
	statements, err := h.Rows.KeptBy(ctx, entry.ID)
	if err != nil {
		return nil, err
	}
	var all []activity.TableChanges
	room := maxRows
	for _, kept := range statements {
		for _, t := range kept.Tables {
			if table != "" && !activity.ParseTable(table).Matches(activity.NameTable(t.Schema, t.Name)) {
				continue
			}
			changes := changesOf(t, key, min(room, maxTableRows))
			changes.Statement, changes.Outcome = kept.Statement+1, entry.Outcome
			if kept.Statement < len(entry.Statements) {
				changes.Outcome = cmp.Or(entry.Statements[kept.Statement].Outcome, entry.Outcome)
			}
			switch room -= len(changes.Rows); {
			case len(changes.Rows) > 0:
				all = append(all, changes)
			case changes.Omitted > 0:
				all[len(all)-1].Omitted += changes.Omitted
			}
		}
	}
	return all, nil
}

func changesOf(t *capture.Table, key string, most int) activity.TableChanges {
	changes := activity.TableChanges{Table: t.Label}
	for _, column := range t.Columns {
		changes.Columns = append(changes.Columns, column.Name)
	}
	hasKey := func(row capture.Row) bool { return row != nil && t.KeyText(row) == key }
	for _, change := range t.Changes {
		switch {
		case key != "" && !hasKey(change.Before) && !hasKey(change.After):
		case len(changes.Rows) == most:
			changes.Omitted++
		default:
			latest := change.After
			if latest == nil {
				latest = change.Before
			}
			changes.Keys = append(changes.Keys, t.KeyText(latest))
			changes.Rows = append(changes.Rows, activity.Change{Before: cells(t, change.Before), After: cells(t, change.After)})
		}
	}
	return changes
}

func cells(t *capture.Table, row capture.Row) []*string {
	if row == nil {
		return nil
	}
	shown := make([]*string, len(row))
	for i, value := range row {
		if value == nil {
			continue
		}
		text := t.Columns[i].Text(value)
		if len(text) > maxValueBytes {
			// The digest lets a change past the cut show as one.
			text = fmt.Sprintf("%s… (%d bytes, %08x)", strings.ToValidUTF8(text[:maxValueBytes], ""), len(value), crc32.ChecksumIEEE(value))
		}
		shown[i] = &text
	}
	return shown
}
