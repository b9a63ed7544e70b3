package approvals

import (
	"writegate/internal/activity"
	"writegate/internal/impact/capture"
)

// Shown is what a card showed of one statement, beyond the number that bounds it.
type Shown struct {
	// Rows is the statement's own count, or for a schema change the rows that its tables held.
	Rows     int64 `json:"rows"`
	Estimate bool  `json:"estimate,omitempty"`
	// Keys are those of the counted rows, if the count is tied to them.
	Keys capture.Keys `json:"keys"`
}

// ShownOf gives what an approval of an impact is held to, or nil.
func ShownOf(reach Reach, found *activity.Impact) *Shown {
	switch {
	case found == nil || found.Rows == nil:
		return nil
	case reach == Measurable && found.Exact && found.Keys != nil:
		return &Shown{Rows: *found.Rows, Keys: found.Keys}
	case reach == Definition:
		shown := &Shown{Rows: *found.Rows, Estimate: found.Estimate}
		for _, table := range found.Cascaded {
			shown.Rows += table.Rows
		}
		return shown
	}
	return nil
}
