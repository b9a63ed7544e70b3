package gate

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/store"
	"writegate/locks"
)

// Access is what the connection allows now.
func (c *Connection) Access() locks.Access {
	access := c.gate.Store.Access(c.Name)
	if c.approvers() > 1 {
		return supervisedOnly(access)
	}
	return access
}

// Unlock lifts the lock for a time.
func (c *Connection) Unlock(operator string, mode locks.Mode, duration time.Duration) error {
	return c.UnlockFor(operator, "", mode, duration, "")
}

// UnlockFor lifts the lock for one agent, or for all if agent is empty. why is the operator's reason, if any.
func (c *Connection) UnlockFor(operator, agent string, mode locks.Mode, duration time.Duration, why string) error {
	switch settings := c.gate.Config().Agents[agent]; {
	case duration <= 0:
		return errors.New("a lock is lifted for a time, which must be more than zero")
	case agent != "" && !settings.MayUse(c.Name):
		return fmt.Errorf("no agent named %q may use %s", agent, c.Name)
	case agent != "" && settings.ReadOnly:
		return fmt.Errorf("agent %q is read_only in the config, so no lock can be lifted for it", agent)
	}
	if err := c.checkMode(mode); err != nil {
		return err
	}
	lifting := locks.Lifting{Agent: agent, Mode: mode, Until: time.Now().Add(duration).UTC()}
	return c.widen(operator, "unlock", liftReason(lifting, duration, why), func() error {
		if agent != "" {
			return c.gate.Store.UnlockAgent(c.gate.ctx, c.Name, lifting)
		}
		return c.gate.Store.Unlock(c.gate.ctx, c.Name, mode, lifting.Until)
	})
}

func liftReason(lifting locks.Lifting, duration time.Duration, why string) string {
	reason := fmt.Sprintf("lifted for %s in %s mode", duration, lifting.Mode)
	if lifting.Agent != "" {
		reason += ", for " + lifting.Agent + " alone"
	}
	if why != "" {
		reason += ": " + why
	}
	return reason
}

// withdrawAsks ends the pending requests to lift the lock, which outlast a lock that comes back by itself.
func (c *Connection) withdrawAsks() {
	waiting, _ := c.gate.Store.Waiting(c.gate.ctx) // a card that stays still needs an operator
	for _, request := range waiting {
		if request.Connection != c.Name || !request.AsksToLift() {
			continue
		}
		record, err := c.gate.recorder.update(request.ID, store.Logged, func(r *approvals.Request) error {
			return r.Deny(activity.Withdrawn, errRelocked.Error())
		})
		if err == nil {
			c.gate.announceUnattended(record)
		}
	}
}

// Lock locks the connection, whether or not that can be saved. An error says that it could not.
func (c *Connection) Lock(operator, reason string) error {
	defer c.RecordAction(operator, "lock", reason)
	defer c.withdrawAsks()
	return c.change(operator, func() error { return c.gate.Store.Lock(c.gate.ctx, c.Name) })
}

// SetMode changes the mode, and leaves the lock as it is.
func (c *Connection) SetMode(operator string, mode locks.Mode) error {
	if err := c.checkMode(mode); err != nil {
		return err
	}
	return c.widen(operator, "mode", "set the mode to "+string(mode), func() error { return c.gate.Store.SetMode(c.gate.ctx, c.Name, mode) })
}

// RemoveRule removes an always-allow rule. Its error may be locks.ErrNoRule.
func (c *Connection) RemoveRule(operator, id string) error {
	return c.change(operator, func() error {
		rule, err := c.gate.Store.RemoveRule(c.gate.ctx, c.Name, id)
		if err == nil {
			c.RecordAction(operator, "allow remove", fmt.Sprintf("no longer allows [%s, %s] %s", rule.Agent, rule.Mode, rule.Statement))
		}
		return err
	})
}

// allow stores always-allow rules.
func (c *Connection) allow(operator string, rules []locks.Rule) error {
	reason := "always allows"
	for _, rule := range rules {
		reason += fmt.Sprintf(" [%s, %s] %s", rule.Agent, rule.Mode, rule.Statement)
		if terms := rule.Terms(); terms != "" {
			reason += " (" + terms + ")"
		}
	}
	return c.widen(operator, "allow", reason, func() error { return c.gate.Store.AddRules(c.gate.ctx, c.Name, rules...) })
}

// Review acts on a deadline that has passed or an edit to the access file. It leaves a change that
// an operator is making to that operator.
func (c *Connection) Review() {
	if !c.changing.TryLock() {
		return
	}
	defer c.changing.Unlock()
	c.review()
}

// review gives the work to wait for. The caller holds changing.
func (c *Connection) review() (pending []<-chan struct{}) {
	before := c.seen
	access, pending := c.enforce()
	if sameAccess(before, access) {
		return pending
	}
	var deadline *time.Time
	ended := missingFrom(access.Liftings, before.Liftings)
	tool, reason := "edit", "access.json was edited: "+DescribeAccess(access)
	switch {
	case access.Problem != "":
		c.Log.Error("the connection is locked", "problem", access.Problem)
		tool, reason = "lock", access.Problem
	case access.Expired && !before.Locked:
		tool, reason, deadline = "lock", "the deadline passed", before.Until
	case len(ended) > 0 && !slices.ContainsFunc(ended, func(l locks.Lifting) bool { return time.Now().Before(l.Until) }):
		tool, reason, deadline = "lock", "the deadline passed for "+agentsOf(ended), &ended[0].Until
	case before.Problem != "":
		reason = "access.json is in order again: " + DescribeAccess(access)
	}
	if c.gate.cluster == nil {
		c.RecordAction("", tool, reason)
	} else if deadline == nil || !c.recordDeadline(*deadline, reason) {
		// The proxy that made the change, or first saw the deadline, has told the record and the receivers.
		c.seen = access
		c.gate.Changed()
		return pending
	}
	c.announce("", access)
	return pending
}

