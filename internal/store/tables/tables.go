// Package tables is the SQL that the SQLite and the PostgreSQL store share. A query here must run on both.
// It marks its values with ? or ?1, and each store has its own migrations for the same tables.
package tables

import (
	"context"
	"database/sql"
	"sync/atomic"

	"writegate/approvals"
)

// Querier is a database or a transaction.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Work is a few statements. It gives them ctx, which may have a deadline of the store's own.
type Work func(ctx context.Context, q Querier) error

// Database is what differs between the stores. It words the errors of the work that it is given, except
// those for which store.Declined holds.
type Database interface {
	// Read runs queries.
	Read(ctx context.Context, work Work) error
	// Glance is Read for brief queries on plans and on the requests that wait, which no store puts off writing.
	Glance(ctx context.Context, work Work) error
	// Change runs statements in one transaction.
	Change(ctx context.Context, work Work) error
	// Heads gives the requests that meet a condition, with their cards.
	Heads(ctx context.Context, condition string, args ...any) ([]*approvals.Request, error)
}

// Tables gives a store the methods that need nothing but a Database.
type Tables struct {
	db Database
	// waiting has the heads that Waiting last gave.
	waiting *atomic.Pointer[map[revision]*approvals.Request]
}

// On gives the tables of a database.
func On(db Database) Tables {
	t := Tables{db, new(atomic.Pointer[map[revision]*approvals.Request])}
	t.waiting.Store(new(map[revision]*approvals.Request))
	return t
}

// Collect runs a query, and scans each of its rows.
func Collect[T any](ctx context.Context, from Querier, scan func(*sql.Rows) (T, error), query string, args ...any) (all []T, err error) {
	rows, err := from.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		one, err := scan(rows)
		if err != nil {
			return nil, err
		}
		all = append(all, one)
	}
	if err := rows.Err(); err != nil {
		return nil, err
	}
	return all, nil
}

// Select is Collect as a Read of its own.
func Select[T any](ctx context.Context, db Database, scan func(*sql.Rows) (T, error), query string, args ...any) (all []T, err error) {
	err = db.Read(ctx, func(ctx context.Context, q Querier) (err error) {
		all, err = Collect(ctx, q, scan, query, args...)
		return err
	})
	return all, err
}

// ScanText scans a row that is one text.
func ScanText(rows *sql.Rows) (text string, err error) {
	err = rows.Scan(&text)
	return text, err
}
