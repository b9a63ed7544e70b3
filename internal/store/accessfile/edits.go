package accessfile

import (
	"fmt"
	"time"

	"writegate/locks"
)

// edit is a change to one connection, wherever its document is kept.
type edit func(*connection) error

func (c *connection) lock() { c.Locked, c.Until, c.Agents = new(true), nil, nil }

func unlocking(mode locks.Mode, until time.Time) edit {
	return func(c *connection) (err error) {
		c.Locked, c.Until, c.Agents = new(false), new(until.UTC().Truncate(time.Millisecond)), nil
		c.Mode, err = locks.ParseMode(string(mode))
		return err
	}
}

func unlockingAgent(l locks.Lifting) edit {
	return func(c *connection) error {
		if _, err := locks.ParseMode(string(l.Mode)); err != nil {
			return err
		}
		if c.Until != nil && !time.Now().Before(*c.Until) && len(c.Agents) == 0 {
			c.lock()
		}
		if c.Agents == nil {
			c.Agents = map[string]lifting{}
		}
		c.Agents[l.Agent] = lifting{l.Until.UTC().Truncate(time.Millisecond), l.Mode, !*c.Locked}
		return c.checkAgents()
	}
}

func lockingAgent(agent string) edit {
	return func(c *connection) error {
		delete(c.Agents, agent)
		return nil
	}
}

func settingMode(mode locks.Mode) edit {
	return func(c *connection) (err error) {
		c.Mode, err = locks.ParseMode(string(mode))
		c.narrowAgents(c.Mode)
		return err
	}
}

func addingRules(rules []locks.Rule) edit {
	return func(c *connection) error {
		for _, rule := range rules {
			if err := c.add(rule); err != nil {
				return fmt.Errorf("cannot keep the rule: %w", err)
			}
		}
		return nil
	}
}

func removingRule(id string, removed *locks.Rule) edit {
	return func(c *connection) (err error) {
		*removed, err = c.remove(id)
		return err
	}
}
