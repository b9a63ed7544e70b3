package testdb

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Standby starts a streaming copy of a private PostgreSQL server.
func Standby(t testing.TB, primary *DB) *DB {
	t.Helper()
	db := Private(t, primary.Dialect, Options{})
	db.SQL.SetMaxIdleConns(0)
	db.Server.Stop()
	data := filepath.Join(db.Server.Dir, "data")
	require.NoError(t, os.RemoveAll(data))
	require.NoError(t, db.Server.setUp(Program(t, "pg_basebackup"), "--dbname", primary.URL, "--pgdata", data,
		"--write-recovery-conf", "--checkpoint=fast", "--no-sync"))
	require.NoError(t, db.Server.Start())
	return db
}
