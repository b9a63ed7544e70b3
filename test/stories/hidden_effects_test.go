package stories

import (
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/test/lab"
)

// These are ways in which a request could do more than its card shows, or outlast a lock.

func TestSavepointCannotTakeTheGuardsName(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		agent := p.Connect(t)
		for _, sql := range []string{"SAVEPOINT writegate_fence", "SAVEPOINT WRITEGATE_bound", "ROLLBACK TO SAVEPOINT writegate_bound"} {
			agent.Exec(t, "BEGIN")
			assert.Contains(t, agent.Go(sql).Denied(t, engine.Locked), "the proxy's own")
			agent.Exec(t, "ROLLBACK")
		}
	})
}

func TestLockUndoesAWriteBehindASavepointThatCodeMoved(t *testing.T) {
	p := lab.Start(t, classify.MySQL)
	p.DB.Exec(t, "CREATE PROCEDURE move_savepoint() SAVEPOINT attempt")
	p.Unlock(t, "--mode", "full-access")
	agent := p.Connect(t)
	for _, sql := range []string{"BEGIN", "SAVEPOINT attempt", lab.InsertNote, "CALL move_savepoint()", "ROLLBACK TO attempt"} {
		agent.Exec(t, sql)
	}
	require.Equal(t, "1", agent.Value(t, lab.CountNotes))
	p.Lock(t)
	require.Error(t, agent.Go("COMMIT").Fails(t), "the lock ends a session that ran unknown code")
	assert.Empty(t, p.Notes(t))
}

func TestLockUndoesAWriteThatSwallowsItsKill(t *testing.T) {
	p := lab.Start(t, classify.MySQL)
	holder := lab.Connect(t, p.DB.URL)
	holder.Exec(t, "DO GET_LOCK(DATABASE(), 0)")
	for _, sql := range []string{
		"INSERT INTO notes (body) VALUES (SLEEP(600))", "INSERT INTO notes (body) VALUES (GET_LOCK(DATABASE(), 600))",
		"SELECT add_note('x'), SLEEP(600)", "DO add_note('x'), SLEEP(600)",
	} {
		p.Unlock(t, "--mode", "full-access")
		write := p.Connect(t).Go(sql)
		lab.Until(t, "the write to run", func() bool {
			return p.DB.Value(t, "SELECT count(*) FROM information_schema.processlist WHERE db = DATABASE() AND info = ?", sql) == "1"
		})
		p.Lock(t)
		write.Denied(t, engine.Locked)
		assert.Empty(t, p.Notes(t), sql)
	}
}

func TestRuleStopsAtACursorThatMovesTheSearchPath(t *testing.T) {
	p := lab.Start(t, classify.Postgres)
	p.DB.Exec(t, "CREATE SCHEMA other; CREATE TABLE other.notes (body text)")
	p.Unlock(t)
	agent := p.Connect(t)
	first := agent.Go(lab.InsertNote)
	p.Approve(t, p.Card(t).ID, "--always")
	first.Succeeds(t)

	agent.Exec(t, "BEGIN")
	agent.Exec(t, "DECLARE c CURSOR FOR SELECT set_config('search_path', 'other', false)")
	moved := agent.Go("MOVE c; " + lab.InsertNote)
	p.Reject(t, p.Card(t).ID)
	moved.Denied(t, engine.Rejected)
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
			require.Equal(t, "0", agent.Value(t, lab.CountNotes+" WHERE id > $1", 0))
			p.ApproveCall(t, agent.Go(defines))
			for range 2 {
				read := agent.Go(runs)
				assert.Equal(t, classify.Unknown, p.Card(t).Kind)
				p.ApproveCall(t, read)
			}
			agent.Exec(t, "ROLLBACK")
			assert.Equal(t, "0", agent.Value(t, lab.CountNotes+" WHERE id > $1", 0))
		})
	}
}

func TestMigrationReadsItsOwnHarmlessViewWithNoCard(t *testing.T) {
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t)
	agent := p.Connect(t)
	agent.Exec(t, "BEGIN")
	p.ApproveCall(t, agent.Go("CREATE VIEW names AS SELECT name FROM customers"))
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
	p.ApproveCall(t, write)
	assert.Equal(t, activity.Succeeded, p.Entry(t, "EXECUTE s").Status)
}

func TestWriteOfAMisjudgedReadNeverCommits(t *testing.T) {
	for _, end := range []string{"COMMIT", "COMMIT AND CHAIN", "BEGIN", "SET autocommit = 1"} {
		t.Run(end, func(t *testing.T) {
			t.Parallel()
			p := lab.Start(t, classify.MySQL)
			p.Unlock(t, "--mode", "full-access")
			agent := p.Connect(t)
			agent.Exec(t, "SET autocommit = 0")
			// A view that a procedure has just made is in no catalog yet.
			p.DB.Exec(t, "CREATE PROCEDURE make_view() CREATE VIEW quiet AS SELECT add_note('unseen') AS n")
			agent.Exec(t, "CALL make_view(); COMMIT; SELECT * FROM quiet")
			require.Equal(t, "1", agent.Value(t, lab.CountNotes))
			agent.Exec(t, end)
			agent.Exec(t, "COMMIT")
			assert.Empty(t, p.Notes(t))
		})
	}
}

