package deploy

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

// startWithManualAccount makes the account that docs/running.md describes, with the changes given as
// pairs of old and new text, and starts a proxy that logs in with it.
func startWithManualAccount(t *testing.T, db *testdb.DB, account string, changes ...string) *lab.Proxy {
	t.Helper()
	grants := codeBlocks(t, "docs/running.md", "sql")[lab.Pick(db.Dialect, 0, 1)]
	otherFlavour := map[bool]string{true: "MySQL", false: "MariaDB"}[db.MariaDB]
	grants = regexp.MustCompile(`.*-- `+otherFlavour+` only\n|--.*`).ReplaceAllString(grants, "")
	db.Exec(t, strings.NewReplacer(append(changes, "writegate_monitor", "writegate_monitor", "writegate", account, "shop_owner", testdb.User, "10.0.0.5", "127.0.0.1")...).Replace(grants))
	p := lab.StartOn(t, db, lab.Set("connections.shop.upstream", testdb.URL(db.Dialect, account, "PASSWORD", db.Server.Addr, db.Name)))
	assert.NotContains(t, p.Run(t, "check", "--config", p.ConfigFile), "warning")

	agent := p.Connect(t)
	assert.Equal(t, "4", agent.Value(t, "SELECT count(*) FROM paid_orders"))
	assert.Equal(t, "12.00", agent.Value(t, "SELECT with_tax(10)"))
	agent.Go("DELETE FROM orders").Denied(t, engine.Locked)
	agent.Go("SELECT * FROM noting_view").Denied(t, engine.Locked)
	p.Unlock(t)
	return p
}

func TestDeployLeastPrivilegeAccountsDoTheirJobs(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		db := testdb.Private(t, dialect, testdb.Options{})
		db.Exec(t, "CREATE TABLE items (order_id int, FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE)")
		db.Exec(t, lab.Pick(dialect,
			`CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
			 CREATE TRIGGER watcher AFTER DELETE ON orders FOR EACH ROW EXECUTE FUNCTION nothing()`,
			"CREATE TRIGGER watcher AFTER DELETE ON orders FOR EACH ROW SET @seen = 1"))
		const drop = "DROP TABLE items"

		t.Run("rows", func(t *testing.T) {
			p := startWithManualAccount(t, db, "changer")
			agent := p.Connect(t)
			var impact *activity.Impact
			for _, sql := range []string{lab.InsertNote, "UPDATE orders SET status = 'void' WHERE id = 3", "DELETE FROM orders WHERE id = 3"} {
				write := agent.Go(sql)
				lab.Until(t, "the impact", func() bool {
					impact = p.Card(t).Statements[0].Impact
					return impact != nil
				})
				assert.True(t, impact.Exact, sql)
				require.NotNil(t, impact.Sample, sql)
				assert.EqualValues(t, 1, p.ApproveCall(t, write))
			}
			assert.Contains(t, fmt.Sprint(impact.Triggers), "watcher")
			assert.Contains(t, fmt.Sprint(impact.Cascades), "items")

			write := agent.Go(drop)
			p.Approve(t, p.Card(t).ID)
			assert.ErrorContains(t, write.Fails(t), lab.Pick(dialect, "must be owner", "command denied"))
		})
		t.Run("reads alone", func(t *testing.T) {
			p := startWithManualAccount(t, db, "looker", ", INSERT, UPDATE, DELETE", "", ", USAGE", "", ", TRIGGER", "")
			write := p.Connect(t).Go(lab.InsertNote)
			p.Approve(t, p.Card(t).ID)
			assert.ErrorContains(t, write.Fails(t), "denied")
		})
		t.Run("migrations", func(t *testing.T) {
			recipe := regexp.MustCompile("Approved migrations \\| Add `(.*?)`.*Add `(.*?)`").FindStringSubmatch(deployText(t, "docs/running.md"))
			p := startWithManualAccount(t, db, "migrator", "TRIGGER", "TRIGGER, "+recipe[2])
			if dialect == classify.Postgres {
				db.Exec(t, `CREATE ROLE shop_owner LOGIN PASSWORD 'PASSWORD'; GRANT CREATE ON SCHEMA public TO shop_owner;
					ALTER TABLE items OWNER TO shop_owner;`+strings.ReplaceAll(recipe[1], "writegate", "migrator"))
				assert.NotContains(t, p.Run(t, "check", "--config", p.ConfigFile), "warning")
			}
			p.ApproveCall(t, p.Connect(t).Go("CREATE TABLE added (id int)"))
			if dialect == classify.Postgres {
				application := lab.Connect(t, testdb.URL(dialect, "shop_owner", "PASSWORD", db.Server.Addr, db.Name))
				application.Exec(t, "INSERT INTO added VALUES (1); ALTER TABLE added ADD note text")
			}
			p.ApproveCall(t, p.Connect(t).Go(drop))
		})
		assert.Equal(t, []string{"x"}, db.Column(t, "SELECT body FROM notes"))
	})
}
