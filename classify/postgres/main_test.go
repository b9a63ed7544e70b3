package postgres_test

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/classify/postgres"
	"writegate/internal/catalog"
	"writegate/internal/config"
	"writegate/internal/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var vouched = classify.Vouched{
	Functions: []string{"vouched_note", `other."Vouched"`, "pg_try_advisory_lock_shared", "pg_read_file"},
	Settings:  []string{"App.Vouched"},
}

var env = classify.Env{Prepared: func(name string) (string, bool) {
	text, ok := map[string]string{
		"reader": "SELECT $1::int", "writer": "DELETE FROM orders", "committer": "COMMIT", "looper": "EXECUTE looper",
		"recoder": "SELECT set_config('client_encoding', 'LATIN1', false)",
	}[name]
	return text, ok
}}

// offline knows a little of the shop, for tests that need no server.
func offline(major int) classify.Classifier {
	return postgres.New(&postgres.Catalog{
		Version:   major * 10000,
		Functions: []postgres.Function{{OID: 20000, Schema: "public", Name: "add_note", Language: "plpgsql", ArgTypes: []uint32{25}}},
		Types: []postgres.Type{
			{OID: 20001, Schema: "public", Name: "noted", Domain: true, Checks: []string{"public.add_note(VALUE) = 1"}},
			{OID: 20002, Schema: "public", Name: "with_array", Row: true, Parts: []uint32{20001}},
		},
		Relations: []postgres.Relation{
			{Schema: "public", Name: "with_array", Kind: postgres.Table, RowType: 20002},
			{Schema: "public", Name: "orders", Kind: postgres.Table},
			{Schema: "public", Name: "noting_view", Kind: postgres.View, Definition: "SELECT public.add_note('x')"},
		},
	}, vouched)
}

func classifierOf(t *testing.T, db *testdb.DB) classify.Classifier {
	t.Helper()
	return classifierVouching(t, db, vouched)
}

// classifierVouching loads the database's catalog as the proxy does.
func classifierVouching(t *testing.T, db *testdb.DB, vouched classify.Vouched) classify.Classifier {
	t.Helper()
	upstream, err := config.ParseUpstream(db.URL)
	require.NoError(t, err)
	cache := catalog.New(upstream, vouched, slog.New(slog.DiscardHandler))
	require.NoError(t, cache.Refresh(t.Context()))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	cache.Run(ended)
	return cache.Current().Classifier
}

func majorOf(t *testing.T, db *testdb.DB) int {
	t.Helper()
	major, err := strconv.Atoi(db.Value(t, "SELECT current_setting('server_version_num')::int / 10000"))
	require.NoError(t, err)
	return major
}

func connect(t *testing.T, db *testdb.DB) *pgconn.PgConn {
	t.Helper()
	conn, err := pgconn.Connect(t.Context(), db.URL)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

func sqlState(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

// createExtensions installs the contrib extensions and pgvector, as far as the server has them.
const createExtensions = `DO $$ DECLARE e text; BEGIN
	FOR e IN SELECT name FROM pg_available_extensions WHERE name = ANY (string_to_array('adminpack amcheck autoinc bloom '
		'btree_gin btree_gist citext cube dblink dict_int earthdistance file_fdw fuzzystrmatch hstore intagg intarray isn lo '
		'ltree moddatetime pageinspect pg_buffercache pg_freespacemap pg_logicalinspect pg_prewarm pg_stat_statements '
		'pg_surgery pg_trgm pg_visibility pg_walinspect pgcrypto pgrowlocks pgstattuple postgres_fdw seg sslinfo tablefunc '
		'tsm_system_rows tsm_system_time unaccent uuid-ossp vector xml2', ' '))
	LOOP EXECUTE format('CREATE EXTENSION IF NOT EXISTS %I CASCADE', e); END LOOP; END $$`
