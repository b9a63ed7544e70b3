package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"writegate/internal/store"
	"writegate/internal/store/tables"
)

const (
	// LeaseTime is how long after its last renewal a proxy departs, and so how long a lock may wait for a dead one.
	LeaseTime = 5 * time.Second
	// A proxy gives its lease up earlier than the store takes it, in case their clocks run at different rates.
	leaseMargin   = 250 * time.Millisecond
	renewInterval = 400 * time.Millisecond
	renewTime     = 3 * time.Second
	quietTime     = 2 * time.Second
	// settleTime allows for a proxy that rolls back slowly, and then dies.
	settleTime = 15 * time.Second
)

var (
	errLapsed   = errors.New("the store does not answer")
	errDeparted = errors.New("the proxy lost its lease on the store")
)

// lease is this proxy's right to act on what it last read.
type lease struct {
	// term is nil while there is none. cause is why the last renewal failed, if it did.
	term  atomic.Pointer[time.Time]
	cause atomic.Pointer[error]
	// held ends when the lease is found to have lapsed, and is then replaced.
	held atomic.Pointer[tenure]
	// due asks for a renewal now.
	due chan struct{}
	// serverStart identifies the store's server.
	serverStart atomic.Pointer[string]
	// eldest is the owner that has run longest.
	eldest atomic.Pointer[string]

	// These belong to whoever renews.
	migrated, joined bool
}

// trouble says why the proxy has no lease, or is nil. The wall clock counts too, because the monotonic one
// may stand still while a machine is suspended.
func (l *lease) trouble() error {
	if term, now := l.term.Load(), time.Now(); term != nil && now.Before(*term) && now.Round(0).Before(*term) {
		return nil
	}
	if cause := l.cause.Load(); cause != nil {
		return *cause
	}
	return errLapsed
}

type tenure struct {
	ctx context.Context
	end context.CancelFunc
}

// interrupt stops the work that is under way.
func (l *lease) interrupt() {
	next := &tenure{}
	next.ctx, next.end = context.WithCancel(context.Background())
	if last := l.held.Swap(next); last != nil {
		last.end()
	}
}

func (l *lease) end(cause error) {
	l.cause.Store(&cause)
	l.term.Store(nil)
}

func (s *Store) keepLease() {
	for pause(s.ctx, renewInterval, s.lease.due) {
		if s.renew(s.ctx) != nil && s.lease.trouble() != nil {
			s.lease.interrupt()
		}
	}
}

func (s *Store) renew(ctx context.Context) error {
	err := s.extend(ctx)
	if errors.Is(err, sql.ErrNoRows) {
		// The others have ended this proxy's requests, so nothing that it had begun may go on under a new lease.
		s.lease.end(errDeparted)
		s.lease.joined = false
		s.log.Error(errDeparted.Error())
		s.enforce()
		err = s.extend(ctx)
	}
	switch {
	case err == nil:
		if s.lease.cause.Swap(nil) != nil {
			s.log.Info("the store can be used again")
		}
	case ctx.Err() == nil:
		if s.lease.cause.Swap(new(failed(err))) == nil {
			s.log.Error("the store cannot be used", "error", err)
		}
	}
	return err
}

// extend renews the lease and reads the access in one statement. A proxy joins before it reads, so a change
// either is read here or waits for this proxy.
func (s *Store) extend(ctx context.Context) error {
	if !s.lease.joined {
		if err := s.join(ctx); err != nil {
			return err
		}
	}
	ctx, done := context.WithTimeout(ctx, renewTime)
	defer done()
	var row accessRow
	var serverStart, eldest string
	sent, known := time.Now(), s.view.generation()
	err := s.leasing.QueryRowContext(ctx, `UPDATE proxies SET renewed = clock_timestamp(), enforced = $2 FROM access WHERE owner = $1 AND NOT departed
		RETURNING generation, CASE WHEN generation <> $3 THEN document END, marks, clock_timestamp(),
			encode(timestamptz_send(pg_postmaster_start_time()), 'hex'), (SELECT owner FROM proxies WHERE NOT departed ORDER BY number LIMIT 1)`,
		s.owner, s.view.enforced.Load(), known).Scan(&row.generation, &row.document, &row.marks, &row.now, &serverStart, &eldest)
	if err != nil {
		return err
	}
	if row.generation < known {
		s.wentBack()
	}
	if err := s.install(&row); err != nil {
		s.lease.end(err)
		return err
	}
	s.lease.serverStart.Store(&serverStart)
	s.lease.eldest.Store(&eldest)
	s.lease.term.Store(new(sent.Add(LeaseTime - leaseMargin)))
	return nil
}

