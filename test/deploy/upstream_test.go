package deploy

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

func TestFailoverToAPromotedStandby(t *testing.T) {
	t.Parallel()
	primary := testdb.Private(t, classify.Postgres, testdb.Options{})
	standby := testdb.Standby(t, primary)
	both := fmt.Sprintf("postgres://%s:%s@%s,%s/shop?target_session_attrs=read-write", testdb.User, testdb.Password, standby.Server.Addr, primary.Server.Addr)
	p, replica := lab.StartOn(t, primary, lab.Set("connections.shop.upstream", both)), lab.StartOn(t, standby)
	p.Unlock(t)
	replica.Unlock(t)
	assert.Equal(t, "false", p.Connect(t).Value(t, "SELECT pg_is_in_recovery()"))
	early := replica.Connect(t)
	assert.Contains(t, early.Go(lab.InsertNote).Denied(t, engine.Locked), "standby")

	primary.Server.Stop()
	_, err := lab.TryConnect(t, p.URL(lab.Agent))
	lab.Denied(t, err, engine.UpstreamDown)
	assert.Zero(t, p.Metric(t, "writegate_upstream_up"))

	standby.Exec(t, "SELECT pg_promote()")
	p.ApproveCall(t, p.Connect(t).Go(lab.InsertNote))
	replica.ApproveCall(t, early.Go(lab.InsertNote))
	assert.Len(t, replica.Notes(t), 2)
	assert.EqualValues(t, 1, p.Metric(t, "writegate_upstream_up"))
}

func TestAReadOnlyMySQLMakesNoCard(t *testing.T) {
	t.Parallel()
	db := testdb.Private(t, classify.MySQL, testdb.Options{})
	both := fmt.Sprintf("mysql://%s:%s@%s,%s/shop?target_session_attrs=read-write", testdb.User, testdb.Password, testdb.FreeAddr(t), db.Server.Addr)
	p := lab.StartOn(t, db, lab.Set("connections.shop.upstream", both))
	p.Unlock(t)
	agent := p.Connect(t)
	agent.Exec(t, "SELECT count(*) FROM notes") // the catalog is read while the server still takes logins
	db.Exec(t, "SET GLOBAL read_only = 1")
	assert.Contains(t, agent.Go(lab.InsertNote).Denied(t, engine.Locked), "read_only")
	_, err := lab.TryConnect(t, p.URL(lab.Agent))
	require.Error(t, err)
	db.Exec(t, "SET GLOBAL read_only = 0")
	p.ApproveCall(t, agent.Go(lab.InsertNote))
}

func TestARotatedPasswordShowsAndIsPickedUp(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		db, file := testdb.New(t, dialect), filepath.Join(t.TempDir(), "password")
		user := db.Name + "_rotated"
		db.Exec(t, fmt.Sprintf(lab.Pick(dialect, "CREATE ROLE %[1]s LOGIN PASSWORD 'first'",
			"CREATE USER %[1]s@'127.0.0.1' IDENTIFIED BY 'first'; GRANT SELECT ON * TO %[1]s@'127.0.0.1'"), user))
		require.NoError(t, os.WriteFile(file, []byte("first\n"), 0o600))
		p := lab.StartOn(t, db, lab.Set("connections.shop.upstream", fmt.Sprintf("%s://%s@%s/%s", dialect, user, db.Server.Addr, db.Name)),
			lab.Pick(dialect, lab.Set("connections.shop.password_file", file), lab.Set("connections.shop.password_command", []string{"cat", file})))
		ready := func() bool {
			response, err := http.Get("http://" + p.MetricsAddr + "/readyz")
			require.NoError(t, err)
			defer response.Body.Close()
			return response.StatusCode == http.StatusOK
		}
		p.Connect(t).Exec(t, "SELECT 1")
		require.True(t, ready())

		db.Exec(t, fmt.Sprintf(lab.Pick(dialect, "ALTER ROLE %s PASSWORD 'second'", "ALTER USER %s@'127.0.0.1' IDENTIFIED BY 'second'"), user))
		lab.Until(t, "the refusal to show", func() bool { return !ready() })
		assert.Contains(t, p.Run(t, "status"), user)
		require.NoError(t, os.WriteFile(file, []byte("second"), 0o600))
		p.Connect(t).Exec(t, "SELECT 1")
		lab.Until(t, "readiness", ready)
	})
}

func TestAnIdleProxyKeepsNoSessionAndWakesWithAFreshCatalog(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.DB.SQL.SetMaxIdleConns(0)
		p.DB.Exec(t, "CREATE VIEW changing AS SELECT 1 AS n")
		agent := p.Connect(t)
		assert.Equal(t, "1", agent.Value(t, "SELECT n FROM changing"))
		agent.Close()
		lab.Until(t, "the proxy's sessions to close", func() bool {
			return p.DB.Value(t, lab.Pick(dialect,
				"SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'",
				"SELECT count(*) FROM information_schema.processlist WHERE db = DATABASE()")) == "1"
		})
		p.DB.Exec(t, "CREATE OR REPLACE VIEW changing AS SELECT add_note('x') AS n")
		p.Connect(t).Go("SELECT n FROM changing").Denied(t, engine.Locked)
	})
}
