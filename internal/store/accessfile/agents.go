package accessfile

import (
	"errors"
	"maps"
	"slices"
	"time"

	"writegate/locks"
)

// lifting is a lock that is lifted for one agent. It always has a deadline.
type lifting struct {
	Until time.Time  `json:"until"`
	Mode  locks.Mode `json:"mode,omitzero"`
	// UnlessLocked marks one that was made while the file said "locked": false. An edit to true then ends it too.
	UnlessLocked bool `json:"unless_locked,omitzero"`
}

// UnlockAgent implements store.Access.
func (f *File) UnlockAgent(name string, l locks.Lifting) error {
	return f.change(name, unlockingAgent(l))
}

// LockAgent implements store.Access. If the change cannot be saved, the whole connection is locked.
func (f *File) LockAgent(name, agent string) error {
	if err := f.change(name, lockingAgent(agent)); err != nil {
		return f.Lock(name)
	}
	return nil
}

func (c *connection) checkAgents() error {
	for agent, l := range c.Agents {
		if agent == "" || l.Until.IsZero() {
			return errors.New(`has an entry in "agents" without a name or an "until"`)
		}
	}
	return nil
}

// narrowAgents holds each agent to a mode that is no wider than the one given.
func (c *connection) narrowAgents(mode locks.Mode) {
	for agent, l := range c.Agents {
		if l.Mode.Wider(mode) {
			l.Mode = mode
			c.Agents[agent] = l
		}
	}
}

func (c *connection) liftings() (all []locks.Lifting) {
	for _, agent := range slices.Sorted(maps.Keys(c.Agents)) {
		l := c.Agents[agent]
		if !slices.Contains(locks.Modes(), l.Mode) {
			l.Mode = locks.Supervised
		}
		if !l.UnlessLocked || !*c.Locked {
			all = append(all, locks.Lifting{Agent: agent, Mode: l.Mode, Until: l.Until})
		}
	}
	return all
}