func (s *Store) join(ctx context.Context) error {
	quick, done := context.WithTimeout(ctx, renewTime)
	defer done()
	if err := s.leasing.PingContext(quick); err != nil {
		return err
	}
	if !s.lease.migrated {
		if err := migrate(ctx, s.pool); err != nil {
			return err
		}
		s.lease.migrated = true
	}
	quick, done = context.WithTimeout(ctx, renewTime)
	defer done()
	var number uint64
	err := s.leasing.QueryRowContext(quick, `INSERT INTO proxies (owner, number, host, public_key, renewed, enforced, departed)
		VALUES ($1, coalesce(nullif($2::bigint, 0), nextval('proxies_number_seq')), $3, $4, clock_timestamp(), 0, false)
		ON CONFLICT (owner) DO UPDATE SET renewed = clock_timestamp(), departed = false RETURNING number`,
		s.owner, s.number.Load(), s.host, s.post.key.PublicKey().Bytes()).Scan(&number)
	if err == nil {
		s.number.Store(number)
		s.lease.joined = true
	}
	return err
}

// evict ends the leases that have run out. It changes their rows, so a late renewal comes wholly before it or fails.
func evict(ctx context.Context, q tables.Querier) error {
	_, err := q.ExecContext(ctx, "UPDATE proxies SET departed = true WHERE NOT departed AND renewed < clock_timestamp() - make_interval(secs => ?)",
		LeaseTime.Seconds())
	return err
}

// Members implements store.Cluster.
func (s *Store) Members(ctx context.Context) (members []store.Member, err error) {
	scan := func(rows *sql.Rows) (m store.Member, err error) {
		err = rows.Scan(&m.Owner, &m.Name, &m.Number, &m.Quiet, &m.Departed)
		m.Name = memberName(m.Name, m.Number)
		return m, err
	}
	err = s.use(ctx, workTime, func(ctx context.Context, q tables.Querier) error {
		if err := evict(ctx, q); err != nil {
			return err
		}
		members, err = tables.Collect(ctx, q, scan,
			"SELECT owner, host, number, renewed < clock_timestamp() - make_interval(secs => ?), departed FROM proxies ORDER BY number", quietTime.Seconds())
		return err
	})
	return members, err
}

// Forget implements store.Cluster.
func (s *Store) Forget(ctx context.Context, owner string) error {
	return s.exec(ctx, "DELETE FROM proxies WHERE owner = ? AND departed", owner)
}

// Settle implements store.Cluster.
func (s *Store) Settle(ctx context.Context) error {
	generation, began := s.view.generation(), time.Now()
	for {
		var behind []string
		err := s.use(ctx, workTime, func(ctx context.Context, q tables.Querier) (err error) {
			if err := evict(ctx, q); err != nil {
				return err
			}
			behind, err = tables.Collect(ctx, q, tables.ScanText,
				"SELECT host || '#' || number FROM proxies WHERE NOT departed AND enforced < ? ORDER BY number", generation)
			return err
		})
		waited := time.Since(began)
		switch {
		case err != nil || len(behind) == 0:
			return err
		case waited > settleTime:
			return fmt.Errorf("no answer came from %s", strings.Join(behind, ", "))
		case !pause(ctx, min(time.Millisecond+waited/8, 50*time.Millisecond), nil):
			return ctx.Err()
		}
	}
}

// OnServer implements store.Cluster. PostgreSQL's engine names a server by a database and the time of its start.
func (s *Store) OnServer(server string) bool {
	start := s.lease.serverStart.Load()
	return start != nil && strings.HasSuffix(server, "/"+*start)
}
