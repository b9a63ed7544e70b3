package locks

import (
	"slices"
	"time"
)

// Lifting lifts a connection's lock for one agent.
type Lifting struct {
	Agent string
	Mode  Mode
	Until time.Time
}

// Equal reports whether two liftings allow the same.
func (l Lifting) Equal(other Lifting) bool {
	return l.Agent == other.Agent && l.Mode == other.Mode && l.Until.Equal(other.Until)
}

// Lifted gives the liftings whose deadline has not passed.
func (a Access) Lifted() []Lifting {
	return slices.DeleteFunc(slices.Clone(a.Liftings), func(l Lifting) bool { return !time.Now().Before(l.Until) })
}

// Shut reports whether the connection is locked for every agent.
func (a Access) Shut() bool { return a.Locked && len(a.Lifted()) == 0 }

// For gives what the connection allows one agent. The agent's own lifting comes before the connection's mode.
func (a Access) For(agent string) Access {
	for i := range a.Liftings {
		switch own := &a.Liftings[i]; {
		case own.Agent != agent:
		case !time.Now().Before(own.Until):
			a.Expired = a.Locked
		default:
			if a.Locked || a.Until != nil && a.Until.Before(own.Until) {
				a.Until = &own.Until
			}
			a.Locked, a.Expired, a.Mode = false, false, own.Mode
		}
	}
	return a
}
