package dial

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/config"
)

func TestPostgresIgnoresTheEnvironment(t *testing.T) {
	for _, name := range []string{
		"PGHOST", "PGPORT", "PGPASSWORD", "PGSERVICE", "PGOPTIONS", "PGTZ", "PGAPPNAME", "PGSSLMODE", "PGSSLROOTCERT", "PGSSLCERT",
		"PGSSLCERTMODE", "PGSSLNEGOTIATION", "PGTARGETSESSIONATTRS", "PGCONNECT_TIMEOUT", "PGCHANNELBINDING", "PGREQUIREAUTH",
		"PGMINPROTOCOLVERSION", "PGMAXPROTOCOLVERSION",
	} {
		t.Setenv(name, "nonsense")
	}
	_, err := parseBlankConfig()
	require.NoError(t, err)
	u, err := config.ParseUpstream("postgres://gate@db.internal/shop")
	require.NoError(t, err)
	c, err := Config(u)
	require.NoError(t, err)
	assert.Empty(t, c.Password)
	assert.Empty(t, c.RuntimeParams)
	assert.Empty(t, c.Fallbacks)
	assert.False(t, c.TLSConfig.InsecureSkipVerify)
	assert.Equal(t, "db.internal", c.TLSConfig.ServerName)
}
