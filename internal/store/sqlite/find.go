package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/store"
)

// querier is a database or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func collect[T any](ctx context.Context, from querier, scan func(*sql.Rows) (T, error), query string, args ...any) (all []T, err error) {
	rows, err := from.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, failed(err)
	}
	defer rows.Close()
	for rows.Next() {
		one, err := scan(rows)
		if err != nil {
			return nil, failed(err)
		}
		all = append(all, one)
	}
	if err := rows.Err(); err != nil {
		return nil, failed(err)
	}
	return all, nil
}

func find[T any](ctx context.Context, s *Store, scan func(*sql.Rows) (T, error), query string, args ...any) ([]T, error) {
	d, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	return collect(ctx, d.readers, scan, query, args...)
}

func scanID(rows *sql.Rows) (id string, err error) {
	err = rows.Scan(&id)
	return id, err
}

const selectHead = "SELECT version, body FROM requests WHERE "

func scanHead(rows *sql.Rows) (*approvals.Request, error) {
	var head approvals.Request
	var body sql.RawBytes
	if err := rows.Scan(&head.Version, &body); err != nil {
		return nil, err
	}
	return &head, json.Unmarshal(body, &head)
}

// heads gives requests with their cards. It waits for a change that is under way, so that each card
// goes with its request's version.
func (s *Store) heads(ctx context.Context, condition string, args ...any) ([]*approvals.Request, error) {
	d, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	// The writer has the newest pages at hand, and is idle. A context that can end would cost a goroutine.
	heads, err := collect(context.WithoutCancel(ctx), d.writer, scanHead, selectHead+condition, args...)
	for _, head := range heads {
		if card, ok := s.cards.Load(head.ID); ok {
			head.Card = card.(*approvals.Card)
		}
	}
	return heads, err
}

// Head implements store.Requests.
func (s *Store) Head(ctx context.Context, id string) (*approvals.Request, error) {
	heads, err := s.heads(ctx, "id = ?", id)
	if err != nil {
		return nil, err
	}
	if len(heads) == 0 {
		return nil, store.ErrNotFound
	}
	return heads[0], nil
}

// Whole implements store.Requests.
func (s *Store) Whole(ctx context.Context, head *approvals.Request) (*approvals.Request, error) {
	d, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	return whole(ctx, d.readers, head)
}

func whole(ctx context.Context, from querier, head *approvals.Request) (*approvals.Request, error) {
	request := *head
	if !head.TextApart {
		return &request, nil
	}
	var packed [2][]byte
	if err := from.QueryRowContext(ctx, "SELECT statements, original FROM texts WHERE id = ?", head.ID).Scan(&packed[0], &packed[1]); err != nil {
		return nil, failed(err)
	}
	statements, err := store.DecodeText(packed[0])
	original, otherErr := store.DecodeText(packed[1])
	request.Statements, request.Original = activity.WithText(head.Statements, statements), activity.WithText(head.Original, original)
	request.TextApart = false
	return &request, failed(errors.Join(err, otherErr))
}

// Waiting implements store.Requests.
func (s *Store) Waiting(ctx context.Context) ([]*approvals.Request, error) {
	return s.heads(ctx, "status IN ('pending', 'approved') ORDER BY +time, rowid")
}

// WithKey implements store.Requests.
func (s *Store) WithKey(ctx context.Context, key string, limit int) ([]*approvals.Request, error) {
	return s.heads(ctx, "request_key = ? ORDER BY time DESC, rowid DESC LIMIT ?", key, limit)
}

// Unfinished implements store.Requests.
func (s *Store) Unfinished(ctx context.Context) ([]string, error) {
	return find(ctx, s, scanID, "SELECT id FROM requests WHERE status IN ('pending', 'approved', 'running') OR outcome = 'open'")
}

// Find implements store.Requests.
func (s *Store) Find(ctx context.Context, filter activity.Filter) ([]activity.Ref, error) {
	conditions, args := []string{"true"}, []any{}
	where := func(applies bool, condition string, arg any) {
		if applies {
			conditions, args = append(conditions, condition), append(args, arg)
		}
	}
	where(filter.Connection != "", "connection = ?", filter.Connection)
	where(filter.Agent != "", "agent = ?", filter.Agent)
	where(filter.Status != "", "status = ?", string(filter.Status))
	where(filter.Outcome != "", "outcome = ?", string(filter.Outcome))
	where(!filter.Since.IsZero(), "time >= ?", filter.Since.UnixMicro())
	where(!filter.Until.IsZero(), "time < ?", filter.Until.UnixMicro())
	if filter.Kind != nil {
		where(true, "kind = ?", filter.Kind.String())
	}
	scan := func(rows *sql.Rows) (ref activity.Ref, err error) {
		var micros int64
		err = rows.Scan(&ref.ID, &micros)
		ref.Time = time.UnixMicro(micros)
		return ref, err
	}
	return find(ctx, s, scan, "SELECT id, time FROM requests WHERE "+strings.Join(conditions, " AND ")+
		" ORDER BY time DESC, rowid DESC LIMIT ?", append(args, filter.Limit)...)
}

// WithPrefix implements store.Requests.
func (s *Store) WithPrefix(ctx context.Context, prefix string) ([]string, error) {
	// Every character of an id sorts before the tilde.
	return find(ctx, s, scanID, "SELECT id FROM requests WHERE id >= ? AND id < ? LIMIT 2", prefix, prefix+"~")
}
