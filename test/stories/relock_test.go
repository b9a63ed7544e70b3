package stories

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/test/lab"
)

func TestLockEndsSessionsThatHoldApprovedState(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		var holders []*lab.Session
		for _, statement := range lab.Pick(dialect,
			[]string{"SELECT pg_advisory_lock(7)", "SET session_replication_role = replica"},
			[]string{"SELECT GET_LOCK(DATABASE(), 0)", "SET foreign_key_checks = 0", "LOCK TABLES orders WRITE"}) {
			holder := p.Connect(t)
			p.ApproveCall(t, holder.Go(statement))
			holders = append(holders, holder)
		}
		writer := p.Connect(t)
		p.ApproveCall(t, writer.Go(lab.InsertNote))

		p.Lock(t)
		taken := lab.Pick(dialect, "SELECT pg_try_advisory_xact_lock(7)::int", "SELECT IS_FREE_LOCK(DATABASE()) FROM orders LIMIT 1")
		assert.Equal(t, "1", p.DB.Value(t, taken))
		for _, holder := range holders {
			assert.Error(t, holder.Go("SELECT 1").Fails(t))
		}
		assert.Equal(t, "1", writer.Value(t, lab.CountNotes), "a session that holds nothing goes on")
	})
}

func TestDeadlineLetsAProcedureFinish(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		const debit, credit = "UPDATE orders SET total = total - 5 WHERE id = 1; COMMIT; ", "UPDATE orders SET total = total + 5 WHERE id = 2; "
		p.DB.Exec(t, lab.Pick(dialect,
			"CREATE PROCEDURE move() LANGUAGE plpgsql AS $$ BEGIN "+debit+credit+"END $$",
			"CREATE PROCEDURE move() BEGIN "+debit+credit+"END"))
		const sum = "SELECT sum(total) FROM orders"
		before := p.DB.Value(t, sum)
		application := lab.Connect(t, p.DB.URL)
		application.Exec(t, "BEGIN")
		application.Query(t, "SELECT id FROM orders WHERE id = 2 FOR UPDATE")

		p.Unlock(t, "--mode", "full-access")
		call := p.Connect(t).Go("CALL move()")
		lab.Until(t, "the debit", func() bool { return p.DB.Value(t, sum) != before })
		p.Unlock(t, "--mode", "full-access", "--for", "1s")
		lab.Until(t, "the deadline", func() bool { return shopStatus(t, p).Locked })
		lab.Until(t, "the proxy to act on it", func() bool {
			entries := p.Activity(t)
			return entries[len(entries)-1].Reason == "the deadline passed"
		})
		application.Exec(t, "ROLLBACK")
		call.Succeeds(t)
		assert.Equal(t, before, p.DB.Value(t, sum))
		p.AwaitOutcome(t, "CALL move()", activity.Committed)
	})
}

func TestLockDuringACommitTellsTheTruth(t *testing.T) {
	p := lab.Start(t, classify.Postgres)
	// The trigger swallows the cancel, so the commit goes through.
	p.DB.Exec(t, `CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN PERFORM pg_sleep(60); RETURN NULL; EXCEPTION WHEN query_canceled THEN RETURN NULL; END $$`)
	p.DB.Exec(t, "CREATE CONSTRAINT TRIGGER dawdle AFTER INSERT ON notes INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION dawdle()")
	p.Unlock(t, "--mode", "full-access")
	agent := p.Connect(t)
	agent.Exec(t, "BEGIN")
	agent.Exec(t, lab.InsertNote)
	commit := agent.Go("COMMIT")
	lab.Until(t, "the commit to start", func() bool {
		return p.DB.Value(t, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()") == "1"
	})
	p.Lock(t)
	commit.Succeeds(t)
	assert.Len(t, p.Notes(t), 1)
	p.AwaitOutcome(t, lab.InsertNote, activity.Committed)
}

func TestOutcomeSaysWhichStatementsStand(t *testing.T) {
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t, "--mode", "full-access")
	agent := lab.Connect(t, lab.WithQuery(p.URL(lab.Agent), "default_query_exec_mode=simple_protocol"))
	agent.Exec(t, "BEGIN; "+lab.InsertNote+"; COMMIT; BEGIN; DELETE FROM orders")
	p.AwaitOutcome(t, "DELETE FROM orders", activity.Uncommitted)
	agent.Exec(t, "ROLLBACK")
	entry := p.AwaitOutcome(t, "DELETE FROM orders", activity.Partial)
	require.Len(t, entry.Statements, 5)
	assert.Equal(t, activity.Committed, entry.Statements[1].Outcome)
	assert.Equal(t, activity.RolledBack, entry.Statements[4].Outcome)
	assert.Nil(t, entry.Committed)
}

func TestOutcomeChangesWhileTheClientIsSilent(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t, "--mode", "full-access")
		locked, crashed := p.Connect(t), p.Connect(t)
		locked.Exec(t, "BEGIN")
		locked.Exec(t, lab.InsertNote)
		p.Lock(t)
		p.AwaitOutcome(t, lab.InsertNote, activity.RolledBack)
		locked.Go("COMMIT").Denied(t, engine.Locked)

		p.Unlock(t, "--mode", "full-access")
		crashed.Exec(t, "BEGIN")
		crashed.Exec(t, "DELETE FROM orders")
		p.Kill()
		require.NoError(t, p.Launch())
		lab.Until(t, "the write to be closed", func() bool { return p.Entry(t, "DELETE FROM orders").Outcome != activity.Uncommitted })
		assert.NotEqual(t, activity.Committed, p.Entry(t, "DELETE FROM orders").Outcome)
	})
}
