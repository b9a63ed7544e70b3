package dial_test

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
	"writegate/pgwire/dial"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func TestPostgresLogin(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	u, err := config.ParseUpstream(db.URL)
	require.NoError(t, err)
	u.Params = map[string]string{"application_name": "gate"}
	c, err := dial.Config(u)
	require.NoError(t, err)
	conn, err := pgconn.ConnectConfig(t.Context(), c)
	require.NoError(t, err)
	assert.Equal(t, "gate", conn.ParameterStatus("application_name"))
	assert.NoError(t, conn.Close(t.Context()))
}

func login(ctx context.Context, url string) error {
	u, err := config.ParseUpstream(url)
	if err != nil {
		return err
	}
	c, err := dial.Config(u)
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
	db := testdb.Private(t, classify.Postgres, testdb.Options{TLS: true})
	require.NoError(t, os.WriteFile(db.Value(t, "SHOW hba_file"), []byte("hostssl all all 127.0.0.1/32 scram-sha-256\n"), 0o600))
	db.Exec(t, "SELECT pg_reload_conf()")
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
}