// change makes an operator's change to the access, which has reached every session when it returns.
func (c *Connection) change(operator string, apply func() error) error {
	c.changing.Lock()
	err := apply()
	access, pending := c.enforce()
	c.announce(operator, access)
	c.changing.Unlock()

	awaitAll(pending)
	if err != nil {
		return err
	}
	return c.gate.settle()
}

func awaitAll(pending []<-chan struct{}) {
	timeout := time.After(2 * rollbackTime)
	for _, done := range pending {
		select {
		case <-done:
		case <-timeout:
			return
		}
	}
}

// widen records a change before it is made, and does not make one that cannot be recorded.
func (c *Connection) widen(operator, tool, reason string, apply func() error) error {
	return c.change(operator, func() error {
		action, recorder := c.action(operator, tool, reason), c.gate.recorder
		err := recorder.put(action, store.Synced)
		if err != nil {
			err = fmt.Errorf("nothing changed, because the action could not be recorded: %w", err)
		} else {
			err = apply()
		}
		if err != nil && action.Version > 0 {
			action.Status, action.Error = activity.Failed, err.Error()
			recorder.eventually(func() error { return recorder.put(action, store.Synced) })
		}
		return err
	})
}

// announce tells receivers and watchers of the access, if it is news.
func (c *Connection) announce(operator string, access locks.Access) {
	before := c.seen
	c.seen = access
	c.gate.Changed()
	switch {
	case access.Locked && !before.Locked:
		c.Log.Info("locked", "operator", operator)
		c.gate.Notifier.Locked(c.Name, operator)
	case !access.Locked && (before.Locked || before.Mode != access.Mode || !sameTime(before.Until, access.Until)):
		c.Log.Info("unlocked", "operator", operator, "mode", access.Mode, "until", access.Until)
		c.gate.Notifier.Lifted(c.Name, operator, access.Mode, access.Until)
	}
	for _, l := range missingFrom(before.Liftings, access.Liftings) {
		c.Log.Info("unlocked", "operator", operator, "agent", l.Agent, "mode", l.Mode, "until", l.Until)
		c.gate.Notifier.LiftedFor(c.Name, operator, l)
	}
	for _, l := range before.Liftings {
		if before.Locked && access.For(l.Agent).Locked && !slices.ContainsFunc(access.Liftings, l.Equal) {
			c.Log.Info("locked", "operator", operator, "agent", l.Agent)
			c.gate.Notifier.LockedFor(c.Name, operator, l.Agent)
		}
	}
}

// missingFrom gives those of the liftings that known lacks.
func missingFrom(known, liftings []locks.Lifting) []locks.Lifting {
	return slices.DeleteFunc(slices.Clone(liftings), func(l locks.Lifting) bool {
		return slices.ContainsFunc(known, l.Equal)
	})
}

func agentsOf(liftings []locks.Lifting) string {
	var agents []string
	for _, l := range liftings {
		agents = append(agents, l.Agent)
	}
	return strings.Join(agents, ", ")
}

func sameAccess(a, b locks.Access) bool {
	return a.Locked == b.Locked && a.Mode == b.Mode && a.Problem == b.Problem && sameTime(a.Until, b.Until) &&
		slices.EqualFunc(a.Liftings, b.Liftings, locks.Lifting.Equal) &&
		slices.EqualFunc(a.Rules, b.Rules, func(a, b locks.Rule) bool { return a.ID == b.ID && a.MaxRows == b.MaxRows })
}

func sameTime(a, b *time.Time) bool { return a == b || a != nil && b != nil && a.Equal(*b) }

// DescribeAccess puts an access in a few words.
func DescribeAccess(access locks.Access) string {
	state := "locked"
	if !access.Locked {
		state = "lifted with no deadline"
	}
	if access.Until != nil {
		state = "lifted until " + access.Until.UTC().Format(time.RFC3339)
	}
	if lifted := access.Lifted(); len(lifted) > 0 {
		state += " (lifted for " + agentsOf(lifted) + ")"
	}
	return fmt.Sprintf("%s, %s, %d always-allow rules", state, access.Mode, len(access.Rules))
}

func (c *Connection) action(operator, tool, reason string) *approvals.Request {
	now := time.Now().UTC()
	return &approvals.Request{Entry: activity.Entry{
		ID: activity.NewID(), Time: now, Connection: c.Name, Kind: classify.Admin, Tool: tool, Action: true,
		Status: activity.Succeeded, Statements: []activity.Statement{}, DecidedBy: operator, DecidedAt: &now, Reason: reason,
	}}
}

// RecordAction records what has narrowed access. That must not depend on the store, so the record may come later.
func (c *Connection) RecordAction(operator, tool, reason string) {
	action, recorder := c.action(operator, tool, reason), c.gate.recorder
	recorder.eventually(func() error { return recorder.put(action, store.Synced) })
}
