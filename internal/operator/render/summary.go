package render

import (
	"fmt"
	"slices"

	"writegate/internal/activity"
)

// SummaryOf gives the summary that came with an entry. An entry from the log has none, so it is made the same way.
func SummaryOf(entry *activity.Entry) *activity.Summary {
	if entry.Summary != nil {
		return entry.Summary
	}
	if summary := activity.Summarize(entry.Statements); summary != nil {
		return summary
	}
	if entry.Tool == activity.RequestTool {
		return &activity.Summary{Title: "request for access"}
	}
	return &activity.Summary{Title: entry.Tool}
}

// summary shows what must be read before the SQL.
func (c *card) summary() {
	summary, batch := SummaryOf(c.Entry), len(c.Statements) > 1
	name := "Destructive"
	for _, danger := range summary.Dangers {
		text := danger.Text
		switch {
		case danger.Last > danger.First:
			text = fmt.Sprintf("#%d-%d %s", danger.First, danger.Last, text)
		case batch:
			text = fmt.Sprintf("#%d %s", danger.First, text)
		}
		c.field(name, Danger, text)
		name = ""
	}
	if batch {
		c.field("Total", Strong, summary.Total)
	}
}

// waiting says what a card still waits for.
func (c *card) waiting() {
	if c.Status != activity.Pending {
		return
	}
	if c.HeldUntil == nil && c.Access == nil && c.Undo == nil {
		c.field("Call", Caution, "no longer waiting; if you approve, the write runs when the agent sends it again, within 10 minutes")
	}
	switch {
	case len(c.Statements) == 0:
	case c.Counting:
		c.field("Impact", Caution, "counting the rows…")
	case !slices.ContainsFunc(c.Statements, func(s activity.Statement) bool { return s.Impact != nil }):
		c.field("Impact", Caution, "this request has no preview")
	}
}
