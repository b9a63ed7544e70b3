package catalog

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/config"
	"writegate/internal/testdb"
)

const catalogSessions = `FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'writegate catalog'`

func upstreamAt(t testing.TB, url string) config.Upstream {
	upstream, err := config.ParseUpstream(url)
	require.NoError(t, err)
	return upstream
}

// loadedCache has no timer, so that a test sees only the loads that it asks for.
func loadedCache(t testing.TB, url string) *Cache {
	cache := New(upstreamAt(t, url), classify.Vouched{}, slog.New(slog.DiscardHandler))
	t.Cleanup(func() {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		cache.Run(ended)
	})
	require.NoError(t, cache.Refresh(t.Context()))
	return cache
}

func freshVerdict(t *testing.T, cache *Cache, sql string) *classify.Verdict {
	t.Helper()
	require.NoError(t, cache.Refresh(t.Context()))
	return cache.Current().Classify(sql, classify.Env{})
}

func TestPostgresSeesEveryKindOfChange(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	db.Exec(t, `CREATE DOMAIN code AS text; CREATE SCHEMA s; CREATE VIEW s.v AS SELECT * FROM noting_view;
		CREATE TYPE pair AS (a text); CREATE TABLE plain (a text); CREATE EXTENSION "uuid-ossp"`)
	cache := loadedCache(t, db.URL)
	for _, step := range []struct{ change, probe string }{
		{"CREATE OR REPLACE VIEW paid_orders AS SELECT id, add_note('') AS customer_id, total FROM orders", "TABLE paid_orders"},
		{"CREATE OR REPLACE FUNCTION with_tax(amount numeric) RETURNS numeric LANGUAGE sql AS 'SELECT add_note(null)'", "SELECT with_tax(1)"},
		{"ALTER DOMAIN code ADD CHECK (add_note(VALUE) = 1)", "SELECT 'a'::code"},
		{"ALTER TABLE plain ALTER a TYPE code", "SELECT '(a)'::plain"},
		{"ALTER TYPE pair ADD ATTRIBUTE b code", "SELECT '(a,b)'::pair"},
		{"ALTER SCHEMA s RENAME TO renamed", "TABLE renamed.v"},
		{"ALTER VIEW noting_view RENAME TO other", "TABLE other"},
		{"CREATE OPERATOR - (RIGHTARG = text, FUNCTION = add_note)", "SELECT - name FROM customers"},
		{`ALTER EXTENSION "uuid-ossp" DROP FUNCTION uuid_generate_v4()`, "SELECT uuid_generate_v4()"},
	} {
		assert.Equal(t, classify.Read, freshVerdict(t, cache, step.probe).Kind, step.probe)
		db.Exec(t, step.change)
		assert.Equal(t, classify.Unknown, freshVerdict(t, cache, step.probe).Kind, step.change)
	}
}

func TestPostgresGenerationFollowsContent(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	cache := loadedCache(t, db.URL)
	first := cache.Current()
	db.Exec(t, "INSERT INTO notes (body) VALUES ('x'); TRUNCATE notes; GRANT SELECT ON orders TO PUBLIC")
	assert.True(t, freshVerdict(t, cache, "TABLE added").Missing)
	assert.Same(t, first, cache.Current())

	db.Exec(t, "CREATE TABLE added ()")
	assert.False(t, freshVerdict(t, cache, "TABLE added").Missing)
	assert.Equal(t, first.Generation+1, cache.Current().Generation)
}

func TestPostgresLockedDefinitionFailsClosedAlone(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	db.Exec(t, `CREATE VIEW free AS TABLE customers;
		CREATE FUNCTION counted() RETURNS bigint LANGUAGE sql RETURN (SELECT count(*) FROM orders)`)
	early := loadedCache(t, db.URL)
	migration, err := db.SQL.Begin()
	require.NoError(t, err)
	_, err = migration.Exec("ALTER TABLE orders ADD COLUMN extra int")
	require.NoError(t, err)
	db.Exec(t, "CREATE TABLE forces_a_reload ()")
	late := loadedCache(t, db.URL)

	stuck := []string{"TABLE paid_orders", "SELECT counted()"}
	for _, sql := range stuck {
		assert.Equal(t, classify.Read, freshVerdict(t, early, sql).Kind, "what was known is kept")
		v := freshVerdict(t, late, sql)
		assert.Equal(t, classify.Unknown, v.Kind)
		assert.Contains(t, v.Reason, "locked by another session")
		assert.True(t, v.Missing)
	}
	assert.Equal(t, classify.Read, freshVerdict(t, late, "SELECT with_tax(1) FROM free, orders").Kind)

	require.NoError(t, migration.Rollback())
	for _, sql := range stuck {
		assert.Equal(t, classify.Read, freshVerdict(t, late, sql).Kind)
	}
}

func TestPostgresForgetsARedefinedViewThatIsLocked(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	cache := loadedCache(t, db.URL)
	db.Exec(t, "CREATE OR REPLACE VIEW paid_orders AS SELECT id, add_note('') AS customer_id, total FROM orders")
	migration, err := db.SQL.Begin()
	require.NoError(t, err)
	_, err = migration.Exec("LOCK TABLE orders")
	require.NoError(t, err)
	assert.Equal(t, classify.Unknown, freshVerdict(t, cache, "TABLE paid_orders").Kind)
	require.NoError(t, migration.Rollback())
}

