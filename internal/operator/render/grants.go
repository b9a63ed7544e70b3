package render

import (
	"fmt"
	"time"

	"writegate/internal/operator/control"
	"writegate/locks"
)

// Grants says what single agents may do on a connection beyond what all may, and how each of those is ended.
func (t Terminal) Grants(connection control.Connection, now time.Time) (lines []string) {
	for _, grant := range connection.Grants {
		what, ends := "", "revoke "+grant.ID
		switch grant.Kind {
		case locks.AgentGrant:
			what, ends = fmt.Sprintf("unlocked for %s, %s", grant.Agent, grant.Mode), "lock "+connection.Name
			if connection.Locked {
				ends += " --agent " + grant.Agent
			}
		case locks.PlanGrant:
			what = fmt.Sprintf("a plan of %s is approved, %d of %s sent", grant.Agent, grant.Sent, Count(grant.Writes, "write"))
		case locks.SessionGrant:
			what = fmt.Sprintf("session %d of %s runs as in full-access", grant.Session, grant.Agent)
		}
		lines = append(lines, t.Hang("", Caution, fmt.Sprintf("%s: %s, %s left. To end it: writegate %s", connection.Name, what, Span(grant.Until.Sub(now)), ends))...)
	}
	return lines
}

// access shows why an agent asks, and what an approval grants.
func (c *card) access() {
	if c.Purpose != "" {
		c.field("Purpose", Plain, "the agent says: "+c.Purpose)
	}
	c.field("Plan", Plain, c.Plan)
	if c.Access == nil {
		return
	}
	for _, grant := range c.Access.Grants {
		c.field("Grants", Caution, grant)
	}
	if c.Access.Until != nil {
		c.field("Until", Plain, Moment(*c.Access.Until))
	}
}
