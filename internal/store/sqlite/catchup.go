package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/internal/store"
	"writegate/internal/store/tables"
)

// A transaction of catchUp takes in so many records, or so much text.
const (
	batchRecords = 5000
	batchBytes   = 16 << 20
)

// catchUp takes in the records of the audit trail that the tables lack. Each batch commits along with
// the number of its last record, so a catch-up that is cut short goes on from there.
func (s *Store) catchUp(ctx context.Context, db *sql.DB) error {
	var have uint64
	if err := db.QueryRowContext(ctx, "SELECT seq FROM trail").Scan(&have); err != nil {
		return err
	}
	last := audit.LastRecord(s.stateDir)
	if last == have && last > 0 {
		return nil
	}
	if last < have {
		// The trail was archived, so its numbers start again. The checkpoint syncs, or else a power cut
		// could bring back the old number, and the new records below it would never be taken in.
		have = 0
		if _, err := db.ExecContext(ctx, "UPDATE trail SET seq = 0; PRAGMA wal_checkpoint(FULL)"); err != nil {
			return err
		}
	}
	if last > have+batchRecords {
		s.log.Info("indexing the activity log, once", "records", last-have)
	}
	var batch []*audit.Record
	size := 0
	commit := func() error {
		defer func() { batch, size = nil, 0 }()
		return transact(db, func(tx *sql.Tx) error {
			for _, record := range batch {
				if err := takeIn(ctx, tx, record); err != nil {
					return err
				}
			}
			return noteTrail(tx, batch[len(batch)-1].Seq)
		})
	}
	err := audit.Replay(s.stateDir, have, func(record *audit.Record) error {
		batch, size = append(batch, record), size+activity.TextBytes(record.Entry.Statements)
		if len(batch) < batchRecords && size < batchBytes {
			return ctx.Err()
		}
		return commit()
	})
	if err != nil || len(batch) == 0 {
		return err
	}
	return commit()
}

// takeIn stores a record in place of its request's earlier state. The trail does not have what it takes
// to decide on a request, so one that was waiting can only be withdrawn.
func takeIn(ctx context.Context, tx *sql.Tx, record *audit.Record) error {
	request := &approvals.Request{Entry: record.Entry}
	if record.SameStatements || record.SameOriginal {
		heads, err := tables.Collect(ctx, tx, tables.ScanHead, tables.SelectHead+"id = ?", request.ID)
		if err != nil {
			return err
		}
		earlier := &approvals.Request{}
		if len(heads) == 0 {
			request.Warnings = append(request.Warnings, tables.TextNotFound)
		} else if earlier, err = tables.WithText(ctx, tx, heads[0]); err != nil {
			return err
		}
		if record.SameStatements {
			request.Statements = activity.WithText(request.Statements, earlier.Statements)
		}
		if record.SameOriginal {
			request.Original = activity.WithText(request.Original, earlier.Original)
		}
	}
	if err := restorePlan(ctx, tx, request); err != nil {
		return err
	}
	return tables.Replace(ctx, tx, request)
}

// restorePlan keeps the statements that a request took from its plan from running twice. The trail does not
// say whether a request that failed was stopped by its bound, so that request's plan allows nothing more.
func restorePlan(ctx context.Context, tx *sql.Tx, request *approvals.Request) error {
	if request.Plan == "" {
		return nil
	}
	if request.Status != activity.Failed {
		return tables.RestoreTakes(ctx, tx, request)
	}
	heads, err := tables.Collect(ctx, tx, tables.ScanHead, tables.SelectHead+"id = ?", request.Plan)
	if err != nil || len(heads) == 0 || heads[0].Terms == nil {
		return err
	}
	heads[0].Terms = nil
	return tables.Replace(ctx, tx, heads[0])
}

// Copy is the requests of a state directory whose proxy is stopped. It is a copy, because opening the
// store in place could leave files there that the proxy's own user cannot write.
type Copy struct {
	store.Requests
	store.Rows
	Database tables.Database
	close    func() error
}

// OpenCopy also works on a state directory that has an audit trail and no store.
func OpenCopy(ctx context.Context, stateDir string) (*Copy, error) {
	dir, err := os.MkdirTemp("", "writegate-")
	if err != nil {
		return nil, err
	}
	s := &Store{stateDir: stateDir, path: filepath.Join(dir, FileName), log: slog.New(slog.DiscardHandler), epochs: map[string]uint64{}}
	s.Tables = tables.On(shared{s})
	c := &Copy{s, s, shared{s}, func() error { return errors.Join(s.Close(), os.RemoveAll(dir)) }}
	if err = snapshot(ctx, s.path, filepath.Join(stateDir, FileName)); err == nil {
		_, err = s.open(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Close deletes the copy.
func (c *Copy) Close() error { return c.close() }

// snapshot copies a database as it is at one moment, whether or not a proxy has it open.
func snapshot(ctx context.Context, to, from string) error {
	inUse := func() bool {
		_, err := os.Stat(from + "-shm")
		return err == nil
	}
	if !inUse() {
		for _, suffix := range []string{"", "-wal"} {
			if err := copyFile(to+suffix, from+suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		if !inUse() {
			return nil
		}
		_, _ = os.Remove(to), os.Remove(to+"-wal") // a proxy started meanwhile
	}
	if _, err := os.Stat(from); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	db, err := sql.Open("sqlite3", sourceName(from)+"&mode=ro")
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, "VACUUM INTO ?", to)
	return failed(errors.Join(err, db.Close()))
}

func copyFile(to, from string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
