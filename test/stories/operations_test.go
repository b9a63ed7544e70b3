package stories

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/operator/control"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

func TestReloadChangesAgentsWithoutDisturbingTheRest(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		staying, leaving := p.Connect(t), lab.Connect(t, p.URL(lab.ReadOnlyAgent))
		write := staying.Go(lab.InsertNote)
		p.Card(t)

		p.Reload(t, lab.Set("agents."+lab.ReadOnlyAgent, nil),
			lab.Set("agents.newcomer", map[string]any{"password": lab.Password, "connections": []string{lab.Connection}}))
		_, err := leaving.Go("SELECT 1").Wait(t)
		assert.Error(t, err, "a removed agent's session ends")
		_, err = lab.TryConnect(t, p.URL(lab.ReadOnlyAgent))
		lab.Denied(t, err, engine.BadLogin)
		assert.Equal(t, "1", lab.Connect(t, p.URL("newcomer")).Value(t, "SELECT 1"))
		p.ApproveCall(t, write)

		p.Reload(t, lab.Set("agents."+lab.Agent+".read_only", true))
		_, err = staying.Go(lab.InsertNote).Wait(t)
		assert.Error(t, err)
		p.Connect(t).Go(lab.InsertNote).Denied(t, engine.Locked)
		assert.Equal(t, []string{"x"}, p.Notes(t))
	})
}

func TestReloadTakesBackAVouchAndAToken(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		assert.NotContains(t, p.Connect(t).Go(lab.DisguisedWrite).Fails(t).Error(), "read_functions")
		p.Reload(t, lab.Set("connections.shop.read_functions", nil), lab.Set("operators.ops.token_sha256", strings.Repeat("ab", 32)))
		assert.Contains(t, p.Connect(t).Go(lab.DisguisedWrite).Denied(t, engine.Locked), "read_functions")
		assert.Contains(t, p.Fails(t, "unlock", lab.Connection, "--yes"), "token")
	})
}

func TestBadConfigLeavesTheOldOneRunning(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		agent := p.Connect(t)
		require.NoError(t, os.WriteFile(p.ConfigFile, []byte("conections: {}\n"), 0o600))
		p.Hangup(t)
		assert.Contains(t, p.Process.Log(), "conections")
		assert.Equal(t, "1", agent.Value(t, "SELECT 1"))
		assert.Equal(t, "1", p.Connect(t).Value(t, "SELECT 1"))
	})
}

func TestEachConnectionHasItsOwnLock(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		other, addr := testdb.New(t, lab.Pick(dialect, classify.MySQL, classify.Postgres)), testdb.FreeAddr(t)
		p := lab.Start(t, dialect)
		p.Reload(t, lab.Set("connections.other", map[string]any{"listen": addr, "upstream": other.URL}),
			lab.Set("agents.coder.connections", []string{lab.Connection, "other"}))
		here, there := p.Connect(t), lab.Connect(t, testdb.URL(other.Dialect, lab.Agent, lab.Password, addr, other.Name))

		p.Unlock(t, "--mode", "full-access")
		here.Exec(t, lab.InsertNote)
		there.Go(lab.InsertNote).Denied(t, engine.Locked)
		p.Run(t, "unlock", "other", "--yes", "--mode", "full-access")
		there.Exec(t, lab.InsertNote)

		p.Run(t, "lock", "--all")
		here.Go(lab.InsertNote).Denied(t, engine.Locked)
		there.Go(lab.InsertNote).Denied(t, engine.Locked)
	})
}

func TestOperatorEndsASession(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t, "--mode", "full-access")
		agent := p.Connect(t)
		agent.Exec(t, "BEGIN")
		agent.Exec(t, lab.InsertNote)
		var sessions []control.Session
		lab.Until(t, "the session to go idle", func() bool {
			require.NoError(t, json.Unmarshal([]byte(p.Run(t, "sessions", "--json")), &sessions))
			require.Len(t, sessions, 1)
			return sessions[0].State == "idle in transaction"
		})
		assert.Equal(t, []any{lab.Agent, 1}, []any{sessions[0].Agent, sessions[0].Uncommitted})

		p.Run(t, "sessions", "end", fmt.Sprint(sessions[0].ID))
		_, err := agent.Go("COMMIT").Wait(t)
		assert.Error(t, err)
		assert.Empty(t, p.Notes(t))
	})
}

func TestQueryIsCancelledWhenItsClientLeaves(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		running := func() string {
			return p.DB.Value(t, lab.Pick(dialect,
				"SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'",
				"SELECT count(*) FROM information_schema.processlist WHERE db = database() AND state = 'User sleep'"))
		}
		shell := lab.Spawn(t, p.Shell(t, p.URL(lab.Agent), lab.Pick(dialect, "SELECT pg_sleep(600);", "SELECT sleep(600);")))
		lab.Until(t, "the query to start", func() bool { return running() == "1" })
		require.NoError(t, shell.Cmd.Process.Kill())
		lab.Until(t, "the query to stop", func() bool { return running() == "0" })
	})
}

func TestMetricsFollowAWriteThroughItsLife(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		reaches := func(want float64, name string, labels ...string) {
			t.Helper()
			lab.Until(t, fmt.Sprint(name, labels, " to be ", want), func() bool {
				return p.Metric(t, "writegate_"+name, append(labels, `connection="shop"`)...) == want
			})
		}
		reaches(1, "locked")
		agent := p.Connect(t)
		agent.Query(t, "SELECT repeat('x', 100000)")
		reaches(1, "sessions", `agent="coder"`)
		agent.Go(lab.InsertNote).Denied(t, engine.Locked)
		reaches(1, "requests_total", `agent="coder"`, `kind="edit"`, `status="refused"`)
		assert.Positive(t, p.Metric(t, "writegate_requests_total", `kind="read"`, `status="succeeded"`))
		assert.Positive(t, p.Metric(t, "writegate_request_duration_seconds_count", `kind="read"`))
		assert.Greater(t, p.Metric(t, "writegate_bytes_total"), 100000.0)

		p.Unlock(t)
		reaches(0, "locked")
		write := agent.Go(lab.InsertNote)
		reaches(1, "approvals_pending")
		p.ApproveCall(t, write)
		reaches(0, "approvals_pending")
		reaches(1, "approval_wait_seconds_count")
		reaches(1, "requests_total", `kind="edit"`, `status="succeeded"`)

		agent.Close()
		reaches(0, "sessions")
	})
}
