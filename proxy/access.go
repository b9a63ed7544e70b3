package proxy

import (
	"fmt"
	"slices"
	"time"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/locks"
)

func (c *connection) access() locks.Access { return c.server.locks.Access(c.name) }

// review acts on a deadline that has passed or an edit to the access file. It leaves a change that
// an operator is making to that operator.
func (c *connection) review() {
	if !c.accessMu.TryLock() {
		return
	}
	defer c.accessMu.Unlock()
	access := c.access()
	c.enforce(access)
	before := c.seen
	if sameAccess(before, access) {
		return
	}
	tool, reason := "edit", locks.FileName+" was edited: "+describeAccess(access)
	switch {
	case access.Problem != "":
		c.log.Error("the connection is locked", "problem", access.Problem)
		tool, reason = "lock", access.Problem
	case access.Expired && !before.Locked:
		tool, reason = "lock", "the deadline passed"
	case before.Problem != "":
		reason = locks.FileName + " is in order again: " + describeAccess(access)
	}
	c.recordAction("", tool, reason)
	c.announce("", access)
}

// change makes an operator's change to the access, which has reached every session when it returns.
func (c *connection) change(operator string, apply func() error) error {
	c.accessMu.Lock()
	err := apply()
	access := c.access()
	rollbacks := c.enforce(access)
	c.announce(operator, access)
	c.accessMu.Unlock()

	timeout := time.After(2 * rollbackTime)
	for _, done := range rollbacks {
		select {
		case <-done:
		case <-timeout:
			return err
		}
	}
	return err
}

// widen records a change before it is made, and does not make one that cannot be recorded.
func (c *connection) widen(operator, tool, reason string, apply func() error) error {
	return c.change(operator, func() error {
		entry := c.action(operator, tool, reason)
		if err := c.server.recorder.Append(entry, true); err != nil {
			return fmt.Errorf("nothing changed, because the action could not be recorded: %w", err)
		}
		err := apply()
		if err != nil {
			entry.Status, entry.Error = activity.Failed, err.Error()
			c.append(entry)
		}
		return err
	})
}

// allow stores always-allow rules.
func (c *connection) allow(operator string, rules []locks.Rule) error {
	reason := "always allows"
	for _, rule := range rules {
		reason += fmt.Sprintf(" [%s, %s] %s", rule.Agent, rule.Mode, rule.Statement)
	}
	return c.widen(operator, "allow", reason, func() error { return c.server.locks.AddRules(c.name, rules...) })
}

// announce tells receivers and watchers of the access, if it is news.
func (c *connection) announce(operator string, access locks.Access) {
	before := c.seen
	c.seen = access
	c.server.changes.signal()
	switch {
	case access.Locked && !before.Locked:
		c.log.Info("locked", "operator", operator)
		c.server.notifier.Locked(c.name, operator)
	case !access.Locked && (before.Locked || before.Mode != access.Mode || !sameTime(before.Until, access.Until)):
		c.log.Info("unlocked", "operator", operator, "mode", access.Mode, "until", access.Until)
		c.server.notifier.Lifted(c.name, operator, access.Mode, access.Until)
	}
}

func sameAccess(a, b locks.Access) bool {
	return a.Locked == b.Locked && a.Mode == b.Mode && a.Problem == b.Problem && sameTime(a.Until, b.Until) && slices.Equal(a.Rules, b.Rules)
}

func sameTime(a, b *time.Time) bool { return a == b || a != nil && b != nil && a.Equal(*b) }

func describeAccess(access locks.Access) string {
	state := "locked"
	if !access.Locked {
		state = "lifted with no deadline"
	}
	if access.Until != nil {
		state = "lifted until " + access.Until.UTC().Format(time.RFC3339)
	}
	return fmt.Sprintf("%s, %s, %d always-allow rules", state, access.Mode, len(access.Rules))
}

func (c *connection) action(operator, tool, reason string) activity.Entry {
	now := time.Now().UTC()
	return activity.Entry{
		ID: activity.NewID(), Time: now, Connection: c.name, Kind: classify.Admin, Tool: tool, Action: true,
		Status: activity.Succeeded, Statements: []activity.Statement{}, DecidedBy: operator, DecidedAt: &now, Reason: reason,
	}
}

// recordAction records what has narrowed access, which must not depend on the log.
func (c *connection) recordAction(operator, tool, reason string) {
	c.append(c.action(operator, tool, reason))
}

func (c *connection) append(entry activity.Entry) {
	if err := c.server.recorder.Append(entry, true); err != nil {
		c.log.Error("an action could not be recorded", "action", entry.Tool, "error", err)
	}
}
