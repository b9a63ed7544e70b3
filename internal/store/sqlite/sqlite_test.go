package sqlite

import (
	"bytes"
	"context"
	"database/sql"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/internal/fulldisk"
	"writegate/internal/operator/history"
	"writegate/internal/store"
	"writegate/internal/store/storetest"
)

var quiet = slog.New(slog.DiscardHandler)

// stateDir is a state directory, with one store open in it at most.
type stateDir struct {
	t    *testing.T
	path string
	stop func()
}

func newStateDir(t *testing.T) *stateDir {
	d := &stateDir{t: t, path: t.TempDir(), stop: func() {}}
	t.Cleanup(func() { d.stop() })
	return d
}

func (d *stateDir) start(ctx context.Context) (*Store, error) {
	d.stop()
	trail, err := audit.Open(d.path, quiet)
	require.NoError(d.t, err)
	d.stop = func() { _ = trail.Close() }
	s, err := Open(ctx, d.path, trail.Chain, quiet)
	if err == nil {
		d.stop = func() { _, _ = s.Close(), trail.Close() }
	}
	return s, err
}

func (d *stateDir) open() store.Store {
	s, err := d.start(d.t.Context())
	require.NoError(d.t, err)
	return s
}

func (d *stateDir) read(name string) []byte {
	text, err := os.ReadFile(filepath.Join(d.path, name))
	require.NoError(d.t, err)
	return text
}

func (d *stateDir) write(name string, text []byte) {
	require.NoError(d.t, os.WriteFile(filepath.Join(d.path, name), text, 0o600))
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() store.Store { return newStateDir(t).open })
}

func TestVersion1AlwaysOpens(t *testing.T) {
	d := newStateDir(t)
	require.NoError(t, os.CopyFS(d.path, os.DirFS("testdata/v1")))
	want, err := os.ReadFile("testdata/v1.json")
	require.NoError(t, err)
	requireWhole := func(requests store.Requests) {
		var entries []activity.Entry
		for entry, err := range (&history.History{Requests: requests, Reads: history.Stopped(d.path)}).Query(t.Context(), activity.Filter{}) {
			require.NoError(t, err)
			entries = append(entries, entry)
		}
		got, err := activity.Marshal(entries)
		require.NoError(t, err)
		require.JSONEq(t, string(want), string(got))
	}
	copied, err := OpenCopy(t.Context(), d.path)
	require.NoError(t, err)
	requireWhole(copied)
	require.NoError(t, copied.Close())
	assert.NoFileExists(t, filepath.Join(d.path, FileName))

	requireWhole(d.open())
	requireWhole(d.open())
}

// After a power cut the store may lack any tail of what the trail has, or be gone.
func TestTheTrailMendsTheStore(t *testing.T) {
	d, long := newStateDir(t), strings.Repeat("x", 1<<20)
	request := storetest.Put(t, d.open(), storetest.Request(long, activity.Approved))
	d.stop()
	behind := d.read(FileName)

	s := d.open()
	for _, status := range []activity.Status{activity.Running, activity.Succeeded} {
		_, err := store.Update(t.Context(), s, request.ID, store.Synced, func(r *approvals.Request) error { return r.Move(status) })
		require.NoError(t, err)
	}
	want := storetest.Get(t, s, request.ID).Entry
	assert.Equal(t, 1, bytes.Count(d.read(audit.ChainFile), []byte(long)), "long text is on the trail once")
	for _, left := range [][]byte{behind, nil} {
		d.stop()
		d.write(FileName, left)
		assert.True(t, assert.ObjectsAreEqual(want, storetest.Get(t, d.open(), request.ID).Entry))
	}
}

// stopAfter is a context that ends once it has been asked so many times, as a kill ends an import.
type stopAfter struct {
	context.Context
	left *int
}

func (s stopAfter) Err() error {
	if *s.left--; *s.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestImportThatIsCutShortGoesOn(t *testing.T) {
	d := newStateDir(t)
	trail, err := audit.Open(d.path, quiet)
	require.NoError(t, err)
	const records = batchRecords + 500
	for range records {
		_, err := trail.Chain.Append(&storetest.Request("x", activity.Refused).Entry, false)
		require.NoError(t, err)
	}
	require.NoError(t, trail.Close())

	s, err := d.start(stopAfter{context.Background(), new(batchRecords + 200)})
	require.NoError(t, err)
	require.Nil(t, s.database.Load(), "the import was cut short")
	found, err := d.open().Find(t.Context(), activity.Filter{Limit: 2 * records})
	require.NoError(t, err)
	assert.Len(t, found, records)
}

func TestCardNeverReachesTheDisk(t *testing.T) {
	d := newStateDir(t)
	request := storetest.Request("x", activity.Pending)
	request.Statements[0].Impact = &activity.Impact{Sample: &activity.Sample{Columns: []string{"private"}}}
	request.Card, request.Decision = &approvals.Card{Editable: "private"}, &approvals.Decision{SQL: "private"}
	storetest.Put(t, d.open(), request)
	files, err := os.ReadDir(d.path)
	require.NoError(t, err)
	for _, file := range files {
		assert.NotContains(t, string(d.read(file.Name())), "private", file.Name())
		info, err := file.Info()
		require.NoError(t, err)
		assert.Zero(t, info.Mode()&0o077, file.Name())
	}
}

func TestFullDiskStoresNothingAndPasses(t *testing.T) {
	fulldisk.Test(t, func(limit fulldisk.Limit) {
		d := newStateDir(t)
		var s store.Store
		request := storetest.Request("x", activity.Running)
		refuses := func() {
			require.Error(t, s.Check(t.Context()))
			require.ErrorContains(t, s.Put(t.Context(), request, store.Synced), "file too large")
		}
		limit(0, func() {
			s = d.open()
			refuses()
		})
		require.NoError(t, s.Check(t.Context()))
		limit(0, refuses)
		_, err := s.Head(t.Context(), request.ID)
		require.ErrorIs(t, err, store.ErrNotFound)
		storetest.Put(t, s, request)
	})
}

func TestDamagedOrNewerFileIsLeftAlone(t *testing.T) {
	d := newStateDir(t)
	d.open()
	d.stop()
	db, err := sql.Open("sqlite3", filepath.Join(d.path, FileName))
	require.NoError(t, err)
	_, err = db.Exec("INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, 1)")
	require.NoError(t, err)
	require.NoError(t, db.Close())
	_, err = d.start(t.Context())
	require.ErrorIs(t, err, errNewer)

	junk := bytes.Repeat([]byte("junk"), 2000)
	d.write(FileName, junk)
	require.ErrorContains(t, d.open().Check(t.Context()), "move it away")
	assert.Equal(t, junk, d.read(FileName))
}
