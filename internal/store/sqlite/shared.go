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
	s.store.tryFlush()
	return failed(work(ctx, d.readers))
}

func (s shared) Glance(ctx context.Context, work tables.Work) error {
	d, err := s.store.open(ctx)
	if err != nil {
		return err
	}
	s.store.writing.Lock()
	defer s.store.writing.Unlock()
	// The writer has the newest pages at hand, and is idle. A context that can end would cost a goroutine.
	return failed(work(context.WithoutCancel(ctx), d.writer))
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
func (s shared) Heads(ctx context.Context, condition string, args ...any) (heads []*approvals.Request, err error) {
	err = s.Glance(ctx, func(ctx context.Context, q tables.Querier) (err error) {
		heads, err = tables.Collect(ctx, q, tables.ScanHead, tables.SelectHead+condition, args...)
		for _, head := range heads {
			if card, ok := s.store.cards.Load(head.ID); ok {
				head.Card = card.(*approvals.Card)
			}
		}
		return err
	})
	return heads, err
}
