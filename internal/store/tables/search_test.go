package tables

import (
	"database/sql"
	"os"
	"path/filepath"
	"testing"
	"time"

	_ "github.com/mattn/go-sqlite3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/activity"
)

func TestADeepPageSeeksToItsPlaceInSQLite(t *testing.T) {
	db, err := sql.Open("sqlite3", filepath.Join(t.TempDir(), "store.db")+"?_sync=off")
	require.NoError(t, err)
	defer db.Close()
	migrations, err := filepath.Glob("../sqlite/migrations/*.sql")
	require.NoError(t, err)
	for _, name := range migrations {
		script, err := os.ReadFile(name)
		require.NoError(t, err)
		_, err = db.Exec(string(script))
		require.NoError(t, err)
	}

	filter := activity.Filter{Table: "shop.orders", DecidedBy: "ops", Writes: true, Agent: "coder", Before: activity.Ref{ID: "z", Time: time.Now()}}
	indexes := indexesOf(&filter)
	require.Len(t, indexes, 4)
	for walked := range indexes {
		query := searchQuery(indexes, walked, &filter, activity.DefaultLimit)
		var firstStep string
		require.NoError(t, db.QueryRow("EXPLAIN QUERY PLAN "+query.sql, query.args...).Scan(new(int), new(int), new(int), &firstStep))
		assert.Contains(t, firstStep, "time>? AND time<?", query.sql)
	}
}
