package test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/test/lab"
	"writegate/wire"
)

// These are ways in which a request could do more than its card shows, or outlast a lock.

func TestSavepointCannotTakeTheGuardsName(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		agent := p.Connect(t)
		for _, sql := range []string{"SAVEPOINT writegate_fence", "SAVEPOINT WRITEGATE_bound", "ROLLBACK TO SAVEPOINT writegate_bound"} {
			agent.Exec(t, "BEGIN")
			assert.Contains(t, agent.Go(sql).Denied(t, wire.Locked), "the proxy's own")
			agent.Exec(t, "ROLLBACK")
		}
	})
}

func TestLockUndoesAWriteBehindASavepointThatCodeMoved(t *testing.T) {
	p := lab.Start(t, classify.MySQL)
	p.DB.Exec(t, "CREATE PROCEDURE move_savepoint() SAVEPOINT attempt")
	p.Unlock(t, "--mode", "full-access")
	agent := p.Connect(t)
	for _, sql := range []string{"BEGIN", "SAVEPOINT attempt", insertNote, "CALL move_savepoint()", "ROLLBACK TO attempt"} {
		agent.Exec(t, sql)
	}
	require.Equal(t, "1", agent.Value(t, countNotes))
	p.Lock(t)
	agent.Go("COMMIT").Denied(t, wire.Locked)
	assert.Empty(t, p.Notes(t))
}

func TestLockUndoesAWriteThatSwallowsItsKill(t *testing.T) {
	p := lab.Start(t, classify.MySQL)
	holder := lab.Connect(t, p.DB.URL)
	holder.Exec(t, "DO GET_LOCK(DATABASE(), 0)")
	for _, wait := range []string{"SLEEP(600)", "GET_LOCK(DATABASE(), 600)"} {
		p.Unlock(t, "--mode", "full-access")
		sql := "INSERT INTO notes (body) VALUES (" + wait + ")"
		write := p.Connect(t).Go(sql)
		lab.Until(t, "the write to run", func() bool {
			return p.DB.Value(t, "SELECT count(*) FROM information_schema.processlist WHERE db = DATABASE() AND info = ?", sql) == "1"
		})
		p.Lock(t)
		write.Denied(t, wire.Locked)
		assert.Empty(t, p.Notes(t), wait)
	}
}

func TestRuleStopsAtACursorThatMovesTheSearchPath(t *testing.T) {
	p := lab.Start(t, classify.Postgres)
	p.DB.Exec(t, "CREATE SCHEMA other; CREATE TABLE other.notes (body text)")
	p.Unlock(t)
	agent := p.Connect(t)
	first := agent.Go(insertNote)
	p.Approve(t, p.Card(t).ID, "--always")
	first.Succeeds(t)

	agent.Exec(t, "BEGIN")
	agent.Exec(t, "DECLARE c CURSOR FOR SELECT set_config('search_path', 'other', false)")
	moved := agent.Go("MOVE c; " + insertNote)
	p.Reject(t, p.Card(t).ID)
	moved.Denied(t, wire.Rejected)
}

func TestUncommittedCodeAsksEachTimeItMayRun(t *testing.T) {
	for defines, runs := range map[string]string{
		"CREATE VIEW quiet AS SELECT pg_try_advisory_lock(1)": "SELECT * FROM quiet",
		"ALTER VIEW noting_view RENAME TO quiet":              "SELECT * FROM quiet",
		"DECLARE c CURSOR FOR SELECT pg_try_advisory_lock(1)": "FETCH c",
	} {
		t.Run(defines, func(t *testing.T) {
			t.Parallel()
			p := lab.Start(t, classify.Postgres)
			p.Unlock(t)
			agent := p.Connect(t)
			agent.Exec(t, "BEGIN")
			require.Equal(t, "0", agent.Value(t, countNotes+" WHERE id > $1", 0))
			approveCall(t, p, agent.Go(defines))
			for range 2 {
				read := agent.Go(runs)
				assert.Equal(t, classify.Unknown, p.Card(t).Kind)
				approveCall(t, p, read)
			}
			agent.Exec(t, "ROLLBACK")
			assert.Equal(t, "0", agent.Value(t, countNotes+" WHERE id > $1", 0))
		})
	}
}

func TestMigrationReadsItsOwnHarmlessViewWithNoCard(t *testing.T) {
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t)
	agent := p.Connect(t)
	agent.Exec(t, "BEGIN")
	approveCall(t, p, agent.Go("CREATE VIEW names AS SELECT name FROM customers"))
	assert.Equal(t, "5", agent.Value(t, "SELECT count(*) FROM names"))
}

func TestCardShowsTheUserVariablesOfAWrite(t *testing.T) {
	p := lab.Start(t, classify.MySQL)
	p.Unlock(t)
	agent := p.Connect(t)
	agent.Exec(t, "SET @body = 'it''s', @long = REPEAT('x', 5000)")
	agent.Exec(t, "PREPARE s FROM 'INSERT INTO notes (body) VALUES (?), (@unset), (LEFT(@long, 1))'")
	write := agent.Go("EXECUTE s USING @body")
	warnings := p.Card(t).Warnings
	require.Len(t, warnings, 3)
	assert.Equal(t, []string{`Before the request runs, @body is 'it\'s'.`, "Before the request runs, @unset is NULL."}, warnings[:2])
	assert.Contains(t, warnings[2], "@long starts with 'xxx")
	approveCall(t, p, write)
	assert.Equal(t, activity.Succeeded, p.Entry(t, "EXECUTE s").Status)
}
