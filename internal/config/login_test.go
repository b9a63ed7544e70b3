package config_test

import (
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
