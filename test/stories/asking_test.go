package stories

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/test/lab"
)

var withOtherAgent = lab.Set("agents.other", map[string]any{"password": lab.Password, "connections": []string{lab.Connection}})

// stateFiles gives all that the state directory holds.
func stateFiles(t *testing.T, p *lab.Proxy) string {
	var all strings.Builder
	require.NoError(t, filepath.WalkDir(p.StateDir, func(path string, file fs.DirEntry, err error) error {
		if err != nil || !file.Type().IsRegular() {
			return err
		}
		text, err := os.ReadFile(path)
		all.Write(text)
		return err
	}))
	return all.String()
}

func TestAskingInEveryForm(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, lab.Set("approvals.hold", "1s"), withOtherAgent)
		assert.Contains(t, p.Connect(t).Go(lab.InsertNote).Denied(t, engine.Locked), "SELECT writegate.request('why')")
		const why = `it's a \ and a 楓`
		first := p.Connect(t).Query(t, "SELECT writegate.request($1)", why)
		id := first[0][0]
		assert.Equal(t, why, p.Card(t).Purpose)
		modes := lab.Pick(dialect,
			[]string{"default_query_exec_mode=simple_protocol", "default_query_exec_mode=exec", "default_query_exec_mode=describe_exec", "default_query_exec_mode=cache_statement"},
			[]string{"interpolateParams=true", "interpolateParams=false"})
		for _, mode := range modes {
			agent := lab.Connect(t, lab.WithQuery(p.URL(lab.Agent), mode))
			agent.Exec(t, "BEGIN")
			for _, sql := range []string{"SELECT writegate.request($1)", "SELECT writegate.request($1)", "/* c */ select WriteGate.Request($1, NULL);"} {
				assert.Equal(t, first, agent.Query(t, sql, why), "%s: %s", mode, sql)
			}
			assert.Equal(t, first, agent.Query(t, "SELECT writegate.request("+lab.Pick(dialect, `E'it\'s a \\ and a 楓'`, `"it's a \\ and a 楓"`)+")"))
			agent.Exec(t, "COMMIT")
		}
		assert.Equal(t, []string{id, "pending"}, first[0])

		p.Kill()
		require.NoError(t, p.Launch())
		agent := p.Connect(t)
		assert.Equal(t, "pending", agent.Query(t, "SELECT writegate.wait($1)", id)[0][0])
		lab.Connect(t, p.URL("other")).Go("SELECT writegate.wait($1)", id).Denied(t, engine.Rejected)
		p.Reject(t, id, "--reason", "it's late")
		assert.Equal(t, [][]string{{"rejected", "it's late"}}, agent.Query(t, "SELECT writegate.wait($1)", id))

		id = agent.Query(t, "SELECT writegate.request('again')")[0][0]
		p.Approve(t, id, "--for", "5m", "--reason", "go on")
		assert.Equal(t, [][]string{{"approved", "go on"}}, agent.Query(t, "SELECT writegate.wait($1)", id))
		assert.Equal(t, []string{"lifted", "supervised"}, agent.Query(t, "SHOW writegate.status")[0][2:4])
		p.ApproveCall(t, agent.Go(lab.InsertNote))
		lab.Connect(t, p.URL("other")).Go(lab.InsertNote).Denied(t, engine.Locked)
	})
}

