package gate

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"writegate/classify"
	"writegate/internal/catalog"
	"writegate/internal/config"
	"writegate/internal/engine"
	"writegate/locks"
	"writegate/metrics"
)

// Connection is a database behind the proxy. It lasts as long as its name and its upstream do.
type Connection struct {
	Name     string
	Upstream config.Upstream
	Log      *slog.Logger
	Meter    *metrics.Connection

	gate     *Gate
	settings atomic.Pointer[config.Connection]
	catalog  atomic.Pointer[catalogRun]
	verdicts *lru.Cache[string, *classify.Verdict]
	// recent maps a digest of each request lately held to when it was.
	recent *lru.Cache[digest, heldBefore]

	mu       sync.Mutex
	sessions map[uint64]*Session
	retired  bool

	// changing orders changes to the access. seen is the access last announced.
	changing sync.Mutex
	seen     locks.Access
}

// catalogRun holds the catalogs and their timers. A change to what is vouched for makes a new one.
type catalogRun struct {
	*catalog.Servers
	serial uint64
	stop   context.CancelFunc
}

// NewConnection starts to guard a database.
func (g *Gate) NewConnection(settings config.Connection) *Connection {
	c := &Connection{
		Name: settings.Name, Upstream: settings.Upstream, Log: g.Log.With("connection", settings.Name),
		Meter: g.Metrics.Connection(settings.Name), gate: g, sessions: map[uint64]*Session{},
	}
	c.verdicts, _ = lru.New[string, *classify.Verdict](cachedVerdicts)
	c.recent, _ = lru.New[digest, heldBefore](recentRequests)
	if c.Access().Locked {
		c.raiseEpoch() // it may have been locked while no proxy ran
	}
	c.seen = c.Access()
	if c.seen.Problem != "" {
		c.Log.Error("the connection is locked", "problem", c.seen.Problem)
	}
	c.Configure(settings)
	return c
}

// Settings gives the connection's config.
func (c *Connection) Settings() *config.Connection { return c.settings.Load() }

// Configure takes new settings for the same upstream.
func (c *Connection) Configure(settings config.Connection) {
	old := c.settings.Swap(&settings)
	if old != nil && slices.Equal(old.Vouched.Functions, settings.Vouched.Functions) &&
		slices.Equal(old.Vouched.Settings, settings.Vouched.Settings) {
		return
	}
	ctx, stop := context.WithCancel(c.gate.ctx)
	run := &catalogRun{Servers: catalog.NewServers(c.Upstream, settings.Vouched, c.Log), stop: stop}
	c.gate.background.Go(func() { run.Run(ctx, c.reachedServers) })
	if before := c.catalog.Load(); before != nil {
		run.serial = before.serial + 1
		defer before.stop()
	}
	c.catalog.Store(run)
}

// Reconsider holds the sessions to a config that has just come into force.
func (c *Connection) Reconsider() {
	for _, s := range c.Sessions() {
		if !s.stillValid() {
			s.End(errReconfigured)
		}
	}
	_ = c.change("", func() error { return nil }) // an agent may have become read-only
}

// Retire ends the connection and its sessions.
func (c *Connection) Retire() {
	c.mu.Lock()
	c.retired = true
	c.mu.Unlock()
	for _, s := range c.Sessions() {
		s.End(errReconfigured)
	}
	c.catalog.Load().stop()
}

// Up reports whether the database can be reached.
func (c *Connection) Up() bool { return c.catalog.Load().Up() }

// Sessions lists the open sessions, oldest first.
func (c *Connection) Sessions() []*Session {
	return slices.SortedFunc(slices.Values(c.open()), func(a, b *Session) int { return cmp.Compare(a.ID, b.ID) })
}

func (c *Connection) open() []*Session {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.sessions))
}

func (c *Connection) enrol(s *Session) *engine.Denial {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch most := c.Settings().MaxSessions; {
	case c.gate.admitting.Err() != nil:
		return ErrShutdown
	case c.retired || !s.stillValid():
		return errReconfigured
	case len(c.sessions) >= most:
		return engine.Deny(engine.TooManySessions, "connection %q already has its %d sessions; close one, or try again", c.Name, most)
	}
	c.sessions[s.ID] = s
	return nil
}

// reachedServers lists the servers that the sessions are on.
func (c *Connection) reachedServers() (servers []string) {
	for _, s := range c.open() {
		servers = append(servers, s.server())
	}
	return servers
}

// Vouched implements engine.Catalog.
func (c *Connection) Vouched() classify.Vouched { return c.Settings().Vouched }

// FunctionName implements engine.Catalog.
func (c *Connection) FunctionName(ctx context.Context, server string, oid uint32) (string, bool) {
	name, _, ok := c.catalog.Load().Of(server).FunctionName(ctx, oid)
	return name, ok
}
