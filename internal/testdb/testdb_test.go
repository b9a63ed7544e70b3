package testdb

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"writegate/classify"
)

func TestPrivateServerSpeaksTLSAndSurvivesACrash(t *testing.T) {
	secure := map[classify.Dialect]string{classify.Postgres: "?sslmode=require", classify.MySQL: "?tls=skip-verify"}
	for _, dialect := range Dialects {
		t.Run(string(dialect), func(t *testing.T) {
			t.Parallel()
			db := Private(t, dialect, Options{TLS: true})
			db.Exec(t, "INSERT INTO notes (body) VALUES ('kept')")
			db.Server.Crash()
			require.Error(t, db.SQL.Ping())
			require.NoError(t, db.Server.Start())

			pool, err := Open(db.URL + secure[dialect])
			require.NoError(t, err)
			defer pool.Close()
			var body string
			require.NoError(t, pool.QueryRow("SELECT body FROM notes").Scan(&body))
			require.Equal(t, "kept", body)
		})
	}
}

func TestDatabasesAreFreshAndDroppedDespiteAnOpenTransaction(t *testing.T) {
	for _, dialect := range Dialects {
		t.Run(string(dialect), func(t *testing.T) {
			t.Parallel()
			db := New(t, dialect)
			t.Run("other", func(t *testing.T) {
				tx, err := New(t, dialect).SQL.Begin()
				require.NoError(t, err)
				_, err = tx.Exec("DELETE FROM orders")
				require.NoError(t, err)
			})
			require.Equal(t, "10", db.Value(t, "SELECT count(*) FROM orders"))
			require.Equal(t, []string{"NULL", "kaede@example.net"}, db.Column(t, "SELECT email FROM customers WHERE id > 3 ORDER BY id"))
		})
	}
}

func TestAwaitReportsAProcessThatEnded(t *testing.T) {
	p, err := StartProcess(exec.Command("/bin/sh", "-c", "echo no such option; exit 3"), filepath.Join(t.TempDir(), "log"), 9)
	require.NoError(t, err)
	err = p.Await(func() error { return exec.ErrNotFound })
	require.ErrorContains(t, err, "exit status 3")
	require.ErrorContains(t, err, "no such option")
}

func TestMain(m *testing.M) { Main(m) }
