package gate

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"writegate/classify"
	"writegate/internal/config"
	"writegate/internal/contention"
	"writegate/locks"
	"writegate/metrics"
)

// Connection is a database behind the proxy. It lasts as long as its name and its upstream do.
type Connection struct {
	Name     string
	Upstream config.Upstream
	Log      *slog.Logger
	Meter    *metrics.Connection

	gate        *Gate
	settings    atomic.Pointer[config.Connection]
	accounts    atomic.Pointer[accounts]
	catalogRuns atomic.Uint64
	verdicts    *verdictCache
	// runningPasswords counts the permitted requests, not yet finished, that hold an account's password.
	runningPasswords atomic.Int64

	limits  serverLimits
	lookout lookout
	// undos has each *runningUndo as a key.
	undos sync.Map

	mu       sync.Mutex
	sessions map[uint64]*Session
	retired  bool

	// changing orders changes to the access. seen is the access last announced.
	changing sync.Mutex
	seen     locks.Access
}

// NewConnection starts to guard a database.
func (g *Gate) NewConnection(settings config.Connection) *Connection {
	c := &Connection{
		Name: settings.Name, Upstream: settings.Upstream, Log: g.Log.With("connection", settings.Name),
		Meter: g.Metrics.Connection(settings.Name), gate: g, sessions: map[uint64]*Session{},
	}
	c.settings.Store(&settings)
	c.lookout.monitors = map[string]*contention.Monitor{}
	c.Upstream.Logins = config.NewLogins(g.Changed)
	c.verdicts = newVerdictCache()
	if c.Access().Shut() {
		c.raiseEpoch() // it may have been locked while no proxy ran
	}
	c.seen = withoutExpired(c.Access())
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
	c.settings.Store(&settings)
	c.configureAccounts(settings)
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
	for _, a := range c.accounts.Load().all {
		a.catalog.Load().stop()
	}
	c.gate.background.Go(c.lookout.close)
}

// Sessions lists the open sessions, oldest first.
func (c *Connection) Sessions() []*Session {
	return slices.SortedFunc(slices.Values(c.open()), func(a, b *Session) int { return cmp.Compare(a.ID, b.ID) })
}

func (c *Connection) open() []*Session {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.sessions))
}

// Vouched implements engine.Catalog.
func (c *Connection) Vouched() classify.Vouched { return c.Settings().Vouched }
