package gate

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"writegate/internal/contention"
	"writegate/internal/engine"
)

const (
	// mostDefaultSessions caps the default of max_sessions.
	mostDefaultSessions = 100
	// sideConnections is the room that the account's own limit must leave for the catalog, the monitor,
	// a preview and a cancel.
	sideConnections = 4
	// limitsTime is how long the server's limits are taken to hold, and limitsRetryTime how long a failure to learn them is.
	limitsTime      = time.Minute
	limitsRetryTime = 5 * time.Second
)

// assumedLimits stand until the server has given its own. They are PostgreSQL's defaults.
var assumedLimits = contention.Limits{Server: 100}

// serverLimits is what a connection knows of how many sessions its server takes.
type serverLimits struct {
	known atomic.Pointer[contention.Limits]

	asking sync.Mutex
	until  time.Time
}

func (l *serverLimits) get() *contention.Limits {
	if known := l.known.Load(); known != nil {
		return known
	}
	return &assumedLimits
}

// learnLimits asks the server, unless it has lately.
func (c *Connection) learnLimits() {
	l := &c.limits
	l.asking.Lock()
	defer l.asking.Unlock()
	if time.Now().Before(l.until) {
		return
	}
	ctx, done := context.WithTimeout(c.gate.admitting, monitorTime)
	defer done()
	var limits contention.Limits
	monitor, err := contention.Open(ctx, c.Upstream, "")
	if err == nil {
		defer monitor.Close()
		limits, err = monitor.Limits(ctx)
	}
	if err != nil {
		c.Log.Debug("the server's connection limit could not be read", "error", err)
		l.until = time.Now().Add(limitsRetryTime)
		return
	}
	l.known.Store(&limits)
	l.until = time.Now().Add(limitsTime)
}

// defaultSessions is a quarter of what the server takes, and no more than the account has room for.
func defaultSessions(limits *contention.Limits) int {
	most := min(limits.Server/4, mostDefaultSessions)
	if limits.Account > 0 {
		most = min(most, limits.Account-sideConnections)
	}
	return max(most, 1)
}

// enrol gives a session its place, if there is one. A connection's first session always has one, so
// only a second makes the proxy ask the server.
func (c *Connection) enrol(s *Session) *engine.Denial {
	for asked := false; ; asked = true {
		denial, ask := c.tryEnrol(s, asked)
		if !ask {
			return denial
		}
		c.learnLimits()
	}
}

func (c *Connection) tryEnrol(s *Session, asked bool) (denial *engine.Denial, ask bool) {
	g := c.gate
	g.seating.Lock()
	defer g.seating.Unlock()
	c.mu.Lock()
	open := len(c.sessions)
	c.mu.Unlock()
	switch most := c.Settings().MaxSessions; {
	case open == 0:
	case most == 0 && !asked:
		return nil, true
	case most == 0:
		denial = c.pastDefaultSessions(s.Client.Agent)
	case open >= most:
		denial = engine.Deny(engine.TooManySessions, "connection %q already has its %d sessions; close one, or try again", c.Name, most)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case g.admitting.Err() != nil:
		return ErrShutdown, false
	case c.retired || !s.stillValid():
		return errReconfigured, false
	case denial == nil:
		c.sessions[s.ID] = s
		g.sessions.Store(s.ID, s)
	}
	return denial, false
}

// pastDefaultSessions counts together the connections that lead to one server and have no max_sessions.
func (c *Connection) pastDefaultSessions(agent string) *engine.Denial {
	limits := c.limits.get()
	all, own := 0, 0
	for s := range c.gate.allSessions {
		other := s.connection
		if other == c || limits.Instance != "" && other.limits.get().Instance == limits.Instance && other.Settings().MaxSessions == 0 {
			all++
			if s.Client.Agent == agent {
				own++
			}
		}
	}
	most := defaultSessions(limits)
	switch share := max(most*3/4, 1); {
	case all >= most:
		return engine.Deny(engine.TooManySessions, "connection %q already has its %d sessions, and the database's other connections "+
			"are kept for the application; close one, or try again", c.Name, most)
	case own >= share && c.hasOtherAgents(agent):
		return engine.Deny(engine.TooManySessions, "agent %q already has its share of connection %q, %d of %d sessions; close one, or try again",
			agent, c.Name, share, most)
	}
	return nil
}

func (c *Connection) hasOtherAgents(agent string) bool {
	for name, other := range c.gate.Config().Agents {
		if name != agent && other.MayUse(c.Name) {
			return true
		}
	}
	return false
}

// allSessions yields the open sessions of every connection.
func (g *Gate) allSessions(yield func(*Session) bool) {
	g.sessions.Range(func(_, s any) bool { return yield(s.(*Session)) })
}
