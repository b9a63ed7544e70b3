package protocol

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/activity"
	"writegate/test/lab"
)

// MariaDB tells JSON from text only in a field that both sides must ask for.
func TestMySQLShellIsToldTheSameColumnTypes(t *testing.T) {
	p := mysqlStart(t, lab.Set("activity.capture_rows", 1))
	const query = "SELECT JSON_OBJECT('a', id) AS doc, name FROM customers WHERE id = 3"
	describe := func(url string) string { return lab.Output(t, p.Shell(t, url, query, "--column-type-info", "--table")) }
	direct := describe(p.DB.URL)
	require.Regexp(t, "(?i)Type: .*json", direct)
	assert.Equal(t, direct, describe(p.URL(lab.Agent)))
	assert.Equal(t, [][]*string{{new(`{"a": 3}`), new("Café Cèdre")}}, p.Entry(t, query).Output.Rows)
}

func TestMySQLShellCancelsAHeldAndARunningStatement(t *testing.T) {
	p := mysqlStart(t)
	p.Unlock(t)
	interrupted := func(sql string, started func()) {
		cmd := p.Shell(t, p.URL(lab.Agent), sql)
		shell := lab.Spawn(t, cmd)
		started()
		require.NoError(t, cmd.Process.Signal(os.Interrupt))
		assert.Contains(t, shell.Fails(t), "ERROR 1317")
	}
	interrupted(mysqlInsert, func() { p.Card(t) })
	assert.Equal(t, activity.Withdrawn, p.Entry(t, mysqlInsert).Status)

	interrupted("SELECT id FROM orders WHERE SLEEP(30) = 0", func() {
		lab.Until(t, "the query to start", func() bool {
			return p.DB.Value(t, "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND state = 'User sleep'") == "1"
		})
	})
}
