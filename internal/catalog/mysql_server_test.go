package catalog

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/classify/mysql"
	"writegate/internal/testdb"
)

func TestMySQLServerIsKnownByWhatItRuns(t *testing.T) {
	db := testdb.New(t, classify.MySQL)
	want, err := mysql.ParseServer(db.Value(t, "SELECT VERSION()"))
	require.NoError(t, err)
	servers := []*testdb.DB{db}
	// Only MariaDB has an option that changes VERSION().
	if db.MariaDB {
		servers = append(servers, testdb.Private(t, classify.MySQL, testdb.Options{Args: []string{"--version=8.0.36"}}))
	}
	for _, db := range servers {
		catalog, err := newMySQLSource(t, db.URL).catalog(t.Context())
		require.NoError(t, err)
		assert.Equal(t, want, catalog.Server)
	}
}

func TestMySQLGuardCheckNoticesASessionThatCanWrite(t *testing.T) {
	source := newMySQLSource(t, testdb.New(t, classify.MySQL).URL)
	judgeMySQL(t, source)
	_, err := source.conn.Execute("SET TRANSACTION READ WRITE")
	require.NoError(t, err)
	require.ErrorContains(t, checkMySQLGuard(source.conn), "does not refuse writes")
	_, err = source.conn.Execute("SET SESSION TRANSACTION READ WRITE")
	require.NoError(t, err)
	require.ErrorContains(t, checkMySQLGuard(source.conn), "did not become read-only")
}

func TestMySQLCatalogIsTheSameInEveryDefaultSQLMode(t *testing.T) {
	db := testdb.Private(t, classify.MySQL, testdb.Options{})
	want, err := newMySQLSource(t, db.URL).catalog(t.Context())
	require.NoError(t, err)
	modes := []string{"TRADITIONAL", "ANSI", "STRICT_ALL_TABLES,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH"}
	if db.MariaDB {
		modes = append(modes, "EMPTY_STRING_IS_NULL", "MSSQL", "ORACLE")
	}
	for _, mode := range modes {
		db.Exec(t, "SET GLOBAL sql_mode = '"+mode+"'")
		got, err := newMySQLSource(t, db.URL).catalog(t.Context())
		require.NoError(t, err, mode)
		assert.Equal(t, want, got, mode)
	}
}
