// Package postgres is the store that several proxies share.
//
// A proxy answers Access from memory, under a lease that it renews a few times a second. A change to the
// access holds everywhere once each proxy has enforced it or has departed. A change to a request is appended
// to the chain of the proxy that makes it, inside the store's transaction.
package postgres

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"writegate/internal/audit"
	"writegate/internal/config"
	"writegate/internal/store"
	"writegate/internal/store/accessfile"
	"writegate/internal/store/tables"
)

const (
	// workTime bounds one use of the store, and bytesPerSecond adds time for a large one.
	workTime       = 5 * time.Second
	bytesPerSecond = 2 << 20
	searchTime     = time.Minute
	// poolSize leaves out the lease's connection and the listener's.
	poolSize = 8
	// remembered is the size of each of the caches.
	remembered = 4096
)

// Store implements store.Cluster.
type Store struct {
	store.Watchers
	tables.Tables
	accessfile.Edits

	upstream config.Upstream
	chain    *audit.Chain
	log      *slog.Logger
	// leasing is a connection apart, so that busy writers cannot cost the lease.
	pool, leasing *sql.DB

	owner, host string
	number      atomic.Uint64
	duties      atomic.Pointer[store.Duties]
	lease       lease
	view        view
	post        post

	// cards has the cards that were last read or written, by request.
	cards *lru.Cache[string, storedCard]
	// textOnChain has the requests whose long text this proxy's chain has.
	textOnChain *lru.Cache[string, struct{}]

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
}

var _ store.Cluster = (*Store)(nil)

// Open joins the proxies of a store. It fails only for a store from a newer release. Other trouble fails
// each use of the store until it has passed, so that reads can still be served.
func Open(ctx context.Context, upstream config.Upstream, chain *audit.Chain, log *slog.Logger) (*Store, error) {
	s := &Store{upstream: upstream, chain: chain, log: log, owner: rand.Text()[:12]}
	if err := s.post.init(); err != nil {
		return nil, err
	}
	s.pool, s.leasing = openPool(upstream, poolSize), openPool(upstream, 1)
	s.host, _ = os.Hostname() // the name is only for people
	s.Tables, s.Edits = tables.On(shared{s}), accessfile.EditsOf(s.edit)
	s.cards, _ = lru.New[string, storedCard](remembered)
	s.textOnChain, _ = lru.New[string, struct{}](remembered)
	s.lease.due, s.view.changed = make(chan struct{}, 1), make(chan struct{}, 1)
	s.lease.interrupt()
	s.ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))

	if err := s.renew(ctx); errors.Is(err, errNewer) {
		return nil, errors.Join(err, s.Close())
	}
	listening := make(chan struct{})
	s.workers.Go(func() { s.listen(sync.OnceFunc(func() { close(listening) })) })
	s.workers.Go(s.keepLease)
	s.workers.Go(s.enforceChanges)
	if s.lease.trouble() == nil {
		<-listening
		s.fetchSecret()
	}
	s.workers.Go(s.followSecret)
	return s, nil
}

// Self implements store.Cluster.
func (s *Store) Self() store.Member {
	number := s.number.Load()
	return store.Member{Owner: s.owner, Name: memberName(s.host, number), Number: number}
}

func memberName(host string, number uint64) string { return fmt.Sprintf("%s#%d", host, number) }

// Attend implements store.Cluster.
func (s *Store) Attend(duties store.Duties) { s.duties.Store(&duties) }

// Check implements store.Store.
func (s *Store) Check(ctx context.Context) error {
	return s.exec(ctx, "UPDATE proxies SET host = host WHERE owner = ?", s.owner)
}

// Close implements store.Store. The proxy departs at once, so that no lock waits for its lease.
func (s *Store) Close() error {
	s.stop()
	s.workers.Wait()
	if s.lease.trouble() == nil {
		s.lease.end(errors.New("the proxy is stopping"))
		ctx, done := context.WithTimeout(context.Background(), time.Second)
		defer done()
		_, _ = s.leasing.ExecContext(ctx, "UPDATE proxies SET departed = true WHERE owner = $1", s.owner) // or else the lease runs out
	}
	return errors.Join(s.pool.Close(), s.leasing.Close())
}

// signal fills a channel that has room for one, unless it is full.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// pause waits for a time or a signal, and reports whether ctx is still live.
func pause(ctx context.Context, length time.Duration, early <-chan struct{}) bool {
	select {
	case <-time.After(length):
	case <-early:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
