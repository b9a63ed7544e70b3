// Package sqlite is the default store: requests in a SQLite file, and access in access.json.
//
// The audit trail is this store's write-ahead log. A change is appended to the trail before the tables
// have it, and only the trail is synced, so a permit costs one sync. At a start the store takes in
// whatever the trail has and it lacks. That mends a crash, imports a state directory that has no store
// yet, and rebuilds a store that was deleted.
package sqlite

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/mattn/go-sqlite3"
	"github.com/pressly/goose/v3"

	"writegate/internal/audit"
	"writegate/internal/store"
	"writegate/internal/store/accessfile"
	"writegate/internal/store/tables"
)

// FileName is the store's file in the state directory.
const FileName = "store.db"

//go:embed migrations/*.sql
var migrations embed.FS

var errNewer = errors.New(FileName + " was written by a newer writegate")

// Store implements store.Store.
type Store struct {
	store.Watchers
	tables.Tables
	// stateDir has the audit trail, and path is the database.
	stateDir, path string
	chain          *audit.Chain
	access         *accessfile.File
	log            *slog.Logger

	// database is nil until it could be opened.
	database atomic.Pointer[database]
	// writing orders changes, so that the trail, the tables and watchers have them in one order.
	writing sync.Mutex
	closed  bool
	recent  recent
	// cards maps the id of each request that waits to its approvals.Card.
	cards sync.Map
	rows  keptRows

	epochsMu sync.RWMutex
	epochs   map[string]uint64
}

type database struct{ writer, readers *sql.DB }

var _ store.Store = (*Store)(nil)

// Open opens the store of the state directory that chain is in. It fails only for files from a newer
// release. Other trouble fails each use of the store until it has passed, so that reads can still be served.
func Open(ctx context.Context, stateDir string, chain *audit.Chain, log *slog.Logger) (*Store, error) {
	s := &Store{
		stateDir: stateDir, path: filepath.Join(stateDir, FileName), chain: chain, access: accessfile.Open(stateDir),
		log: log, epochs: map[string]uint64{},
	}
	s.Tables = tables.On(shared{s})
	if _, err := s.open(ctx); errors.Is(err, errNewer) || errors.Is(err, audit.ErrNewer) {
		return nil, err
	}
	return s, nil
}

// open gives the database, brought up to date.
func (s *Store) open(ctx context.Context) (*database, error) {
	if d := s.database.Load(); d != nil {
		return d, nil
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	if d := s.database.Load(); d != nil {
		return d, nil
	}
	if s.closed {
		return nil, failed(fs.ErrClosed)
	}
	d, err := connect(s.path)
	if err != nil {
		return nil, failed(err)
	}
	if err := s.prepare(ctx, d); err != nil {
		_ = d.close()
		return nil, failed(err)
	}
	s.database.Store(d)
	return d, nil
}

func (s *Store) prepare(ctx context.Context, d *database) error {
	if err := migrate(ctx, d.writer); err != nil {
		return err
	}
	if err := indexOlder(ctx, d.writer, s.log); err != nil {
		return err
	}
	if err := s.catchUp(ctx, d.writer); err != nil {
		return err
	}
	return s.loadEpochs(ctx, d.writer)
}

func connect(path string) (*database, error) {
	// SQLite gives its other files the mode of this one.
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	_ = file.Close()
	name := sourceName(path)
	d := &database{}
	if d.writer, err = sql.Open("sqlite3", name+"&_auto_vacuum=incremental&_journal_mode=WAL&_synchronous=NORMAL&_secure_delete=on&_txlock=immediate"); err != nil {
		return nil, err
	}
	if d.readers, err = sql.Open("sqlite3", name+"&_query_only=true"); err != nil {
		return nil, errors.Join(err, d.writer.Close())
	}
	d.writer.SetMaxOpenConns(1)
	d.readers.SetMaxOpenConns(4)
	d.readers.SetMaxIdleConns(4)
	return d, nil
}

func sourceName(path string) string {
	return "file:" + (&url.URL{Path: path}).EscapedPath() + "?_busy_timeout=5000&_stmt_cache_size=32"
}

func migrate(ctx context.Context, db *sql.DB) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, files)
	if err != nil {
		return err
	}
	current, latest, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if current > latest {
		return fmt.Errorf("%w: it has version %d, and this one reads %d", errNewer, current, latest)
	}
	_, err = provider.Up(ctx)
	return err
}

// failed words an error without the paths that an agent should not learn.
func failed(cause error) error {
	if cause == nil || store.Declined(cause) {
		return cause
	}
	if pathErr, ok := errors.AsType[*os.PathError](cause); ok {
		cause = pathErr.Err
	}
	if bad, ok := errors.AsType[sqlite3.Error](cause); ok && (bad.Code == sqlite3.ErrCorrupt || bad.Code == sqlite3.ErrNotADB) {
		return fmt.Errorf("%s is damaged (%w); stop the proxy and move it away, and it is rebuilt from %s", FileName, cause, audit.ChainFile)
	}
	return fmt.Errorf("the store failed: %w", cause)
}

// transact runs a change. It takes no context, because one that is cut short would leave its outcome in doubt.
func transact(db *sql.DB, change func(tx *sql.Tx) error) error {
	tx, err := db.Begin()
	if err != nil {
		return failed(err)
	}
	if err := change(tx); err != nil {
		_ = tx.Rollback()
		return err
	}
	return failed(tx.Commit())
}

// Check implements store.Store.
func (s *Store) Check(ctx context.Context) error { return s.saveEpochs(ctx) }

// Close implements store.Store.
func (s *Store) Close() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.closed = true
	if d := s.database.Swap(nil); d != nil {
		return errors.Join(s.flush(d), failed(d.close()))
	}
	return nil
}

func (d *database) close() error { return errors.Join(d.readers.Close(), d.writer.Close()) }
