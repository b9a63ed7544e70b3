package postgres

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"writegate/internal/activity"
	"writegate/internal/store"
	"writegate/internal/store/tables"
)

// Keep implements store.Rows. Every commit is synced.
func (s *Store) Keep(ctx context.Context, kept *store.Kept, _ store.Durability) error {
	body, err := json.Marshal(kept)
	if err != nil {
		return failed(err)
	}
	keys := make([][]string, len(kept.Tables))
	for i, table := range kept.Tables {
		keys[i] = slices.Sorted(store.IndexedKeys(table))
	}
	return s.change(ctx, timeFor(4*len(body)), func(ctx context.Context, tx tables.Querier) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO kept_rows VALUES (?1, ?2, ?3, ?4) ON CONFLICT (request, step) DO UPDATE SET time = ?3, body = ?4",
			kept.Request, kept.Step, kept.Time.UnixMicro(), body)
		for i := 0; err == nil && i < len(keys); i++ {
			table := activity.NameTable(kept.Tables[i].Schema, kept.Tables[i].Name)
			if err = tables.AddTable(ctx, tx, kept.Request, table); err == nil {
				_, err = tx.ExecContext(ctx, "INSERT INTO row_keys SELECT ?, unnest(?::text[]), ?, ? ON CONFLICT DO NOTHING",
					table.Name, keys[i], kept.Request, table.Schema)
			}
		}
		return err
	})
}

// ForgetRows implements store.Rows. It vacuums at once, so that the rows do not wait for autovacuum.
func (s *Store) ForgetRows(ctx context.Context, before time.Time) error {
	return shared{s}.Read(ctx, func(ctx context.Context, q tables.Querier) error {
		for first := true; ; first = false {
			result, err := q.ExecContext(ctx, `DELETE FROM kept_rows WHERE (request, step) IN (
				SELECT request, step FROM kept_rows WHERE time < ? LIMIT 200 FOR UPDATE SKIP LOCKED)`, before.UnixMicro())
			if err != nil {
				return err
			}
			if deleted, _ := result.RowsAffected(); deleted == 0 {
				if !first {
					_, err = q.ExecContext(ctx, "VACUUM (SKIP_LOCKED) kept_rows")
				}
				return err
			}
		}
	})
}
