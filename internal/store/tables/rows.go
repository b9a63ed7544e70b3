package tables

import (
	"context"
	"database/sql"
	"encoding/json"

	"writegate/internal/store"
)

// KeptBy implements store.Rows.
func (t Tables) KeptBy(ctx context.Context, id string) ([]*store.Kept, error) {
	scan := func(rows *sql.Rows) (*store.Kept, error) {
		var body sql.RawBytes
		if err := rows.Scan(&body); err != nil {
			return nil, err
		}
		kept := &store.Kept{}
		return kept, json.Unmarshal(body, kept)
	}
	return Select(ctx, t.db, scan, "SELECT body FROM kept_rows WHERE request = ? ORDER BY step", id)
}

// InTransaction implements store.Rows.
func (t Tables) InTransaction(ctx context.Context, transactionID string) ([]string, error) {
	return Select(ctx, t.db, ScanText, "SELECT id FROM requests WHERE transaction_id = ? ORDER BY time, rowid", transactionID)
}
