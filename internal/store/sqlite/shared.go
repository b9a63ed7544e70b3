package sqlite

import (
	"context"
	"database/sql"

	"writegate/approvals"
	"writegate/internal/store/tables"
)

// shared implements tables.Database.
type shared struct{ store *Store }

func (s shared) Read(ctx context.Context, work tables.Work) error {
	d, err := s.store.open(ctx)
	if err != nil {
		return err
	}
	return failed(work(ctx, d.readers))
}

func (s shared) Change(ctx context.Context, work tables.Work) error {
	d, err := s.store.open(ctx)
	if err != nil {
		return err
	}
	s.store.writing.Lock()
	defer s.store.writing.Unlock()
	return transact(d.writer, func(tx *sql.Tx) error { return failed(work(context.WithoutCancel(ctx), tx)) })
}

// Heads waits for a change that is under way, so that each card goes with its request's version.
func (s shared) Heads(ctx context.Context, condition string, args ...any) ([]*approvals.Request, error) {
	d, err := s.store.open(ctx)
	if err != nil {
		return nil, err
	}
	s.store.writing.Lock()
	defer s.store.writing.Unlock()
	// The writer has the newest pages at hand, and is idle. A context that can end would cost a goroutine.
	heads, err := tables.Collect(context.WithoutCancel(ctx), d.writer, tables.ScanHead, tables.SelectHead+condition, args...)
	for _, head := range heads {
		if card, ok := s.store.cards.Load(head.ID); ok {
			head.Card = card.(*approvals.Card)
		}
	}
	return heads, failed(err)
}