func TestLockUndoesAReadOfAViewThatItsRequestMade(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		agent := p.Connect(t)
		agent.Exec(t, lab.Pick(dialect, "BEGIN", "SET autocommit = 0"))
		p.ApproveCall(t, agent.Go("CREATE VIEW quiet AS SELECT add_note('unseen') AS n; SELECT * FROM quiet"))
		p.Lock(t)
		require.Error(t, agent.Go("COMMIT").Fails(t), "the lock ends a session that ran unknown code")
		assert.Empty(t, p.Notes(t))
	})
}

func TestLogDoesNotCallUndoneWhatAProcedureMayHaveCommitted(t *testing.T) {
	p := lab.Start(t, classify.MySQL)
	p.DB.Exec(t, "CREATE PROCEDURE commits() BEGIN COMMIT; SELECT count(*) INTO @n FROM notes; END")
	p.Unlock(t, "--mode", "full-access")
	agent := p.Connect(t)
	for _, sql := range []string{"SET autocommit = 0", lab.InsertNote, "CALL commits()", "ROLLBACK"} {
		agent.Exec(t, sql)
	}
	assert.Len(t, p.Notes(t), 1)
	assert.Nil(t, p.Entry(t, lab.InsertNote).Committed)
}

func TestCountBoundsAWriteThatAlsoWritesThroughAFunction(t *testing.T) {
	p := lab.Start(t, classify.Postgres)
	p.DB.Exec(t, "CREATE FUNCTION noted() RETURNS int LANGUAGE sql AS $$INSERT INTO notes (body) VALUES ('x') RETURNING 1$$")
	p.Unlock(t)
	write := p.Connect(t).Go("UPDATE orders SET total = noted() WHERE status = 'deleted'")
	id, impact := impactCard(t, p)
	require.True(t, impact.Exact, impact.Note)
	p.DB.Exec(t, "UPDATE orders SET status = 'deleted'")
	p.Approve(t, id)
	write.Denied(t, engine.Rejected)
	assert.Empty(t, p.Notes(t))
}

func TestCardOnATemporaryTableOffersNoRule(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		agent := p.Connect(t)
		p.ApproveCall(t, agent.Go("CREATE TEMPORARY TABLE notes (body text)"))
		write := agent.Go("DELETE FROM notes")
		p.Fails(t, "approve", p.Card(t).ID, "--always")
		p.ApproveCall(t, write)
	})
}

func TestRuleFromAnEmptySearchPathIsNotForEveryPath(t *testing.T) {
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t)
	agent := p.Connect(t)
	agent.Exec(t, "SELECT set_config('search_path', '', false)")
	first := agent.Go("DELETE FROM notes")
	p.Approve(t, p.Card(t).ID, "--always")
	_ = first.Fails(t)
	p.ApproveCall(t, p.Connect(t).Go("DELETE FROM notes"))
}

func TestRestartOnAnotherDatabaseLocks(t *testing.T) {
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t, "--mode", "full-access")
	p.Stop(t)
	moved := lab.Start(t, classify.Postgres, lab.Set("state_dir", p.StateDir))
	moved.Connect(t).Go(lab.InsertNote).Denied(t, engine.Locked)
}

func TestEditMayNotChangeColumnsThatTheDriverHasCached(t *testing.T) {
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t)
	conn, err := pgconn.Connect(t.Context(), p.URL(lab.Agent))
	require.NoError(t, err)
	defer conn.Close(t.Context())
	prepared, err := conn.Prepare(t.Context(), "s", lab.InsertNote+" RETURNING id", nil)
	require.NoError(t, err)
	send := func(returning string) *lab.Call {
		write := lab.Go(func() (int64, error) { return 0, conn.ExecStatement(t.Context(), prepared, nil, nil, nil).Read().Err })
		p.Approve(t, p.Card(t).ID, "--sql", lab.InsertNote+" RETURNING "+returning)
		return write
	}
	assert.Contains(t, send("1.5::float4").Denied(t, engine.Rejected), "other columns")
	assert.Empty(t, p.Notes(t))
	send("id + 1").Succeeds(t)
}

func TestDenialOfABoundSaysWhichStatementsStand(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		write := p.Connect(t).Go("DELETE FROM orders WHERE id < 4; DELETE FROM orders WHERE id > 7")
		p.Approve(t, p.Card(t).ID, "--max-rows", "5")
		assert.Contains(t, write.Denied(t, engine.Rejected), lab.Pick(dialect, "so it was rolled back. Narrow", "Those before it stand"))
		assert.Equal(t, lab.Pick(dialect, "10", "7"), p.DB.Value(t, "SELECT count(*) FROM orders"))
	})
}
