package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"writegate/internal/activity"
)

// sampleRows is the most rows shown for the executions of one text.
const sampleRows = 5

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
	name := "Cascades to"
	for _, cascaded := range total.Cascaded {
		c.field(name, Danger, Count(cascaded.Rows, "row")+" of "+cascaded.Table)
		name = ""
	}
	if len(total.Cascaded) > 0 && total.TotalRows != nil {
		c.field("In all", Danger, Count(*total.TotalRows, "row"))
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
		if shown := int64(len(total.Sample.Rows)); total.Exact && total.Rows != nil && shown > 0 && *total.Rows > shown {
			c.add(c.Hang(strings.Repeat(" ", gutterWidth), Faint, "and "+Count(*total.Rows-shown, "more row"))...)
		}
		if omitted := total.Sample.OmittedColumns; omitted > 0 {
			c.add(c.Hang(strings.Repeat(" ", gutterWidth), Faint, Count(omitted, "column")+" not shown")...)
		}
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
	var rows, totalRows int64
	counted := 0
	for i := range statements {
		part := statements[i].Impact
		if part == nil {
			continue
		}
		if total == nil {
			first := *part
			total, first.Sample, first.Cascaded = &first, nil, nil
		}
		if part.Rows != nil {
			// Each execution of a schema change measures the same table.
			if effect := statements[i].Effect; counted == 0 || effect == nil || effect.ChangesRows {
				rows, totalRows = rows+*part.Rows, totalRows+*cmp.Or(part.TotalRows, part.Rows)
			}
			counted++
			total.Rows, total.TotalRows = &rows, &totalRows
		}
		for _, cascaded := range part.Cascaded {
			if at := slices.IndexFunc(total.Cascaded, func(t activity.TableRows) bool { return t.Table == cascaded.Table }); at >= 0 {
				total.Cascaded[at].Rows += cascaded.Rows
			} else {
				total.Cascaded = append(total.Cascaded, cascaded)
			}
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
	return &activity.Sample{Columns: have.Columns, Rows: rows[:min(len(rows), sampleRows)], OmittedColumns: have.OmittedColumns}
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
