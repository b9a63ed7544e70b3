package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"log/slog"

	"writegate/internal/activity"
	"writegate/internal/store/tables"
)

// indexOlder gives terms to the requests that were stored without. If it is cut short, it goes on from there.
func indexOlder(ctx context.Context, db *sql.DB, log *slog.Logger) error {
	var upTo int64
	if err := db.QueryRowContext(ctx, "SELECT unindexed FROM trail").Scan(&upTo); err != nil {
		return err
	}
	if upTo > batchRecords {
		log.Info("indexing the store for search, once", "requests", upTo)
	}
	scan := func(rows *sql.Rows) (entry activity.Entry, err error) {
		var body sql.RawBytes
		if err = rows.Scan(&body); err == nil {
			_ = json.Unmarshal(body, &entry) // one damaged request must not keep the store shut
		}
		return entry, err
	}
	for ; upTo > 0; upTo -= batchRecords {
		left := max(upTo-batchRecords, 0)
		err := transact(db, func(tx *sql.Tx) error {
			entries, err := tables.Collect(ctx, tx, scan, "SELECT body FROM requests WHERE rowid > ? AND rowid <= ?", left, upTo)
			for i := 0; err == nil && i < len(entries); i++ {
				err = tables.AddTerms(ctx, tx, &entries[i])
			}
			if err == nil {
				_, err = tx.Exec("UPDATE trail SET unindexed = ?", left)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
