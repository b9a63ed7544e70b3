package stories

import (
	"encoding/json"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

const upstreamKey = "connections." + lab.Connection + ".upstream"

func TestEachSessionIsJudgedByItsOwnServer(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		before, after := testdb.Private(t, dialect, testdb.Options{}), testdb.Private(t, dialect, testdb.Options{})
		for db, views := range map[*testdb.DB][2]string{before: {"early", "late"}, after: {"late", "early"}} {
			db.Exec(t, "CREATE VIEW "+views[0]+" AS SELECT 1 AS n")
			db.Exec(t, "CREATE VIEW "+views[1]+" AS SELECT add_note('x') AS n")
		}
		var target atomic.Pointer[testdb.DB]
		target.Store(before)
		url := lab.Relay(t, before, func(proxy, unused net.Conn) {
			unused.Close()
			server, err := net.Dial("tcp", target.Load().Server.Addr)
			if err != nil {
				return
			}
			defer server.Close()
			go func() {
				_, _ = io.Copy(server, proxy)
				server.Close()
			}()
			_, _ = io.Copy(proxy, server)
		})
		p := lab.StartOn(t, before, lab.Set(upstreamKey, url))
		judgedAs := func(agent *lab.Session, harmless, writing string) {
			t.Helper()
			// The proxy's own denial shows that the second guard was not needed.
			assert.Contains(t, agent.Go("SELECT n FROM "+writing).Denied(t, engine.Locked), "add_note")
			assert.Equal(t, "1", agent.Value(t, "SELECT n FROM "+harmless))
		}
		stayed := p.Connect(t)
		judgedAs(stayed, "early", "late")

		target.Store(after)
		judgedAs(p.Connect(t), "late", "early")
		judgedAs(stayed, "early", "late")

		target.Store(before)
		assert.NotContains(t, p.Run(t, "classify", "--connection", lab.Connection, "SELECT n FROM early"), "add_note")
	})
}

func TestAnotherUpstreamUserLocks(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	other := p.DB.Name + "_other"
	p.DB.Exec(t, "CREATE ROLE "+other+" LOGIN PASSWORD '"+testdb.Password+"'")
	asOther := lab.Set(upstreamKey, testdb.URL(classify.Postgres, other, testdb.Password, p.DB.Server.Addr, p.DB.Name))
	lock := func() string { return p.Connect(t).Query(t, "SHOW writegate.status")[0][2] }

	p.Unlock(t)
	p.Reload(t, asOther)
	assert.Equal(t, "locked", lock(), "after a reload")

	p.Unlock(t)
	p.Stop(t)
	require.NoError(t, p.Configure(lab.Set(upstreamKey, p.DB.URL)))
	require.NoError(t, p.Launch())
	assert.Equal(t, "locked", lock(), "after a restart")

	// The first release wrote no user.
	p.Unlock(t)
	p.Stop(t)
	released, err := json.Marshal(map[string]string{lab.Connection: strings.Join([]string{"postgres:/", p.DB.Server.Addr, p.DB.Name}, "/")})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(p.StateDir, "databases.json"), released, 0o600))
	require.NoError(t, p.Launch())
	assert.Equal(t, "lifted", lock(), "after an upgrade")
}