func TestAskingBadlySaysWhy(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, lab.Set("approvals.max_pending_per_agent", 1))
		agent := batching(t, p, dialect)
		for sql, want := range map[string]string{
			"SELECT writegate.request('')": "say why", "SELECT writegate.request()": "by itself", "SELECT writegate.wait('a', 'b')": "by itself",
			"SELECT writegate.request('a'); DELETE FROM notes": "by itself", "SELECT writegate.request(add_note('x'))": "by itself",
			"SELECT writegate.request('" + strings.Repeat("a", 2001) + "')":                                      "2000 bytes",
			"SELECT writegate.request('a', 'DELETE FROM notes WHERE body = ''a')":                                "the plan cannot run",
			"SELECT writegate.request('a', '" + lab.Pick(dialect, "SET search_path = a", "USE a") + "')":         "statement 1",
			"SELECT writegate.request('a', 'DELETE FROM notes WHERE id = " + lab.Pick(dialect, "$1", "?") + "')": "placeholders",
			"SELECT writegate.wait('nothing')":                                                                   "no request",
		} {
			_, err := agent.Go(sql).Wait(t)
			assert.ErrorContains(t, err, want, sql)
		}
		assert.Empty(t, p.Pending(t))
		id := agent.Query(t, "SELECT writegate.request('one')")[0][0]
		assert.Contains(t, agent.Go("SELECT writegate.request('two')").Denied(t, engine.Rejected), "limit of 1")
		assert.Contains(t, p.Fails(t, "approve", id, "--session"), "request for access")

		waiting := agent.Go("SELECT writegate.wait('" + id + "')")
		p.Lock(t)
		waiting.Succeeds(t)
		assert.Contains(t, p.Fails(t, "approve", id), "withdrawn")
	})
}

func TestLiftingForOneAgentEndsForThatAgentAlone(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, withOtherAgent)
		assert.Contains(t, p.Fails(t, "unlock", lab.Connection, "--yes", "--agent", "nobody"), "no agent")
		assert.Contains(t, p.Fails(t, "unlock", lab.Connection, "--yes", "--agent", lab.ReadOnlyAgent), "read_only")
		p.Unlock(t, "--agent", "other", "--mode", "full-access", "--reason", "the backfill")
		assert.Contains(t, p.Run(t, "activity"), "for other alone: the backfill")
		other, agent := lab.Connect(t, p.URL("other")), p.Connect(t)
		other.Exec(t, "BEGIN")
		other.Exec(t, lab.InsertBoundNote, "other's")

		for _, end := range []func(){
			func() { p.Run(t, "lock", lab.Connection, "--agent", lab.Agent) },
			func() { p.Unlock(t, "--agent", lab.Agent, "--for", "1ms") },
		} {
			p.Unlock(t, "--agent", lab.Agent, "--mode", "full-access")
			assert.Contains(t, p.Run(t, "status"), "locked, except for coder, other")
			agent.Exec(t, "BEGIN")
			agent.Exec(t, lab.InsertNote)
			end()
			p.AwaitOutcome(t, lab.InsertNote, activity.RolledBack)
			agent.Go("COMMIT").Denied(t, engine.Locked)
			agent.Go(lab.InsertNote).Denied(t, engine.Locked)
		}
		other.Exec(t, "COMMIT")
		assert.Equal(t, []string{"other's"}, p.Notes(t))

		p.Run(t, "mode", lab.Connection, "supervised")
		boundAsks(t, p, other.Go(lab.InsertNote))
		p.Lock(t)
		other.Go(lab.InsertNote).Denied(t, engine.Locked)

		p.Unlock(t, "--mode", "full-access")
		p.Unlock(t, "--agent", lab.Agent)
		assert.Contains(t, p.Fails(t, "revoke", "agent:"+lab.Agent), "lock the connection instead")
		boundAsks(t, p, agent.Go(lab.InsertNote))
	})
}

func TestApprovalForASessionEnds(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		agent := p.Connect(t)
		for _, end := range []func(id string){func(id string) { p.Run(t, "revoke", id) }, func(string) { p.Lock(t) }} {
			p.Unlock(t)
			call := agent.Go(lab.InsertNote + " /*purpose='say%20hello'*/")
			card := p.Card(t)
			assert.Equal(t, "say hello", card.Purpose)
			assert.Contains(t, p.Fails(t, "approve", card.ID, "--for", "1h"), "request for access")
			p.ApproveCall(t, call, "--session")
			agent.Exec(t, "DELETE FROM notes")
			assert.Equal(t, "session:"+card.ID, p.Entry(t, "DELETE FROM notes").DecidedBy)

			var status []struct{ Grants []struct{ ID, Kind string } }
			require.NoError(t, json.Unmarshal([]byte(p.Run(t, "status", "--json")), &status))
			assert.Equal(t, []struct{ ID, Kind string }{{card.ID, "session"}}, status[0].Grants)
			end(card.ID)
			p.Unlock(t)
			boundAsks(t, p, agent.Go("DELETE FROM orders"))
		}
	})
}
