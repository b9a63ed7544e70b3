package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"writegate/internal/activity"
	"writegate/internal/store"
	"writegate/internal/store/tables"
)

// keptRows is what the store knows of its kept rows, beyond the tables.
type keptRows struct {
	// written counts the calls of Keep that have committed.
	written atomic.Uint64
	// syncing guards synced, which is how many of those are on the disk.
	syncing sync.Mutex
	synced  uint64
	// erased says that no file has a trace of a deleted row. The store's writing mutex guards it.
	erased bool
}

// Keep implements store.Rows.
func (s *Store) Keep(ctx context.Context, kept *store.Kept, durability store.Durability) error {
	d, err := s.open(ctx)
	if err != nil {
		return err
	}
	body, err := json.Marshal(kept)
	if err != nil {
		return failed(err)
	}
	keys := make([][]byte, len(kept.Tables))
	for i, table := range kept.Tables {
		keys[i], _ = json.Marshal(slices.Sorted(store.IndexedKeys(table))) // strings always encode
	}

	s.writing.Lock()
	err = transact(d.writer, func(tx *sql.Tx) error {
		_, err := tx.Exec("REPLACE INTO kept_rows VALUES (?, ?, ?, ?)", kept.Request, kept.Step, kept.Time.UnixMicro(), body)
		for i := 0; err == nil && i < len(keys); i++ {
			err = s.addKeys(context.WithoutCancel(ctx), tx, kept.Request, activity.NameTable(kept.Tables[i].Schema, kept.Tables[i].Name), string(keys[i]))
		}
		return failed(err)
	})
	s.writing.Unlock()
	if err != nil || durability != store.Synced {
		return err
	}
	return failed(s.syncRows(s.rows.written.Add(1)))
}

// addKeys lets a request be found by a table, which it may not have named, and by a JSON array of keys in it.
func (s *Store) addKeys(ctx context.Context, tx *sql.Tx, id string, table activity.TableName, keys string) (err error) {
	if at := s.recent.index(id); at >= 0 {
		err = tables.AddTableOf(ctx, tx, &s.recent.heads[at].Entry, table)
	} else {
		err = tables.AddTable(ctx, tx, id, table)
	}
	if err == nil {
		_, err = tx.Exec("INSERT OR IGNORE INTO row_keys SELECT ?, value, ?, ? FROM json_each(?)", table.Name, id, table.Schema, keys)
	}
	return err
}

// syncRows syncs SQLite's write-ahead log, unless a sync that began after the caller's commit has done so.
// Whatever has left that log was synced by its checkpoint.
func (s *Store) syncRows(written uint64) error {
	s.rows.syncing.Lock()
	defer s.rows.syncing.Unlock()
	if s.rows.synced >= written {
		return nil
	}
	written = s.rows.written.Load()
	log, err := os.OpenFile(s.path+"-wal", os.O_WRONLY, 0) // SQLite holds no lock on this file, so closing it is safe
	if err != nil {
		return err
	}
	if err := errors.Join(syncData(log), log.Close()); err != nil {
		return err
	}
	s.rows.synced = written
	return nil
}

// ForgetRows implements store.Rows. It works in small steps, so that writes go on between them.
func (s *Store) ForgetRows(ctx context.Context, before time.Time) error {
	d, err := s.open(ctx)
	for more := true; err == nil && more; {
		if more, err = s.forgetSome(d.writer, before); err == nil {
			err = ctx.Err()
		}
	}
	return err
}

func (s *Store) forgetSome(db *sql.DB, before time.Time) (more bool, _ error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	// The connection has secure_delete on, so the rows are overwritten with zeros.
	result, err := db.Exec(`DELETE FROM kept_rows WHERE rowid IN (SELECT id FROM (
		SELECT id, sum(size) OVER (ORDER BY id) - size AS ahead
		FROM (SELECT rowid AS id, length(body) AS size FROM kept_rows WHERE time < ? LIMIT 500)) WHERE ahead < 8000000)`, before.UnixMicro())
	if err != nil {
		return false, failed(err)
	}
	if deleted, _ := result.RowsAffected(); deleted > 0 {
		s.rows.erased = false
		// The pragma frees one page for each row that is read from it.
		_, err := tables.Collect(context.Background(), db, func(*sql.Rows) (struct{}, error) { return struct{}{}, nil }, "PRAGMA incremental_vacuum")
		return true, err
	}
	if s.rows.erased {
		return false, nil
	}
	// The write-ahead log still has the old pages. If a reader is in the way, the next call empties it.
	var busy, pages, moved int
	err = db.QueryRow("PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, &pages, &moved)
	s.rows.erased = err == nil && busy == 0
	return false, failed(err)
}
