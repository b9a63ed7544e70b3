package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/store"
	"writegate/internal/store/tables"
)

// shared implements tables.Database.
type shared struct{ store *Store }

// Read has time for a search, which may scan every request.
func (s shared) Read(ctx context.Context, work tables.Work) error {
	return s.store.use(ctx, searchTime, work)
}

func (s shared) Glance(ctx context.Context, work tables.Work) error {
	return s.store.use(ctx, workTime, work)
}

func (s shared) Change(ctx context.Context, work tables.Work) error {
	return s.store.change(ctx, workTime, work)
}

func (s shared) Heads(ctx context.Context, condition string, args ...any) (heads []*approvals.Request, err error) {
	err = s.store.use(ctx, workTime, func(ctx context.Context, q tables.Querier) (err error) {
		heads, err = s.store.heads(ctx, q, condition, args...)
		return err
	})
	return heads, err
}

// timeFor is the time limit of work that sends about size bytes.
func timeFor(size int) time.Duration {
	return workTime + time.Duration(size/bytesPerSecond)*time.Second
}

// use runs work for no longer than limit, or than the lease lasts. So nothing waits for a lost store.
func (s *Store) use(ctx context.Context, limit time.Duration, work tables.Work) error {
	if err := s.lease.trouble(); err != nil {
		return err
	}
	ctx, done := context.WithTimeout(ctx, limit)
	defer done()
	defer context.AfterFunc(s.lease.held.Load().ctx, done)()
	err := work(ctx, portable{s.pool})
	if errors.Is(err, context.Canceled) {
		return cmp.Or(s.lease.trouble(), failed(err))
	}
	return failed(err)
}

// change is use in one transaction.
func (s *Store) change(ctx context.Context, limit time.Duration, work tables.Work) error {
	return s.use(ctx, limit, func(ctx context.Context, _ tables.Querier) error { return transact(ctx, s.pool, work) })
}

func transact(ctx context.Context, db *sql.DB, work tables.Work) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := work(ctx, portable{tx}); err != nil {
		return err
	}
	return tx.Commit()
}

func (s *Store) exec(ctx context.Context, query string, args ...any) error {
	return s.use(ctx, workTime, func(ctx context.Context, q tables.Querier) error {
		_, err := q.ExecContext(ctx, query, args...)
		return err
	})
}

// failed words an error without the address and the account, which an agent should not learn.
func failed(cause error) error {
	if cause == nil || store.Declined(cause) {
		return cause
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](cause); ok {
		if strings.HasPrefix(refusal.Code, "28") {
			return errors.New("the store refused the proxy's login")
		}
		return fmt.Errorf("the store failed: %w", refusal)
	}
	if errors.Is(cause, context.DeadlineExceeded) || pgconn.Timeout(cause) {
		return errors.New("the store does not answer")
	}
	if lost, ok := errors.AsType[*net.OpError](cause); ok {
		if _, named := errors.AsType[*net.DNSError](lost); !named {
			return fmt.Errorf("the store cannot be reached: %w", lost.Err)
		}
	}
	if _, ok := errors.AsType[*pgconn.ConnectError](cause); ok {
		return errors.New("the store cannot be reached; the proxy's log says why")
	}
	return fmt.Errorf("the store failed: %w", cause)
}

// portable runs SQL that marks its values as SQLite does.
type portable struct{ on tables.Querier }

func (p portable) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return p.on.QueryContext(ctx, numbered(query), storable(args)...)
}

func (p portable) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	return p.on.QueryRowContext(ctx, numbered(query), storable(args)...)
}

func (p portable) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return p.on.ExecContext(ctx, numbered(query), storable(args)...)
}

var placeholder = regexp.MustCompile(`\?\d*`)

// numbered gives a bare ? the number after the highest so far. The store's queries have no ? in a literal.
func numbered(query string) string {
	highest := 0
	return placeholder.ReplaceAllStringFunc(query, func(mark string) string {
		n, err := strconv.Atoi(mark[1:])
		if err != nil {
			n = highest + 1
		}
		highest = max(highest, n)
		return "$" + strconv.Itoa(n)
	})
}

// storable spells out the bytes that PostgreSQL's text cannot hold.
func storable(args []any) []any {
	out := make([]any, len(args))
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			arg = strings.ReplaceAll(activity.ValidText(text), "\x00", `\x00`)
		}
		out[i] = arg
	}
	return out
}
