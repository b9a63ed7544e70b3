package history

import (
	"database/sql"
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/internal/store/sqlite"
	"writegate/internal/store/storetest"
)

// fillStore copies the store's one request, with its terms, 999,999 times, a second apart. Every copy
// changed the row "hot" and a row of its own. The oldest ten differ in all that a filter goes by.
const fillStore = `
PRAGMA synchronous = OFF; PRAGMA cache_size = -200000; BEGIN;
CREATE TEMP TABLE copies AS WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 999999)
  SELECT n, printf('%012d', n) AS id, (SELECT time FROM requests) - (1000000 - n) * 1000000 AS time FROM c;
INSERT INTO terms SELECT t.term || iif(n <= 10 AND t.term <> 'write', '_rare', ''), c.time, c.id, '' FROM terms t CROSS JOIN copies c;
INSERT INTO row_keys SELECT 'accounts', n, id, '' FROM copies;
INSERT INTO row_keys SELECT 'accounts', 'hot', id, '' FROM copies;
INSERT INTO requests (id, version, time, connection, agent, kind, status, outcome, body)
  SELECT c.id, 1, c.time, iif(n <= 10, 'rare', connection), iif(n <= 10, 'rare', agent), iif(n <= 10, 'schema', kind),
    iif(n <= 10, 'rejected', status), iif(n <= 10, 'unknown', outcome), body FROM (SELECT * FROM requests LIMIT 1) r CROSS JOIN copies c;
COMMIT; PRAGMA wal_checkpoint(TRUNCATE)`

// BenchmarkMillion asks for a page of 50 among 1,000,000 writes and 500,000 reads. A rare value is that
// of the ten oldest writes.
func BenchmarkMillion(b *testing.B) {
	dir, quiet := b.TempDir(), slog.New(slog.DiscardHandler)
	trail, err := audit.Open(dir, quiet)
	require.NoError(b, err)
	requests, err := sqlite.Open(b.Context(), dir, trail.Chain, quiet)
	require.NoError(b, err)
	b.Cleanup(func() { _, _ = requests.Close(), trail.Close() })
	h := &History{requests, requests, trail}

	first := storetest.Request("UPDATE accounts SET balance = balance + 1 WHERE id = 48213", activity.Succeeded)
	first.Tables, first.DecidedBy, first.Outcome = []string{"accounts"}, "ops", activity.Committed
	storetest.Put(b, requests, first)
	_, err = requests.Find(b.Context(), activity.Filter{Limit: 1}) // has the store index it
	require.NoError(b, err)
	db, err := sql.Open("sqlite3", filepath.Join(dir, sqlite.FileName))
	require.NoError(b, err)
	_, err = db.Exec(fillStore)
	require.NoError(b, err)
	require.NoError(b, db.Close())
	selection := storetest.Request("SELECT balance FROM accounts WHERE id = 48213", "").Entry
	selection.Tables = first.Tables
	for i := range 500_000 {
		selection.Time = first.Time.Add(time.Duration(i-500_000) * 2 * time.Second)
		if read(trail, &selection); i%10_000 == 0 {
			files, err := trail.OpenReads() // flushes, so that none is dropped
			require.NoError(b, err)
			files.Close()
		}
	}
	require.Empty(b, trail.DroppedReads()[first.Connection])

	for _, first := range []struct {
		when  string
		reads Reads
		pause time.Duration
	}{{"With the proxy stopped", Stopped(dir), 0}, {"After 5 s without reads", trail, 5 * time.Second}} {
		time.Sleep(first.pause)
		began := time.Now()
		_, err = Collect((&History{requests, requests, first.reads}).Query(b.Context(), activity.Filter{Agent: "nobody"}))
		require.NoError(b, err)
		fmt.Printf("%s, the first search of all the reads took %s\n", first.when, time.Since(began).Round(time.Millisecond))
	}

	longAgo := activity.Ref{ID: "z", Time: first.Time.Add(-900_000 * time.Second)}
	for _, c := range []struct {
		name   string
		filter activity.Filter
		want   int
	}{
		{"newest", activity.Filter{}, 50},
		{"deep page", activity.Filter{Before: longAgo}, 50},
		{"writes", activity.Filter{Writes: true}, 50},
		{"table", activity.Filter{Table: "accounts"}, 50},
		{"rare table", activity.Filter{Table: "accounts_rare"}, 10},
		{"key", activity.Filter{Table: "accounts", Key: "77"}, 1},
		{"hot key", activity.Filter{Table: "accounts", Key: "hot"}, 50},
		{"rare decider", activity.Filter{DecidedBy: "ops_rare"}, 10},
		{"rare outcome", activity.Filter{Outcome: activity.InDoubt}, 10},
		{"rare status", activity.Filter{Status: activity.Rejected}, 10},
		{"rare kind", activity.Filter{Kind: new(classify.Schema)}, 10},
		{"rare connection", activity.Filter{Connection: "rare"}, 10},
		{"writes of a rare agent", activity.Filter{Writes: true, Agent: "rare"}, 10},
		{"common filters, deep page", activity.Filter{Table: "accounts", DecidedBy: "ops", Agent: first.Agent, Before: longAgo}, 50},
		{"text, not indexed", activity.Filter{Text: "nowhere"}, 0},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				entries, err := Collect(h.Query(b.Context(), c.filter))
				require.NoError(b, err)
				require.Len(b, entries, c.want)
			}
		})
	}
}
