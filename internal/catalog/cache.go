// Package catalog keeps a copy of a database's functions, operators and views, and hands it out as
// a classifier. It reads the database through a read-only session of its own.
package catalog

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"writegate/classify"
	"writegate/classify/mysql"
	"writegate/classify/postgres"
	"writegate/internal/config"
)

const (
	// The timer waits for interval, or so long that loads take a twentieth of the time.
	interval    = 2 * time.Second
	restFactor  = 20
	maxInterval = time.Minute
	loadTimeout = time.Minute
	// tick is how often the cache looks whether it is still in use.
	tick = 500 * time.Millisecond
	// However many callers ask, loads begin no more often than this. Only a permitted write raises a doubt,
	// so the load that settles one does not count.
	loadsPerSecond, loadBurst = 50, 20
	dialsPerLoad              = 16
)

var errClosed = errors.New("the catalog's cache is closed")

// Snapshot is a classifier for the catalog as it was at one moment.
type Snapshot struct {
	classify.Classifier
	// Generation changes only when the catalog's content did. No two snapshots of a Servers share one.
	Generation uint64
	extended   *extended
}

// Cache holds the latest snapshot of one database on one server.
type Cache struct {
	server      pin
	generations *atomic.Uint64
	// needed is when Servers last saw a use for the cache. Its lock guards the field.
	needed time.Time

	current atomic.Pointer[Snapshot]
	// ended is the last load that ended.
	ended   atomic.Pointer[load]
	standby atomic.Bool
	// doubts counts the calls of Doubt, and settled is how many of them have been settled.
	doubts, settled atomic.Uint64
	// inUse, if not nil, reports whether a session is on the server. asked is when the cache was last wanted.
	inUse func() bool
	asked atomic.Pointer[time.Time]
	// waiting counts the callers who are waiting for a load or a lookup.
	waiting atomic.Int32
	// moved says that the last load found only other servers.
	moved   atomic.Bool
	log     *slog.Logger
	limiter *rate.Limiter
	// life ends when Run returns.
	life context.Context
	end  context.CancelFunc
	// calls is nil unless the database is PostgreSQL.
	calls *postgresSource

	// turn is held during a load, and guards the fields below it.
	turn    sync.Mutex
	loader  loader
	role    roleReader
	names   nameReader
	counter *mysqlSource // nil unless the database is MySQL
	failing bool
	// loaded is the last load's snapshot, which outlasts a sleep.
	loaded *Snapshot

	mu sync.Mutex
	// next is the load that has been asked for and has not started.
	next *load
	// doubtedFrom is when the earliest code that is in doubt began to run.
	doubtedFrom time.Time
}

// load is one reading of the catalog, which all who asked before it started share.
type load struct {
	done chan struct{}
	err  error
}

// New makes an empty cache. It does not connect until Run or Refresh is called.
func New(upstream config.Upstream, vouched classify.Vouched, log *slog.Logger) *Cache {
	c := &Cache{generations: new(atomic.Uint64), log: log, limiter: rate.NewLimiter(loadsPerSecond, loadBurst)}
	c.asked.Store(new(time.Time))
	c.life, c.end = context.WithCancel(context.Background())
	switch upstream.Dialect {
	case classify.Postgres:
		c.calls = &postgresSource{session: postgresSession{upstream: upstream, pin: &c.server}}
		c.role, c.names = c.calls, c.calls
		c.loader = newLoader(c.calls, func(fresh *postgres.Catalog) classify.Classifier { return postgres.New(fresh, vouched) })
	case classify.MySQL:
		source := &mysqlSource{upstream: upstream, pin: &c.server}
		c.role, c.names, c.counter = source, source, source
		c.loader = newLoader(source, func(fresh *mysql.Catalog) classify.Classifier { return mysql.New(fresh, vouched) })
	}
	return c
}

// Current gives the latest snapshot, or nil until a load has succeeded and while the cache sleeps.
func (c *Cache) Current() *Snapshot { return c.current.Load() }

// Up reports whether the last load succeeded.
func (c *Cache) Up() bool {
	last := c.ended.Load()
	return last != nil && last.err == nil
}

// Failing reports whether the last load failed. Before the first has ended, neither it nor Up is true.
func (c *Cache) Failing() bool { return c.ended.Load() != nil && !c.Up() }

