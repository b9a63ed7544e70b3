package catalog

import (
	"context"
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/classify/mysql"
	"writegate/internal/config"
	"writegate/internal/testdb"
)

func newMySQLSource(t *testing.T, address string) *mysqlSource {
	t.Helper()
	upstream, err := config.ParseUpstream(address)
	require.NoError(t, err)
	source := &mysqlSource{upstream: upstream}
	t.Cleanup(source.close)
	return source
}

// judgeMySQL loads the catalog, and gives a function that classifies against it.
func judgeMySQL(t *testing.T, source *mysqlSource) func(sql string) *classify.Verdict {
	t.Helper()
	catalog, err := source.catalog(t.Context())
	require.NoError(t, err)
	classifier := mysql.New(catalog, classify.Vouched{})
	return func(sql string) *classify.Verdict {
		return classifier.Classify(sql, classify.Env{Database: catalog.Database})
	}
}

// mysqlAccount makes an account with privileges on db alone, and gives its URL.
func mysqlAccount(t *testing.T, db *testdb.DB, privileges string) string {
	t.Helper()
	user := "only_" + db.Name
	db.Exec(t, fmt.Sprintf("CREATE USER %[1]s IDENTIFIED BY '%[2]s'; GRANT %[3]s ON %[4]s.* TO %[1]s", user, testdb.Password, privileges, db.Name))
	address, err := url.Parse(db.URL)
	require.NoError(t, err)
	address.User = url.UserPassword(user, testdb.Password)
	return address.String()
}

func TestMySQLCopyChangesOnlyWithTheCatalog(t *testing.T) {
	db := testdb.New(t, classify.MySQL)
	source := newMySQLSource(t, db.URL)
	first, err := source.catalog(t.Context())
	require.NoError(t, err)
	second, err := source.catalog(t.Context())
	require.NoError(t, err)
	assert.Equal(t, first, second)
	assert.Equal(t, classify.Read, judgeMySQL(t, source)("SELECT with_tax(1)").Kind)

	db.Exec(t, "DROP FUNCTION with_tax; CREATE FUNCTION with_tax(a INT) RETURNS INT DETERMINISTIC RETURN add_note(a)")
	assert.Equal(t, classify.Unknown, judgeMySQL(t, source)("SELECT with_tax(1)").Kind)
}

func TestMySQLDefinitionsAreFollowedAcrossDatabases(t *testing.T) {
	db, other := testdb.New(t, classify.MySQL), testdb.New(t, classify.MySQL)
	other.Exec(t, "DROP FUNCTION with_tax; CREATE FUNCTION with_tax(a INT) RETURNS INT DETERMINISTIC RETURN add_note(a)")
	other.Exec(t, "CREATE VIEW taxed AS SELECT with_tax(1) AS n")
	db.Exec(t, "CREATE VIEW far AS SELECT * FROM "+other.Name+".taxed")
	judge := judgeMySQL(t, newMySQLSource(t, db.URL))
	assert.Equal(t, classify.Read, judge("SELECT with_tax(1) FROM "+other.Name+".paid_orders").Kind)
	assert.Equal(t, classify.Unknown, judge("SELECT * FROM far").Kind)
	assert.Equal(t, classify.Unknown, judge("USE "+other.Name+"; SELECT with_tax(1)").Kind)
}

func TestMySQLSessionIsReadOnlyAndIsReplacedWhenLost(t *testing.T) {
	db := testdb.New(t, classify.MySQL)
	source := newMySQLSource(t, db.URL)
	judgeMySQL(t, source)
	_, err := source.conn.Execute("DELETE FROM notes")
	assert.True(t, mysqlRefused(err, 1792), err)

	db.Exec(t, fmt.Sprintf("KILL %d; CREATE TABLE later (id INT)", source.conn.GetConnectionID()))
	assert.False(t, judgeMySQL(t, source)("SELECT * FROM later").Missing)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = source.catalog(ctx)
	require.ErrorIs(t, err, context.Canceled)
	judgeMySQL(t, source)
}

