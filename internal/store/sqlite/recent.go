package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/internal/store"
	"writegate/internal/store/tables"
)

// The tables take the recent requests after this time, or when there are so many.
const (
	flushAfter = 50 * time.Millisecond
	maxRecent  = 256
)

// recent has the requests that are on the audit trail and not yet in the tables. Indexing a request costs
// more than a small write does, so requests that need no card are indexed in batches, after their replies.
// The store's writing mutex guards it.
type recent struct {
	// heads are in the order of their first Put.
	heads []*approvals.Request
	// seq is the number of their last record.
	seq   uint64
	timer *time.Timer
	// stuck says that the tables would not take them. No more join them until that has passed.
	stuck bool
}

func (r *recent) index(id string) int {
	return slices.IndexFunc(r.heads, func(head *approvals.Request) bool { return head.ID == id })
}

// admits reports whether the tables can do without a change for a moment. After a crash they get it from
// the trail, which has all that matters of a request that never waited and has not failed.
func (r *recent) admits(head *approvals.Request, durability store.Durability) bool {
	ordinary := head.Status == activity.Running || head.Status == activity.Succeeded
	if !ordinary || durability == store.Stored || head.TextApart || head.Card != nil || r.stuck {
		return false
	}
	return head.Version == 0 && len(r.heads) < maxRecent || r.index(head.ID) >= 0
}

// putRecent is a Put that goes no further than the trail.
func (s *Store) putRecent(d *database, head *approvals.Request) (receipt audit.Receipt, err error) {
	r := &s.recent
	at := r.index(head.ID)
	if at >= 0 && r.heads[at].Version != head.Version {
		return receipt, store.ErrChanged
	}
	if at < 0 {
		err := d.writer.QueryRow("SELECT 1 FROM requests WHERE id = ?", head.ID).Scan(new(int))
		if err == nil {
			return receipt, store.ErrChanged
		}
		if !errors.Is(err, sql.ErrNoRows) {
			return receipt, failed(err)
		}
	}
	if receipt, err = s.chain.Append(&head.Entry, false); err != nil {
		return receipt, err
	}
	kept := copyOf(head)
	kept.Version++
	if r.seq = receipt.Seq; at >= 0 {
		r.heads[at] = kept
	} else {
		r.heads = append(r.heads, kept)
	}
	if r.timer == nil {
		r.timer = time.AfterFunc(flushAfter, s.tryFlush)
	}
	return receipt, nil
}

func copyOf(head *approvals.Request) *approvals.Request {
	copied := *head
	copied.Statements = slices.Clone(head.Statements)
	return &copied
}

// flush gives the recent requests to the tables. The caller holds the writing mutex.
func (s *Store) flush(d *database) error {
	r := &s.recent
	if len(r.heads) == 0 {
		return nil
	}
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
	err := transact(d.writer, func(tx *sql.Tx) error {
		for _, head := range r.heads {
			if err := tables.Add(context.Background(), tx, head); err != nil {
				return failed(err)
			}
		}
		return noteTrail(tx, r.seq)
	})
	if r.stuck = err != nil; !r.stuck {
		r.heads = nil
	}
	return err
}

// tryFlush leaves a failure to be reported by the next change, which flushes first.
func (s *Store) tryFlush() {
	s.writing.Lock()
	defer s.writing.Unlock()
	if d := s.database.Load(); d != nil {
		_ = s.flush(d)
	}
}

// recentHeads gives up to limit of the recent requests that match, newest first.
func (s *Store) recentHeads(limit int, matches func(*approvals.Request) bool) (found []*approvals.Request) {
	s.writing.Lock()
	defer s.writing.Unlock()
	for _, head := range slices.Backward(s.recent.heads) {
		if len(found) < limit && matches(head) {
			found = append(found, copyOf(head))
		}
	}
	return found
}

// Head implements store.Requests.
func (s *Store) Head(ctx context.Context, id string) (*approvals.Request, error) {
	if found := s.recentHeads(1, func(head *approvals.Request) bool { return head.ID == id }); len(found) > 0 {
		return found[0], nil
	}
	return s.Tables.Head(ctx, id)
}

// WithKey implements store.Requests.
func (s *Store) WithKey(ctx context.Context, key string, limit int) ([]*approvals.Request, error) {
	found := s.recentHeads(limit, func(head *approvals.Request) bool { return key != "" && head.Key == key })
	if len(found) == limit {
		return found, nil
	}
	older, err := s.Tables.WithKey(ctx, key, limit)
	if err != nil {
		return nil, err
	}
	for _, head := range older { // a flush may have moved some since
		if !slices.ContainsFunc(found, func(other *approvals.Request) bool { return other.ID == head.ID }) {
			found = append(found, head)
		}
	}
	slices.SortStableFunc(found, func(a, b *approvals.Request) int { return b.Time.Compare(a.Time) })
	return found[:min(len(found), limit)], nil
}