// Refresh returns once a load that started after the call has ended. If that failed, the earlier
// snapshot stays.
func (c *Cache) Refresh(ctx context.Context) error {
	defer c.keepAwake()()
	return c.refresh(ctx)
}

// keepAwake keeps the cache from sleeping until a tick after done, so that the caller can use the snapshot.
func (c *Cache) keepAwake() (done func()) {
	c.waiting.Add(1)
	return func() {
		c.want()
		c.waiting.Add(-1)
	}
}

func (c *Cache) want() { c.asked.Store(new(time.Now())) }

func (c *Cache) refresh(ctx context.Context) error {
	c.mu.Lock()
	if c.next == nil {
		c.next = &load{done: make(chan struct{})}
		go c.serve(c.next)
	}
	l := c.next
	c.mu.Unlock()
	select {
	case <-l.done:
		return l.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Cache) serve(l *load) {
	defer close(l.done)
	c.turn.Lock()
	defer c.turn.Unlock()
	closed := c.life.Err()
	if !c.InDoubt() {
		closed = c.limiter.Wait(c.life)
	}
	c.mu.Lock()
	c.next = nil
	c.mu.Unlock()
	if closed != nil {
		l.err = errClosed
		return
	}
	defer c.settled.Store(c.doubts.Load())
	l.err = c.load()
	// A balancer may lead to the right server at another try.
	for try := 1; try < dialsPerLoad && !c.moved.Load() && errors.Is(l.err, errMoved); try++ {
		l.err = c.load()
	}
	c.ended.Store(l)
	c.moved.Store(errors.Is(l.err, errMoved))
	switch {
	case c.life.Err() != nil:
	case errors.Is(l.err, errMoved):
	case l.err != nil && !c.failing:
		c.log.Error("cannot read the database's catalog", "error", l.err)
	case l.err == nil && c.failing:
		c.log.Info("the database's catalog can be read again")
	}
	c.failing = l.err != nil
}

func (c *Cache) load() error {
	ctx, cancel := context.WithTimeout(c.life, loadTimeout)
	defer cancel()
	classifier, err := c.loader.load(ctx)
	if err != nil {
		return err
	}
	if classifier == nil && c.loaded != nil && c.loaded.extended.grown.Load() {
		classifier = c.loaded.extended.Classifier // the tables that were looked up have gone
	}
	if classifier != nil {
		fresh := &extended{Classifier: classifier}
		c.loaded = &Snapshot{Classifier: fresh, Generation: c.generations.Add(1), extended: fresh}
	}
	c.readRole(ctx)
	c.current.Store(c.loaded)
	return nil
}

// Run refreshes the cache at once and then on a timer while it is in use, until ctx ends. It then
// closes the database session, and Refresh fails from there on.
func (c *Cache) Run(ctx context.Context) {
	defer func() {
		c.end()
		c.turn.Lock()
		defer c.turn.Unlock()
		c.loader.close()
	}()
	due := c.poll(ctx)
	for {
		c.sleepIfUnused()
		select {
		case <-ctx.Done():
			return
		case <-time.After(tick):
		}
		if time.Now().After(due) && c.used() {
			due = c.poll(ctx)
		}
	}
}

// poll refreshes the cache, and says when to do so again.
func (c *Cache) poll(ctx context.Context) time.Time {
	started, pause := time.Now(), interval
	if c.refresh(ctx) == nil {
		pause = min(max(interval, restFactor*time.Since(started)), maxInterval)
	}
	return time.Now().Add(pause)
}

func (c *Cache) used() bool {
	return c.inUse == nil || c.waiting.Load() > 0 || time.Since(*c.asked.Load()) < tick || c.inUse()
}

// sleepIfUnused closes the database session and withdraws the snapshot, so that the next statement
// has to wait for a fresh one.
func (c *Cache) sleepIfUnused() {
	c.turn.Lock()
	defer c.turn.Unlock()
	if !c.used() {
		c.current.Store(nil)
		c.loader.close()
	}
}

// FunctionName gives the quoted, qualified name of a PostgreSQL function, and its number of arguments.
func (c *Cache) FunctionName(ctx context.Context, oid uint32) (name string, args int, ok bool) {
	if c.calls == nil {
		return "", 0, false
	}
	found, ok := c.calls.signature(oid)
	if !ok && c.Refresh(ctx) == nil {
		found, ok = c.calls.signature(oid)
	}
	return found.Name, found.Args, ok
}
