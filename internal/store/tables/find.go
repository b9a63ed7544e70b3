package tables

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/store"
)

// SelectHead starts a query whose rows ScanHead reads.
const SelectHead = "SELECT version, body FROM requests WHERE "

// ScanHead scans a request without its long text and its card.
func ScanHead(rows *sql.Rows) (*approvals.Request, error) {
	var head approvals.Request
	var body sql.RawBytes
	if err := rows.Scan(&head.Version, &body); err != nil {
		return nil, err
	}
	return &head, json.Unmarshal(body, &head)
}

// Head implements store.Requests.
func (t Tables) Head(ctx context.Context, id string) (*approvals.Request, error) {
	heads, err := t.db.Heads(ctx, "id = ?", id)
	if err != nil {
		return nil, err
	}
	if len(heads) == 0 {
		return nil, store.ErrNotFound
	}
	return heads[0], nil
}

// Whole implements store.Requests.
func (t Tables) Whole(ctx context.Context, head *approvals.Request) (request *approvals.Request, err error) {
	if !head.TextApart {
		return new(*head), nil
	}
	err = t.db.Read(ctx, func(ctx context.Context, q Querier) (err error) {
		request, err = WithText(ctx, q, head)
		return err
	})
	return request, err
}

// WithText is Whole inside other work.
func WithText(ctx context.Context, from Querier, head *approvals.Request) (*approvals.Request, error) {
	request := *head
	if !head.TextApart {
		return &request, nil
	}
	var packed [2][]byte
	if err := from.QueryRowContext(ctx, "SELECT statements, original FROM texts WHERE id = ?", head.ID).Scan(&packed[0], &packed[1]); err != nil {
		return nil, err
	}
	statements, err := store.DecodeText(packed[0])
	original, otherErr := store.DecodeText(packed[1])
	request.Statements, request.Original = activity.WithText(head.Statements, statements), activity.WithText(head.Original, original)
	request.TextApart = false
	return &request, errors.Join(err, otherErr)
}

// WithKey implements store.Requests.
func (t Tables) WithKey(ctx context.Context, key string, limit int) ([]*approvals.Request, error) {
	return t.db.Heads(ctx, "request_key = ? ORDER BY time DESC, rowid DESC LIMIT ?", key, limit)
}

// CardsWithKey implements store.Requests.
func (t Tables) CardsWithKey(ctx context.Context, key string, limit int) ([]*approvals.Request, error) {
	return t.db.Heads(ctx, "request_key = ? AND status IN ('pending', 'approved', 'rejected') ORDER BY time DESC, rowid DESC LIMIT ?", key, limit)
}

// Unfinished implements store.Requests.
func (t Tables) Unfinished(ctx context.Context) ([]string, error) {
	return Select(ctx, t.db, ScanText, "SELECT id FROM requests WHERE status IN ('pending', 'approved', 'running') OR outcome = 'open'")
}

// WithPrefix implements store.Requests.
func (t Tables) WithPrefix(ctx context.Context, prefix string) ([]string, error) {
	// Every character of an id sorts before the tilde.
	return Select(ctx, t.db, ScanText, "SELECT id FROM requests WHERE id >= ? AND id < ? LIMIT 2", prefix, prefix+"~")
}
