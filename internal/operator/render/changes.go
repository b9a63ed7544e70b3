package render

import (
	"fmt"
	"strings"

	"writegate/internal/activity"
)

// Changes shows the rows that an entry changed, before and after.
func (t Terminal) Changes(entry *activity.Entry, changes []activity.TableChanges) []string {
	c := &card{Terminal: t, Entry: entry}
	for i := range changes {
		table := &changes[i]
		title := "Rows of " + table.Table
		if len(entry.Statements) > 1 {
			title += fmt.Sprintf(", by statement #%d", table.Statement)
		}
		if table.Outcome != activity.Committed && table.Outcome != "" {
			title += " (" + strings.ReplaceAll(string(table.Outcome), "_", " ") + ")"
		}
		c.add("")
		c.lines = append(c.lines, t.Hang(strings.Repeat(" ", gutterWidth), Strong, title)...)
		c.sample(&table.Sample)
		if table.Omitted > 0 {
			c.add(strings.Repeat(" ", gutterWidth) + t.Paint(Faint, "and "+Count(table.Omitted, "more row")))
		}
	}
	return c.lines
}