func TestMySQLLockedViewIsNeverTakenForATable(t *testing.T) {
	db := testdb.New(t, classify.MySQL)
	warm := newMySQLSource(t, db.URL)
	judgeMySQL(t, warm)

	// The rename takes its locks in the order of the names, and waits for the last.
	reader, err := db.SQL.Begin()
	require.NoError(t, err)
	_, err = reader.Exec("SELECT * FROM orders")
	require.NoError(t, err)
	renamed := make(chan error)
	go func() {
		_, err := db.SQL.Exec("RENAME TABLE notes TO a, noting_view TO b, orders TO c")
		renamed <- err
	}()
	defer func() {
		require.NoError(t, reader.Rollback())
		require.NoError(t, <-renamed)
	}()
	require.Eventually(t, func() bool {
		return db.Value(t, "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND state LIKE '%metadata lock'") == "1"
	}, 10*time.Second, 10*time.Millisecond)

	for _, source := range []*mysqlSource{warm, newMySQLSource(t, db.URL)} {
		judge := judgeMySQL(t, source)
		assert.Equal(t, classify.Unknown, judge("SELECT * FROM noting_view").Kind)
		assert.Equal(t, classify.Read, judge("SELECT * FROM paid_orders").Kind)
	}
	assert.Equal(t, classify.Read, judgeMySQL(t, warm)("SELECT * FROM notes").Kind)
}

func TestMySQLDefaultFromASequenceIsAnEdit(t *testing.T) {
	db := testdb.New(t, classify.MySQL)
	db.Exec(t, "CREATE TABLE tickets (id INT /*M! DEFAULT NEXTVAL(ticket_seq) */)")
	assert.Equal(t, db.MariaDB, judgeMySQL(t, newMySQLSource(t, db.URL))("SELECT DEFAULT(id) FROM tickets").Kind == classify.Edit)
}

func TestMySQLLoadRunsNoFunctionOfAView(t *testing.T) {
	db := testdb.New(t, classify.MySQL)
	db.Exec(t, "CREATE FUNCTION marks() RETURNS INT DETERMINISTIC RETURN @marked := 1; CREATE VIEW eager AS SELECT ROUND(1.5, marks())")
	source := newMySQLSource(t, db.URL)
	judgeMySQL(t, source)
	rows, err := mysqlRows(source.conn, "SELECT CONCAT(@marked IS NULL)")
	require.NoError(t, err)
	assert.Equal(t, [][]string{{"1"}}, rows)
}

func TestMySQLHiddenDefinitionsFailClosedAndAreReported(t *testing.T) {
	source := newMySQLSource(t, mysqlAccount(t, testdb.New(t, classify.MySQL), "SELECT, EXECUTE"))
	judge := judgeMySQL(t, source)
	assert.Equal(t, classify.Read, judge("SELECT * FROM orders").Kind)
	assert.Contains(t, judge("SELECT * FROM paid_orders").Reason, "SHOW VIEW")
	assert.Equal(t, classify.Unknown, judge("SELECT with_tax(1)").Kind)

	_, warnings, err := checkMySQL(t.Context(), source.upstream)
	require.NoError(t, err)
	require.Len(t, warnings, 2)
	assert.Contains(t, warnings[0], "2 view(s)")
	assert.Contains(t, warnings[1], "3 function(s)")
}

func TestMySQLCheckWarnsOfASuperuser(t *testing.T) {
	version, warnings, err := checkMySQL(t.Context(), newMySQLSource(t, testdb.New(t, classify.MySQL).URL).upstream)
	require.NoError(t, err)
	assert.Regexp(t, `^(MySQL|MariaDB) \d+\.\d+\.\d+$`, version)
	require.Len(t, warnings, 3)
	assert.Contains(t, warnings[0], "on the whole server")
}
