package render

import (
	"time"

	"writegate/internal/activity"
)

// undo says whether a write can be taken back, and what an undo has left.
func (c *card) undo() {
	if c.Undo != nil && c.Outcome == activity.Committed {
		for _, shortfall := range c.Undo.Shortfalls() {
			c.field("Not restored", Danger, shortfall)
		}
	}
	waiting := c.Status == activity.Pending || c.Status == activity.Approved
	switch u := c.Undoable; {
	case c.UndoneBy != "":
		c.field("Undone by", Strong, c.UndoneBy)
	case u == nil, !waiting && (c.Outcome == "" || c.Outcome == activity.RolledBack):
	case !u.Possible:
		c.field("Undo", Danger, "it cannot be undone: "+u.Why)
	case u.Until == nil:
		c.field("Undo", Plain, "it can be undone")
	case u.Until.After(time.Now()):
		c.field("Undo", Plain, "it can be undone until "+Moment(*u.Until))
	default:
		c.field("Undo", Plain, "it cannot be undone: its rows have expired")
	}
}
