package proxy

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"writegate/classify"
	"writegate/internal/catalog"
	"writegate/internal/config"
	"writegate/internal/engine"
	"writegate/locks"
	"writegate/metrics"
	"writegate/mysqlwire"
	"writegate/pgwire"
)

// connection is a database behind the proxy. It lasts as long as its name and its upstream do.
type connection struct {
	server   *Server
	name     string
	upstream config.Upstream
	protocol engine.Protocol
	log      *slog.Logger
	meter    *metrics.Connection

	settings atomic.Pointer[config.Connection]
	catalog  atomic.Pointer[catalogRun]
	verdicts *lru.Cache[string, *classify.Verdict]
	// recent maps a digest of each request lately held to when it was.
	recent *lru.Cache[digest, heldBefore]

	mu       sync.Mutex
	sessions map[uint64]*session
	retired  bool

	// accessMu orders changes to the lock. seen is the access last announced.
	accessMu sync.Mutex
	seen     locks.Access
	// relocks counts the times that the lock has come back.
	relocks atomic.Uint64
}

// catalogRun holds the catalogs and their timers. A change to what is vouched for makes a new one.
type catalogRun struct {
	*catalog.Servers
	serial uint64
	stop   context.CancelFunc
}

const (
	recentRequests = 256
	recentTime     = 10 * time.Minute
)

func (s *Server) newConnection(settings config.Connection) *connection {
	c := &connection{
		server: s, name: settings.Name, upstream: settings.Upstream,
		log:      s.log.With("connection", settings.Name),
		meter:    s.metrics.Connection(settings.Name),
		sessions: map[uint64]*session{},
		seen:     s.locks.Access(settings.Name),
	}
	c.verdicts, _ = lru.New[string, *classify.Verdict](cachedVerdicts)
	c.recent, _ = lru.New[digest, heldBefore](recentRequests)
	switch c.upstream.Dialect {
	case classify.Postgres:
		c.protocol = pgwire.New(c.upstream, c)
	case classify.MySQL:
		c.protocol = mysqlwire.New(c.upstream)
	}
	c.configure(settings)
	return c
}

// configure takes new settings for the same upstream.
func (c *connection) configure(settings config.Connection) {
	old := c.settings.Swap(&settings)
	if old != nil && slices.Equal(old.Vouched.Functions, settings.Vouched.Functions) &&
		slices.Equal(old.Vouched.Settings, settings.Vouched.Settings) {
		return
	}
	ctx, stop := context.WithCancel(c.server.ctx)
	run := &catalogRun{Servers: catalog.NewServers(c.upstream, settings.Vouched, c.log), stop: stop}
	c.server.background.Go(func() { run.Run(ctx, c.reachedServers) })
	if before := c.catalog.Load(); before != nil {
		run.serial = before.serial + 1
		defer before.stop()
	}
	c.catalog.Store(run)
}

// retire ends the connection and its sessions.
func (c *connection) retire(cause *engine.Denial) {
	c.mu.Lock()
	c.retired = true
	c.mu.Unlock()
	for _, s := range c.open() {
		s.end(cause)
	}
	c.catalog.Load().stop()
}

// open lists the sessions.
func (c *connection) open() []*session {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.sessions))
}

// Vouched implements pgwire.Catalog.
func (c *connection) Vouched() classify.Vouched { return c.settings.Load().Vouched }

// reachedServers lists the servers that the sessions are on.
func (c *connection) reachedServers() (servers []string) {
	for _, s := range c.open() {
		servers = append(servers, s.reachedServer())
	}
	return servers
}

// FunctionName implements pgwire.Catalog.
func (c *connection) FunctionName(ctx context.Context, server string, oid uint32) (string, bool) {
	name, _, ok := c.catalog.Load().Of(server).FunctionName(ctx, oid)
	return name, ok
}
