package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/dustin/go-humanize"

	"writegate/internal/activity"
	"writegate/internal/visible"
)

const (
	// sampleRows is the most rows shown for the executions of one text.
	sampleRows = 5
	// cellWidth is the most that is shown of one value in a table of rows.
	cellWidth = 40
)

// impact shows what the executions of one text would touch.
func (c *card) impact(executions []activity.Statement) {
	total := totalImpact(executions)
	if total == nil {
		return
	}
	c.add("")
	tone := Caution
	if total.Exact {
		tone = Strong
	}
	if total.Rows == nil {
		c.field("Impact", tone, cmp.Or(total.Note, "rows not counted"))
	} else {
		c.field("Impact", tone, rowCount(total))
		c.field("", Plain, total.Note)
	}
	if total.Irreversible {
		c.field("Warning", Danger, "the table cannot roll back, so no row bound is promised")
	}
	if total.Bytes != nil {
		c.field("Size", Plain, humanize.IBytes(uint64(max(*total.Bytes, 0))))
	}
	c.field("Blocks", Caution, total.Blocks)
	c.list("Dependents", total.Dependents)
	c.list("Triggers", total.Triggers)
	c.list("Cascades", total.Cascades)
	if total.Sample != nil {
		c.sample(total.Sample)
	}
}

func (c *card) list(name string, items []string) {
	for _, item := range items {
		c.field(name, Caution, item)
		name = ""
	}
}

// rowCount spells a count with how far it can be trusted.
func rowCount(impact *activity.Impact) string {
	rows := Count(*impact.Rows, "row")
	switch {
	case impact.Exact:
		return rows + " (exact)"
	case impact.Bytes != nil:
		return "the table holds about " + rows
	case impact.Estimate:
		return "about " + rows + " (estimate)"
	default:
		return "about " + rows + " (not exact)"
	}
}

// totalImpact adds up the impact of statements, and is nil if none has any. The sum is exact only
// if every part is.
func totalImpact(statements []activity.Statement) *activity.Impact {
	var total *activity.Impact
	var rows int64
	counted := 0
	for i := range statements {
		part := statements[i].Impact
		if part == nil {
			continue
		}
		if total == nil {
			first := *part
			total, first.Sample = &first, nil
		}
		if part.Rows != nil {
			rows += *part.Rows
			counted++
			total.Rows = &rows
		}
		total.Exact = total.Exact && part.Exact
		total.Estimate = total.Estimate || part.Estimate
		total.Irreversible = total.Irreversible || part.Irreversible
		total.Note = cmp.Or(total.Note, part.Note)
		total.Sample = joinSamples(total.Sample, part.Sample)
	}
	if counted > 0 && counted < len(statements) {
		total.Exact = false
		total.Note = strings.TrimSuffix(fmt.Sprintf("counted for %d of %d statements; %s", counted, len(statements), total.Note), "; ")
	}
	return total
}

func joinSamples(have, more *activity.Sample) *activity.Sample {
	if have == nil {
		return more
	}
	if more == nil || len(have.Rows) >= sampleRows || !slices.Equal(have.Columns, more.Columns) {
		return have
	}
	rows := slices.Concat(have.Rows, more.Rows)
	return &activity.Sample{Columns: have.Columns, Rows: rows[:min(len(rows), sampleRows)]}
}

// gridRow is one line of a table of database rows. Values that differ from those in other, if it
// is set, get the tone; without it all do.
type gridRow struct {
	label         string
	tone          Tone
	values, other []*string
}

func (r gridRow) cell(column int) Cell {
	if column >= len(r.values) {
		return Cell{}
	}
	text := literal(r.values[column])
	cell := Cell{clip(visible.Line(strings.ReplaceAll(text, "\n", "␤")), cellWidth), r.tone}
	if column < len(r.other) && literal(r.other[column]) == text {
		cell.Tone = Plain
	}
	return cell
}

func (c *card) sample(sample *activity.Sample) {
	var rows []gridRow
	for _, change := range sample.Rows {
		before, after := "before", "after"
		if change.Before == nil || change.After == nil {
			before, after = "removed", "added"
		}
		if change.Before != nil {
			rows = append(rows, gridRow{before, removedTone, change.Before, change.After})
		}
		if change.After != nil {
			rows = append(rows, gridRow{after, Good, change.After, change.Before})
		}
	}
	c.grid(sample.Columns, rows)
}

// grid shows database rows. Columns that do not fit the terminal continue in another table below.
func (c *card) grid(columns []string, rows []gridRow) {
	const labels = len("removed") + len(columnGap)
	room := c.room(gutterWidth)
	for next := 0; next < len(columns) && len(rows) > 0; {
		table := [][]Cell{{{}}}
		for _, row := range rows {
			table = append(table, []Cell{{row.label, Faint}})
		}
		for used := labels; next < len(columns); next++ {
			cells := []Cell{{clip(visible.Line(columns[next]), cellWidth), Strong}}
			width := ansi.StringWidth(cells[0].Text)
			for _, row := range rows {
				cells = append(cells, row.cell(next))
				width = max(width, ansi.StringWidth(cells[len(cells)-1].Text))
			}
			if room > 0 && used > labels && used+width > room {
				break
			}
			used += width + len(columnGap)
			for i, cell := range cells {
				table[i] = append(table[i], cell)
			}
		}
		c.add("")
		for _, line := range (Terminal{Color: c.Color, Width: room}).Table(table) {
			c.add(strings.Repeat(" ", gutterWidth) + line)
		}
	}
}
