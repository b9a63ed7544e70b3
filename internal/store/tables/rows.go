package tables

import (
	"context"
	"database/sql"
	"encoding/json"
	"strings"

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

// WithRow implements store.Rows.
func (t Tables) WithRow(ctx context.Context, table, key string, limit int) ([]string, error) {
	schema, name, _ := strings.Cut(table, ".")
	return Select(ctx, t.db, ScanText, `SELECT id FROM requests WHERE id IN (
		SELECT request FROM row_keys WHERE table_name = ?1 AND row_key = ?2 UNION ALL
		SELECT request FROM row_keys WHERE table_name = ?4 AND row_key = ?2 AND schema_name = ?3)
		ORDER BY +time DESC, rowid DESC LIMIT ?5`, table, store.IndexedKey(key), schema, name, limit)
}

// InTransaction implements store.Rows.
func (t Tables) InTransaction(ctx context.Context, transactionID string) ([]string, error) {
	return Select(ctx, t.db, ScanText, "SELECT id FROM requests WHERE transaction_id = ? ORDER BY time, rowid", transactionID)
}
