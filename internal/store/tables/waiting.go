package tables

import (
	"context"
	"database/sql"

	"writegate/approvals"
)

// revision is one version of a request.
type revision struct {
	id      string
	version int64
}

// Waiting implements store.Requests. Every write asks for this list, and a long plan is slow to decode, so it
// reads only the requests that have changed since the last call.
func (t Tables) Waiting(ctx context.Context) (heads []*approvals.Request, _ error) {
	scan := func(rows *sql.Rows) (r revision, err error) {
		err = rows.Scan(&r.id, &r.version)
		return r, err
	}
	var revisions []revision
	err := t.db.Glance(ctx, func(ctx context.Context, q Querier) (err error) {
		revisions, err = Collect(ctx, q, scan, "SELECT id, version FROM requests WHERE status IN ('pending', 'approved') ORDER BY +time, rowid")
		return err
	})
	if err != nil {
		return nil, err
	}
	known, next := *t.waiting.Load(), make(map[revision]*approvals.Request, len(revisions))
	for _, r := range revisions {
		head := known[r]
		if head == nil {
			if head, err = t.Head(ctx, r.id); err != nil {
				return nil, err
			}
		}
		if !head.Waiting() {
			continue
		}
		heads = append(heads, new(*head))
		// A card that is encrypted may become readable with no change to its request.
		if head.Card != nil || head.Access != nil && !head.Volatile {
			next[revision{head.ID, head.Version}] = head
		}
	}
	t.waiting.Store(&next)
	return heads, nil
}
