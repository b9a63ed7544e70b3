package catalog

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/client"

	"writegate/classify"
	"writegate/internal/config"
)

// Latest stands for the server that the address led to most recently.
const Latest = ""

// keepUnused is how long a server's catalog outlasts its last session.
const keepUnused = time.Minute

// errMoved is the failure of a load that could reach only other servers than its cache's.
var errMoved = errors.New("the database's address now leads to another server")

// pin ties a cache to one server, named as pgdial.Identity and mysqldial.Identify do. A
// new pin takes the first server that it is offered.
type pin struct{ server atomic.Pointer[string] }

func (p *pin) accepts(server string) bool {
	if p.server.Load() == nil {
		p.server.CompareAndSwap(nil, new(server))
	}
	return *p.server.Load() == server
}

// check takes the result of identifying a session's server. A nil pin allows any.
func (p *pin) check(server string, err error) error {
	if err == nil && p != nil && !p.accepts(server) {
		return errMoved
	}
	return err
}

// Servers keeps a Cache for each server behind one address. There is usually one, but a cutover
// leaves sessions on the old server, and a balancer spreads them over several.
type Servers struct {
	upstream    config.Upstream
	witness     config.Upstream
	vouched     classify.Vouched
	log         *slog.Logger
	inUse       func() []string
	generations atomic.Uint64
	latest      atomic.Pointer[Cache]
	lastUsed    atomic.Pointer[time.Time]
	// caches is replaced whole, so that finding one takes no lock.
	caches atomic.Pointer[[]*Cache]

	// mu orders changes to caches and latest, and guards closed.
	mu      sync.Mutex
	closed  bool
	running sync.WaitGroup
}

// NewServers starts to load the catalog of whichever server answers. inUse lists the servers that
// sessions are on. witness is the connection's own login, which upstream may be too. The caller must call Run.
func NewServers(upstream, witness config.Upstream, vouched classify.Vouched, log *slog.Logger, inUse func() []string) *Servers {
	s := &Servers{upstream: upstream, witness: witness, vouched: vouched, log: log, inUse: inUse}
	s.caches.Store(new([]*Cache))
	s.lastUsed.Store(new(time.Now()))
	s.latest.Store(s.add(Latest))
	return s
}

// Failure says why the last load from the latest server failed, or is nil.
func (s *Servers) Failure() error {
	if last := s.latest.Load().ended.Load(); last != nil && !errors.Is(last.err, errMoved) {
		return last.err
	}
	return nil
}

// Idle says for how long there has been no session.
func (s *Servers) Idle() time.Duration { return time.Since(*s.lastUsed.Load()) }

// Probe tries a login, and reads the catalog if that has been failing.
func (s *Servers) Probe(ctx context.Context) {
	if s.Locate(ctx) && s.Failure() != nil {
		_ = s.latest.Load().Refresh(ctx)
	}
}

// Of gives the cache of a server, which is empty at first.
func (s *Servers) Of(server string) *Cache {
	if c := s.find(server); c != nil {
		return c
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.findOrAdd(server)
}

// Follow notes that a session's login has just led to the server.
func (s *Servers) Follow(server string) {
	s.lastUsed.Store(new(time.Now()))
	s.follow(server).want()
}

func (s *Servers) follow(server string) *Cache {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.findOrAdd(server)
	s.latest.Store(c)
	return c
}

// Locate logs in to learn which server the address leads to now. If that fails, the latest stays,
// and Locate reports false.
func (s *Servers) Locate(ctx context.Context) bool {
	var found pin
	if s.upstream.Dialect == classify.MySQL {
		source := mysqlSource{upstream: s.upstream, pin: &found}
		_ = source.use(ctx, func(*client.Conn) error { return nil })
		source.close()
	} else {
		session := postgresSession{upstream: s.upstream, pin: &found}
		_ = session.connect(ctx)
		session.close()
	}
	server := found.server.Load()
	if server != nil {
		s.follow(*server)
	}
	return server != nil
}

func (s *Servers) find(server string) *Cache {
	if server == Latest {
		return s.latest.Load()
	}
	for _, c := range *s.caches.Load() {
		if c.server.accepts(server) {
			return c
		}
	}
	return nil
}

func (s *Servers) findOrAdd(server string) *Cache {
	if c := s.find(server); c != nil {
		return c
	}
	s.log.Info("the database's address leads to another server, whose catalog is read too")
	return s.add(server)
}

func (s *Servers) add(server string) *Cache {
	c := New(s.upstream, s.vouched, s.log)
	c.generations, c.needed = &s.generations, time.Now()
	if s.upstream.Dialect == classify.MySQL && !s.witness.Equal(s.upstream) {
		c.addWitness(s.witness, s.vouched)
	}
	c.inUse = func() bool {
		pinned := c.server.server.Load()
		return pinned != nil && slices.Contains(s.inUse(), *pinned)
	}
	if server != Latest {
		c.server.accepts(server)
	}
	s.caches.Store(new(append(slices.Clone(*s.caches.Load()), c)))
	if s.closed {
		c.end()
	} else {
		s.running.Go(func() { c.Run(c.life) })
	}
	return c
}

// Run drops the caches that are no longer needed, until ctx ends, and then closes the rest.
func (s *Servers) Run(ctx context.Context) {
	defer s.close()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			s.prune()
		}
	}
}

func (s *Servers) prune() {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A server that has gone, or restarted, gives way to whichever answers now.
	if s.latest.Load().moved.Load() {
		s.latest.Store(s.add(Latest))
	}
	var kept []*Cache
	inUse := s.inUse()
	if len(inUse) > 0 {
		s.lastUsed.Store(new(time.Now()))
	}
	for _, c := range *s.caches.Load() {
		server := c.server.server.Load()
		if c == s.latest.Load() || server != nil && slices.Contains(inUse, *server) {
			c.needed = time.Now()
			kept = append(kept, c)
		} else if c.Up() && time.Since(c.needed) < keepUnused {
			kept = append(kept, c)
		} else {
			c.end()
		}
	}
	s.caches.Store(&kept)
}

func (s *Servers) close() {
	s.mu.Lock()
	s.closed = true
	for _, c := range *s.caches.Load() {
		c.end()
	}
	s.mu.Unlock()
	s.running.Wait()
}
