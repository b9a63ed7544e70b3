// Package testdb runs throwaway database servers on loopback, for tests, the benchmark and the demo.
//
// The servers are those installed on the machine, unless PG_BIN or MYSQL_BIN names the directory of
// another. A missing server fails a test, and only -short skips it. No server outlives the program
// that started it.
package testdb

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"writegate/classify"
)

// User is the superuser of every server.
const User = "owner"

// Password is User's. It is new in each run, because any local account can reach a loopback port.
var Password = "upstream-" + rand.Text()

// Dialects lists the dialects, for tests that run on each.
var Dialects = []classify.Dialect{classify.Postgres, classify.MySQL}

var (
	shared = map[classify.Dialect]func() (*Server, error){
		classify.Postgres: startOnce(classify.Postgres),
		classify.MySQL:    startOnce(classify.MySQL),
	}
	started   sync.Map // of *Server
	databases atomic.Int64
)

func startOnce(dialect classify.Dialect) func() (*Server, error) {
	return sync.OnceValues(func() (*Server, error) {
		server, err := NewServer(dialect, Options{})
		if err == nil {
			started.Store(dialect, server)
		}
		return server, err
	})
}

// Main runs a package's tests, stops the servers that they shared, and exits.
func Main(m *testing.M) { os.Exit(Run(m)) }

// Run is Main for a TestMain with more to clean up. It returns the exit code.
func Run(m *testing.M) int {
	code := m.Run()
	for _, server := range started.Range {
		server.(*Server).Close()
	}
	return code
}

// DB is a database that holds the shop of testdata/.
type DB struct {
	// URL logs in as the superuser.
	URL     string
	Name    string
	Dialect classify.Dialect
	MariaDB bool
	// SQL is a pool of direct sessions. A query may hold several statements.
	SQL    *sql.DB
	Server *Server
}

// New makes a fresh database on a server that the whole test binary shares, and drops it when the
// test ends. A test that changes the server itself needs Private.
func New(t testing.TB, dialect classify.Dialect) *DB {
	t.Helper()
	Needs(t, "a database server")
	server, err := shared[dialect]()
	require.NoError(t, err)
	db, err := server.Create(fmt.Sprintf("shop%d", databases.Add(1)))
	require.NoError(t, err)
	t.Cleanup(func() {
		db.SQL.Close()
		require.NoError(t, server.engine.drop(server.admin, db.Name))
	})
	return db
}

// Private makes the database "shop" on a server of the test's own, which it may stop, restart or
// reconfigure through DB.Server.
func Private(t testing.TB, dialect classify.Dialect, options Options) *DB {
	t.Helper()
	Needs(t, "a database server")
	server, err := NewServer(dialect, options)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	db, err := server.Create("shop")
	require.NoError(t, err)
	t.Cleanup(func() { db.SQL.Close() })
	return db
}

// Exec runs SQL directly on the database.
func (db *DB) Exec(t testing.TB, query string, args ...any) {
	t.Helper()
	_, err := db.SQL.Exec(query, args...)
	require.NoError(t, err, query)
}

// Column runs a query of one column directly on the database, and returns its values as text.
func (db *DB) Column(t testing.TB, query string, args ...any) []string {
	t.Helper()
	rows, err := db.SQL.Query(query, args...)
	require.NoError(t, err, query)
	table, err := Text(rows)
	require.NoError(t, err, query)
	return slices.Concat(table...)
}

// Value is Column for a query of one row.
func (db *DB) Value(t testing.TB, query string, args ...any) string {
	t.Helper()
	values := db.Column(t, query, args...)
	require.Len(t, values, 1, query)
	return values[0]
}

// Text reads and closes rows. A null becomes "NULL".
func Text(rows *sql.Rows) ([][]string, error) {
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	cells := make([]any, len(columns))
	for i := range cells {
		cells[i] = new(sql.NullString)
	}
	var table [][]string
	for rows.Next() {
		if err := rows.Scan(cells...); err != nil {
			return nil, err
		}
		row := slices.Repeat([]string{"NULL"}, len(cells))
		for i, cell := range cells {
			if value := cell.(*sql.NullString); value.Valid {
				row[i] = value.String
			}
		}
		table = append(table, row)
	}
	return table, rows.Err()
}
