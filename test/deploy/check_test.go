package deploy

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

type checkFinding struct {
	Result, Subject, Message string
	SQL                      []string
}

// findingAbout runs check, and gives the finding whose subject or message has the text, or nil.
func findingAbout(t *testing.T, p *lab.Proxy, text string) *checkFinding {
	t.Helper()
	output, _ := p.Command(t, "check", "--json", "--config", p.ConfigFile).Output() // a failed check exits with 1
	var findings []checkFinding
	require.NoError(t, json.Unmarshal(output, &findings))
	for _, f := range findings {
		if strings.Contains(f.Subject+": "+f.Message, text) {
			return &f
		}
	}
	return nil
}

// mend runs the SQL that check prints for a problem, which must then be gone.
func mend(t *testing.T, p *lab.Proxy, problem string) {
	t.Helper()
	found := findingAbout(t, p, problem)
	require.NotNil(t, found, problem)
	require.NotEmpty(t, found.SQL, problem)
	for _, sql := range found.SQL {
		p.DB.Exec(t, sql)
	}
	assert.Nil(t, findingAbout(t, p, problem))
}

func TestCheckPrintsSQLThatMendsAnAccount(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		db := testdb.Private(t, dialect, testdb.Options{})
		db.Exec(t, lab.Pick(dialect, "CREATE ROLE bare LOGIN PASSWORD 'p'",
			"CREATE USER bare@'127.0.0.1' IDENTIFIED BY 'p'; GRANT INSERT, EXECUTE ON shop.* TO bare@'127.0.0.1'"))
		p := lab.StartOn(t, db, lab.Set("connections.shop.upstream", testdb.URL(dialect, "bare", "p", db.Server.Addr, db.Name)),
			lab.Set("connections.shop.read_functions", []string{"with_tax", "with_tacks"}))

		assert.Contains(t, p.Fails(t, "check", "--config", p.ConfigFile), "1 check failed")
		mend(t, p, "can read no table")
		if dialect == classify.MySQL {
			mend(t, p, "lacks the role writegate_monitor")
		}
		assert.Nil(t, findingAbout(t, p, "the application's SQL"))
		db.Exec(t, lab.Pick(dialect, "GRANT pg_monitor TO bare", "GRANT PROCESS ON *.* TO bare@'127.0.0.1'"))
		mend(t, p, "the application's SQL")
		assert.NotNil(t, findingAbout(t, p, `"with_tacks"`))
		assert.Nil(t, findingAbout(t, p, `"with_tax"`))

		require.NoError(t, p.Configure(lab.Set("agents.coder.accounts.shop", map[string]string{"user": "absent", "password": "p"})))
		own := findingAbout(t, p, "agent coder")
		require.NotNil(t, own)
		assert.Equal(t, "failed", own.Result)

		if dialect == classify.MySQL {
			db.Exec(t, "SET GLOBAL read_only = 1")
			assert.NotNil(t, findingAbout(t, p, "replica"))
			return
		}
		db.Exec(t, `ALTER TABLE orders ENABLE ROW LEVEL SECURITY; ALTER TABLE customers ENABLE ROW LEVEL SECURITY;
			CREATE POLICY tenant ON customers USING (name = current_setting('app.tenant', true))`)
		mend(t, p, "no rows of public.orders")
		mend(t, p, "no rows of public.customers")
		db.Exec(t, `CREATE ROLE app; CREATE SCHEMA app AUTHORIZATION app; CREATE TABLE app.t (); ALTER TABLE app.t OWNER TO app; GRANT app TO bare`)
		mend(t, p, "the application could not read it")
	})
}
