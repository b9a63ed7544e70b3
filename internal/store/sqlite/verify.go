package sqlite

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"writegate/internal/audit"
	"writegate/internal/store/tables"
)

// Verify checks each stored entry against its last record on the chain, and names the first few that differ.
// It compares a snapshot with the records that the snapshot has taken in, so a proxy may be running.
func Verify(ctx context.Context, stateDir string) (tables.Agreement, error) {
	dir, err := os.MkdirTemp("", "writegate-")
	if err != nil {
		return tables.Agreement{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, FileName)
	if err := snapshot(ctx, path, filepath.Join(stateDir, FileName)); err != nil {
		return tables.Agreement{}, err
	}
	d, err := connect(path)
	if err != nil {
		return tables.Agreement{}, err
	}
	defer func() { _ = d.close() }()
	if err := migrate(ctx, d.writer); err != nil {
		return tables.Agreement{}, failed(err)
	}

	if err := indexOlder(ctx, d.writer, slog.New(slog.DiscardHandler)); err != nil {
		return tables.Agreement{}, failed(err)
	}

	var upTo uint64
	var integrity string
	if err := d.readers.QueryRowContext(ctx, "SELECT seq, (SELECT * FROM pragma_integrity_check(1)) FROM trail").Scan(&upTo, &integrity); err != nil {
		return tables.Agreement{}, failed(err)
	}
	if integrity != "ok" {
		return tables.Agreement{}, fmt.Errorf("%s is damaged: %q", FileName, integrity)
	}
	var c tables.Comparison
	if err := c.ReadChain(ctx, stateDir, upTo); err != nil {
		return tables.Agreement{}, err
	}
	if err := c.ReadStore(ctx, d.readers); err != nil {
		return tables.Agreement{}, failed(err)
	}
	if len(c.Differences) == 0 {
		return c.Agreement, nil
	}
	var named []error
	for _, id := range c.Named() {
		named = append(named, fmt.Errorf("%s: entry %q %s", FileName, id, c.Differences[id]))
	}
	return c.Agreement, errors.Join(append(named, fmt.Errorf(
		"entries on which %s and the chain disagree: %d; stop the proxy and move %[1]s* away, and it is rebuilt from %[3]s",
		FileName, len(c.Differences), audit.ChainFile))...)
}
