package mysql_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"os"
	"strings"
	"testing"

	driver "github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/classify/mysql"
	"writegate/internal/catalog"
	"writegate/internal/config"
	"writegate/internal/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// The server's error numbers.
const (
	errSyntax         = 1064
	errNoSuchTable    = 1146
	errNoSuchFunction = 1305
	errReadOnly       = 1792
	errNameCollision  = 1630
)

// shop is a real database, and a classifier with its catalog.
type shop struct {
	*testdb.DB
	classifier classify.Classifier
	env        classify.Env
	server     mysql.Server
}

func newShop(t *testing.T, changes ...func(*testdb.DB)) *shop {
	t.Helper()
	db := testdb.New(t, classify.MySQL)
	objects, err := os.ReadFile("testdata/objects.sql")
	require.NoError(t, err)
	for statement := range strings.SplitSeq(string(objects), "\n\n") {
		db.Exec(t, statement)
	}
	for _, change := range changes {
		change(db)
	}
	s := &shop{DB: db, env: classify.Env{Database: db.Name, Charset: "utf8mb4", Prepared: prepared}}
	s.server, err = mysql.ParseServer(db.Value(t, "SELECT VERSION()"))
	require.NoError(t, err)

	upstream, err := config.ParseUpstream(db.URL)
	require.NoError(t, err)
	cache := catalog.New(upstream, vouched, slog.New(slog.DiscardHandler))
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() { cache.Run(ctx); close(stopped) }()
	require.NoError(t, cache.Refresh(ctx))
	s.classifier = cache.Current().Classifier
	cancel()
	<-stopped
	return s
}

var vouched = classify.Vouched{Functions: []string{"vouched_note"}, Settings: []string{"Vouched_Setting"}}

func prepared(name string) (string, bool) {
	text, ok := map[string]string{"reader": "SELECT ?", "writer": "DELETE FROM orders"}[name]
	return text, ok
}

// session opens a session that no other user of the pool gets afterwards.
func session(t *testing.T, db *testdb.DB, setup ...string) *sql.Conn {
	t.Helper()
	pool, err := testdb.Open(db.URL + "?multiStatements=true")
	require.NoError(t, err)
	conn, err := pool.Conn(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close(); pool.Close() })
	for _, statement := range setup {
		_, err := conn.ExecContext(t.Context(), statement)
		require.NoError(t, err, statement)
	}
	return conn
}

// errorNumber gives the server's error, or 0 for none.
func errorNumber(t *testing.T, err error) int {
	t.Helper()
	if err == nil {
		return 0
	}
	refusal, ok := errors.AsType[*driver.MySQLError](err)
	require.True(t, ok, err)
	return int(refusal.Number)
}

// parse has the server parse one statement without running it, and gives its error.
func parse(t *testing.T, conn *sql.Conn, text string) int {
	t.Helper()
	statement, err := conn.PrepareContext(t.Context(), text)
	if err == nil {
		require.NoError(t, statement.Close())
	}
	return errorNumber(t, err)
}

// Classifiers for tests that need no server.
var (
	mariadb = offline(mysql.Server{MariaDB: true, Version: 101119})
	mysql9  = offline(mysql.Server{Version: 90600})
	shopEnv = classify.Env{Database: "shop", Prepared: prepared}
)

func offline(server mysql.Server) *mysql.Classifier {
	known := &mysql.Catalog{Server: server, Database: "shop",
		Views: []mysql.View{{Database: "shop", Name: "noting_view", Definition: "select `add_note`('x') AS `n`"}},
		Functions: []mysql.Function{{Database: "shop", Name: "add_note",
			Definition: "CREATE FUNCTION `add_note`(m TEXT) RETURNS int BEGIN DELETE FROM notes; RETURN 1; END"}}}
	for _, name := range []string{"orders", "notes", "customers", "sbtest1"} {
		known.Tables = append(known.Tables, mysql.Table{Database: "shop", Name: name})
	}
	return mysql.New(known, vouched)
}
