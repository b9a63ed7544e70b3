package config_test

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/config"
	"writegate/internal/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func TestPostgresLogin(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	u, err := config.ParseUpstream(db.URL)
	require.NoError(t, err)
	u.Params = map[string]string{"application_name": "gate"}
	c, err := u.Postgres()
	require.NoError(t, err)
	conn, err := pgconn.ConnectConfig(t.Context(), c)
	require.NoError(t, err)
	assert.Equal(t, "gate", conn.ParameterStatus("application_name"))
	assert.NoError(t, conn.Close(t.Context()))
}

func TestMySQLLogin(t *testing.T) {
	db := testdb.New(t, classify.MySQL)
	u, err := config.ParseUpstream(db.URL)
	require.NoError(t, err)
	for _, mode := range []string{"", "disable", "prefer"} {
		u.Params = map[string]string{"sslmode": mode}
		conn, err := u.MySQL(t.Context())
		require.NoError(t, err, mode)
		result, err := conn.Execute("SELECT CONCAT(DATABASE(), ' ', @@character_set_client)")
		require.NoError(t, err)
		got, err := result.GetString(0, 0)
		require.NoError(t, err)
		assert.Equal(t, db.Name+" utf8mb4", got)
		require.NoError(t, conn.Quit())
	}

	u.Params = map[string]string{"sslmode": "verify-full"}
	_, err = u.MySQL(t.Context())
	require.Error(t, err, "the test server has no trusted certificate")

	u.Params, u.Password = nil, "not-the-password"
	_, err = u.MySQL(t.Context())
	require.ErrorContains(t, err, "Access denied")
	assert.NotContains(t, err.Error(), u.Password)
}

func login(ctx context.Context, url string) error {
	u, err := config.ParseUpstream(url)
	if err != nil {
		return err
	}
	if u.Dialect == classify.MySQL {
		conn, err := u.MySQL(ctx)
		if err != nil {
			return err
		}
		return conn.Quit()
	}
	c, err := u.Postgres()
	if err != nil {
		return err
	}
	conn, err := pgconn.ConnectConfig(ctx, c)
	if err != nil {
		return err
	}
	return conn.Close(ctx)
}

func TestServersThatInsistOnTLS(t *testing.T) {
	for _, dialect := range []classify.Dialect{classify.Postgres, classify.MySQL} {
		t.Run(string(dialect), func(t *testing.T) {
			db := testdb.Private(t, dialect, testdb.Options{TLS: true})
			insistOnTLS(t, db)
			for params, accepted := range map[string]bool{
				"":                                  true,
				"sslmode=disable":                   false,
				"sslmode=prefer":                    true,
				"sslmode=require":                   true,
				"sslmode=verify-full":               false,
				"sslrootcert=" + db.Server.CertFile: true,
			} {
				url, _, _ := strings.Cut(db.URL, "?")
				err := login(t.Context(), url+"?"+params)
				assert.Equal(t, accepted, err == nil, "%s: %v", params, err)
			}
		})
	}
}

func insistOnTLS(t *testing.T, db *testdb.DB) {
	if db.Dialect == classify.MySQL {
		db.Exec(t, "SET GLOBAL require_secure_transport = ON")
		return
	}
	require.NoError(t, os.WriteFile(db.Value(t, "SHOW hba_file"), []byte("hostssl all all 127.0.0.1/32 scram-sha-256\n"), 0o600))
	db.Exec(t, "SELECT pg_reload_conf()")
}