func TestPostgresIgnoresTheDatabasesDefaults(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	db.Exec(t, fmt.Sprintf(`CREATE VIEW public.pg_proc AS SELECT 1; CREATE VIEW slash AS SELECT E'\\', add_note(E'\\');
		ALTER DATABASE %[1]s SET search_path = public, pg_catalog; ALTER DATABASE %[1]s SET standard_conforming_strings = off;
		ALTER DATABASE %[1]s SET client_encoding = SJIS`, db.Name))
	cache := loadedCache(t, db.URL)
	assert.Equal(t, classify.Read, freshVerdict(t, cache, "SELECT with_tax(1)").Kind)
	assert.Contains(t, freshVerdict(t, cache, "TABLE slash").Reason, "calls add_note()")
}

func TestPostgresSurvivesALostSession(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	cache := loadedCache(t, db.URL)
	require.Equal(t, "true", db.Value(t, "SELECT pg_terminate_backend(pid, 5000)::text "+catalogSessions))
	db.Exec(t, "CREATE TABLE added ()")
	assert.False(t, freshVerdict(t, cache, "TABLE added").Missing)
	assert.True(t, cache.Up())
}

func TestUnreachableDatabase(t *testing.T) {
	for _, dialect := range []classify.Dialect{classify.Postgres, classify.MySQL} {
		upstream := upstreamAt(t, testdb.URL(dialect, "gate", "secret", testdb.FreeAddr(t), "shop"))
		cache := New(upstream, classify.Vouched{}, slog.New(slog.DiscardHandler))
		require.Error(t, cache.Refresh(t.Context()))
		assert.Nil(t, cache.Current())
		assert.False(t, cache.Up())
		_, err := Check(t.Context(), upstream)
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestRunLoadsOnATimerAndClosesItsSession(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	cache := New(upstreamAt(t, db.URL), classify.Vouched{}, slog.New(slog.DiscardHandler))
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { cache.Run(ctx) })
	require.Eventually(t, cache.Up, time.Minute, 10*time.Millisecond)
	db.Exec(t, "CREATE TABLE added ()")
	require.Eventually(t, func() bool { return cache.Current().Generation == 2 }, 2*time.Minute, 10*time.Millisecond)
	stop()
	running.Wait()
	require.ErrorIs(t, cache.Refresh(t.Context()), errClosed)
	require.Eventually(t, func() bool { return db.Value(t, "SELECT count(*) "+catalogSessions) == "0" }, time.Minute, 10*time.Millisecond)
}

func TestFunctionName(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	cache := loadedCache(t, db.URL)
	name, args, ok := cache.FunctionName(t.Context(), 952)
	assert.Equal(t, []any{"pg_catalog.lo_open", 2, true}, []any{name, args, ok})

	db.Exec(t, `CREATE FUNCTION "Odd ""name"""(int) RETURNS int LANGUAGE sql AS 'SELECT 1'`)
	var oid uint32
	require.NoError(t, db.SQL.QueryRow("SELECT oid FROM pg_proc WHERE proname LIKE 'Odd%'").Scan(&oid))
	name, args, ok = cache.FunctionName(t.Context(), oid)
	assert.Equal(t, []any{`public."Odd ""name"""`, 1, true}, []any{name, args, ok})
	_, _, ok = cache.FunctionName(t.Context(), 1)
	assert.False(t, ok)
}

func TestPostgresCheck(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	upstream := upstreamAt(t, db.URL)
	report, err := Check(t.Context(), upstream)
	require.NoError(t, err)
	assert.Regexp(t, `^PostgreSQL \d+`, report.Version)
	require.Len(t, report.Warnings, 1)
	assert.Contains(t, report.Warnings[0], "superuser")

	upstream.User, upstream.Password = db.Name+"_modest", "modest"
	db.Exec(t, "CREATE ROLE "+upstream.User+" LOGIN PASSWORD 'modest'")
	report, err = Check(t.Context(), upstream)
	require.NoError(t, err)
	assert.Empty(t, report.Warnings)

	db.Exec(t, "GRANT pg_read_server_files TO "+upstream.User)
	report, err = Check(t.Context(), upstream)
	require.NoError(t, err)
	require.Len(t, report.Warnings, 1)
	assert.Contains(t, report.Warnings[0], "pg_read_server_files")
}

func BenchmarkPostgresTenThousandTables(b *testing.B) {
	db := testdb.New(b, classify.Postgres)
	db.Exec(b, `DO $$ BEGIN FOR i IN 1..10000 LOOP
		EXECUTE format('CREATE TABLE t%s (id int, a int, b date, c bool)', i);
		IF i % 10 = 0 THEN EXECUTE format('CREATE VIEW v%s AS TABLE t%1$s', i); COMMIT; END IF;
	END LOOP; END $$`)
	cache := loadedCache(b, db.URL)
	b.Run("unchanged", func(b *testing.B) {
		for b.Loop() {
			require.NoError(b, cache.load())
		}
	})
	b.Run("changed", func(b *testing.B) {
		for b.Loop() {
			db.Exec(b, "DROP TABLE IF EXISTS added; CREATE TABLE added ()")
			require.NoError(b, cache.load())
		}
	})
}
