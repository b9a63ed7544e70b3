package dial_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/config"
	"writegate/internal/testdb"
	"writegate/mysqlwire/dial"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func TestMySQLLogin(t *testing.T) {
	db := testdb.New(t, classify.MySQL)
	u, err := config.ParseUpstream(db.URL)
	require.NoError(t, err)
	for _, mode := range []string{"", "disable", "prefer"} {
		u.Params = map[string]string{"sslmode": mode}
		conn, err := dial.Connect(t.Context(), u)
		require.NoError(t, err, mode)
		result, err := conn.Execute("SELECT CONCAT(DATABASE(), ' ', @@character_set_client)")
		require.NoError(t, err)
		got, err := result.GetString(0, 0)
		require.NoError(t, err)
		assert.Equal(t, db.Name+" utf8mb4", got)
		require.NoError(t, conn.Quit())
	}

	u.Params = map[string]string{"sslmode": "verify-full"}
	_, err = dial.Connect(t.Context(), u)
	require.Error(t, err, "the test server has no trusted certificate")

	u.Params, u.Password = nil, "not-the-password"
	_, err = dial.Connect(t.Context(), u)
	require.ErrorContains(t, err, "Access denied")
	assert.NotContains(t, err.Error(), u.Password)
}

func login(ctx context.Context, url string) error {
	u, err := config.ParseUpstream(url)
	if err != nil {
		return err
	}
	conn, err := dial.Connect(ctx, u)
	if err != nil {
		return err
	}
	return conn.Quit()
}

func TestServersThatInsistOnTLS(t *testing.T) {
	db := testdb.Private(t, classify.MySQL, testdb.Options{TLS: true})
	db.Exec(t, "SET GLOBAL require_secure_transport = ON")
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
