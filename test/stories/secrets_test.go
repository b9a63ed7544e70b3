package stories

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

// stateText stops the proxy and gives all the files of its state directory.
func stateText(t *testing.T, p *lab.Proxy) (text string) {
	t.Helper()
	p.Stop(t)
	files, err := filepath.Glob(filepath.Join(p.StateDir, "*"))
	require.NoError(t, err)
	for _, file := range files {
		if content, err := os.ReadFile(file); err == nil {
			text += string(content)
		}
	}
	return text
}

func TestSecretsReachTheCardAndNoFile(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		db := testdb.New(t, dialect)
		db.Exec(t, "CREATE TABLE people (id int PRIMARY KEY, name text, password text, pin int)")
		db.Exec(t, "INSERT INTO people VALUES (1, 'hush-row', 'hush-old', 1)")
		p := lab.StartOn(t, db)
		agent := p.Connect(t)

		agent.Go("UPDATE people SET password = 'hush-refused', name = 'kept-refused' WHERE id = 1").Denied(t, engine.Locked)
		for _, n := range []string{"1", "2"} { // the second has the first one's verdict
			agent.Query(t, "SELECT id FROM people WHERE password = 'hush-read"+n+"' AND name = 'kept-read"+n+"'")
		}
		agent.Query(t, "SELECT id FROM people WHERE name = $1 AND password = $2", "kept-bound-read", "hush-bound-read")
		agent.Exec(t, lab.Pick(dialect,
			"PREPARE login AS SELECT id FROM people WHERE password = $1", "PREPARE login FROM 'SELECT id FROM people WHERE password = ''hush-body'''"))
		agent.Query(t, lab.Pick(dialect, "EXECUTE login('hush-argument')", "EXECUTE login"))

		p.Unlock(t)
		write := agent.Go("UPDATE people SET password = 'hush-new' WHERE id = 1")
		lab.Until(t, "the sample", func() bool { found := p.Card(t).Statements[0].Impact; return found != nil && found.Sample != nil })
		assert.Contains(t, p.Card(t).Statements[0].SQL, "hush-new")
		p.ApproveCall(t, write)
		assert.Equal(t, "hush-new", db.Value(t, "SELECT password FROM people"))
		p.AwaitOutcome(t, "SET password = '***' WHERE id = 1", activity.Committed)
		p.ApproveCall(t, agent.Go("INSERT INTO people (id, name, password) VALUES (2, $1, $2)", "kept-bound", "hush-bound"))

		failing := agent.Go("UPDATE people SET pin = 'hush-mistyped' WHERE id = 1")
		lab.Until(t, "the impact", func() bool { return p.Card(t).Statements[0].Impact != nil })
		p.Approve(t, p.Card(t).ID)
		require.ErrorContains(t, failing.Fails(t), "hush-mistyped")

		if dialect == classify.MySQL {
			agent.Exec(t, "SELECT name INTO @copied FROM people WHERE id = 1")
			write = agent.Go("UPDATE people SET name = @copied WHERE id = 2")
			assert.Contains(t, p.Card(t).Warnings, "Before the request runs, @copied is 'hush-row'.")
			p.ApproveCall(t, write)
		}

		state := stateText(t, p)
		assert.NotRegexp(t, "hush-", state)
		for _, kept := range []string{"kept-refused", "kept-read1", "kept-read2", "kept-bound-read", `"kept-bound"`} {
			assert.Contains(t, state, kept)
		}
	})
}

func TestOtherAgentsCannotReadAnApprovedPassword(t *testing.T) {
	db := testdb.Private(t, classify.Postgres, testdb.Options{})
	db.Exec(t, "CREATE ROLE rotated")
	p := lab.StartOn(t, db)
	agent, other := p.Connect(t), p.Connect(t)
	p.Unlock(t)
	for _, around := range [][2]string{{"SELECT 1", "SELECT 1"}, {"BEGIN", "COMMIT"}} {
		agent.Exec(t, around[0])
		p.ApproveCall(t, agent.Go("ALTER ROLE rotated PASSWORD 'hush'"))
		assert.NotContains(t, other.Value(t, "SELECT string_agg(query, ' ') FROM pg_stat_activity"), "hush", around[0])
		agent.Exec(t, around[1])
	}

	// An open transaction that has changed the role keeps a second change running.
	const watch = "SELECT count(*) FROM pg_stat_activity WHERE pid > $1"
	other.Query(t, watch, 0)
	holder := lab.Connect(t, db.URL)
	holder.Exec(t, "BEGIN")
	holder.Exec(t, "ALTER ROLE rotated CONNECTION LIMIT 1")
	waiting := agent.Go("ALTER ROLE rotated PASSWORD 'hush'")
	p.Approve(t, p.Card(t).ID)
	lab.Until(t, "the wait", func() bool { return db.Value(t, "SELECT count(*) FROM pg_locks WHERE NOT granted") == "1" })
	assert.ErrorContains(t, other.Go(watch, 0).Fails(t), "holds a password")
	holder.Exec(t, "ROLLBACK")
	waiting.Succeeds(t)
	other.Query(t, watch, 0)
}
