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

// settledAs waits for the log to say whether the write with this text was committed.
func settledAs(t *testing.T, p *lab.Proxy, text string) bool {
	t.Helper()
	var committed *bool
	lab.Until(t, "the fate of "+text, func() bool {
		committed = p.Entry(t, text).Committed
		return committed != nil
	})
	return *committed
}

func TestDriverReadsThenWritesInOneTransaction(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		agent := p.Connect(t)
		agent.Exec(t, lab.Pick(dialect, "BEGIN", "SET autocommit = 0"))
		assert.Equal(t, "0", agent.Value(t, lab.CountNotes))
		p.ApproveCall(t, agent.Go(lab.InsertNote))
		assert.Equal(t, "1", agent.Value(t, lab.CountNotes))

		second := agent.Go(lab.InsertBoundNote, "y")
		transaction := p.Card(t).Transaction
		require.NotNil(t, transaction)
		require.Len(t, transaction.Writes, 1)
		assert.Equal(t, lab.InsertNote, transaction.Writes[0].SQL)
		p.ApproveCall(t, second)
		assert.Empty(t, p.Notes(t))

		agent.Exec(t, "COMMIT")
		assert.Equal(t, []string{"x", "y"}, p.Notes(t))
		assert.True(t, settledAs(t, p, lab.InsertNote))
	})
}

func TestSavepointUndoesOneApprovedWriteAndSurvivesARejection(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		agent := p.Connect(t)
		agent.Exec(t, "BEGIN")
		p.ApproveCall(t, agent.Go("INSERT INTO notes (body) VALUES ('kept')"))
		agent.Exec(t, "SAVEPOINT attempt")
		p.ApproveCall(t, agent.Go("INSERT INTO notes (body) VALUES ('undone')"))
		rejected := agent.Go(lab.InsertNote)
		p.Reject(t, p.Card(t).ID)
		rejected.Denied(t, engine.Rejected)
		agent.Exec(t, "ROLLBACK TO SAVEPOINT attempt")
		p.ApproveCall(t, agent.Go("INSERT INTO notes (body) VALUES ('later')"))
		agent.Exec(t, "COMMIT")

		assert.Equal(t, []string{"kept", "later"}, p.Notes(t))
		assert.True(t, settledAs(t, p, "'kept'"))
		assert.False(t, settledAs(t, p, "'undone'"))
	})
}

func TestApprovalCoversNothingElseInItsTransaction(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		agent := p.Connect(t)
		agent.Exec(t, "BEGIN")
		p.ApproveCall(t, agent.Go(lab.InsertNote))
		agent.Exec(t, "SAVEPOINT attempt")
		disguised := agent.Go(lab.DisguisedWrite)
		if dialect == classify.MySQL { // which cannot fence a read, and so asks
			p.Reject(t, p.Card(t).ID)
		}
		assert.Regexp(t, "(?i)read.only|writegate:", disguised.Fails(t).Error())
		agent.Exec(t, "ROLLBACK TO SAVEPOINT attempt")
		agent.Exec(t, "COMMIT")
		assert.Equal(t, []string{"x"}, p.Notes(t))
	})
}

func TestTransactionBegunWhileLockedMustStartAgain(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		agent := p.Connect(t)
		agent.Exec(t, "BEGIN")
		agent.Query(t, lab.CountNotes)
		p.Unlock(t, "--mode", "full-access")
		assert.Regexp(t, "(?i)roll ?back|roll it back", agent.Go(lab.InsertNote).Denied(t, engine.Locked))
		for _, statement := range []string{"ROLLBACK", "BEGIN", lab.InsertNote, "COMMIT"} {
			agent.Exec(t, statement)
		}
		assert.Equal(t, []string{"x"}, p.Notes(t))
	})
}

func TestReadOnlyTransactionStaysReadOnlyWithTheLockLifted(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t, "--mode", "full-access")
		agent := p.Connect(t)
		agent.Exec(t, "START TRANSACTION READ ONLY")
		assert.Regexp(t, "(?i)read.only", agent.Go(lab.InsertNote).Fails(t).Error())
		agent.Exec(t, "COMMIT")
		assert.Empty(t, p.Notes(t))
	})
}

func TestLockingRollsBackWhatIsUncommitted(t *testing.T) {
	for _, ending := range []string{"COMMIT", "ROLLBACK"} {
		t.Run(ending, func(t *testing.T) {
			lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
				p := lab.Start(t, dialect)
				p.Unlock(t, "--mode", "full-access")
				agent := p.Connect(t)
				agent.Exec(t, "BEGIN")
				agent.Exec(t, "UPDATE orders SET status = 'void' WHERE id = 1")
				agent.Exec(t, "SAVEPOINT later")

				p.Lock(t)
				const status = "SELECT status FROM orders WHERE id = 1 FOR UPDATE"
				assert.Equal(t, "paid", p.DB.Value(t, status+" NOWAIT"), "the row is free while the agent is still silent")

				p.Unlock(t, "--mode", "full-access")
				for _, statement := range []string{"SELECT 1", lab.InsertNote, "ROLLBACK TO SAVEPOINT later"} {
					assert.ErrorContains(t, agent.Go(statement).Fails(t), "writegate:", statement)
				}
				_, err := agent.Go(ending).Wait(t)
				assert.Equal(t, ending == "COMMIT", err != nil, "%s gave %v", ending, err)

				assert.Equal(t, "paid", agent.Value(t, status))
				assert.Empty(t, p.Notes(t))
				assert.False(t, settledAs(t, p, "'void'"))
			})
		})
	}
}

func TestLockingLeavesAReadingTransactionAlone(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t, "--mode", "full-access")
		agent := p.Connect(t)
		agent.Exec(t, "BEGIN")
		agent.Query(t, lab.CountNotes)
		p.Lock(t)
		assert.Equal(t, "0", agent.Value(t, lab.CountNotes))
		agent.Exec(t, "COMMIT")
	})
}

func TestLockingCancelsARunningWrite(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t, "--mode", "full-access")
		blocker := lab.Connect(t, p.DB.URL)
		blocker.Exec(t, "BEGIN")
		blocker.Exec(t, "SELECT * FROM orders WHERE id = 10 FOR UPDATE")

		const update = "UPDATE orders SET status = 'void' WHERE id > 0"
		agent := p.Connect(t)
		write := agent.Go(update)
		lab.Until(t, "the write to reach the database", func() bool {
			return p.DB.Value(t, lab.Pick(dialect,
				"SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'",
				"SELECT count(*) FROM information_schema.processlist WHERE db = database() AND id <> connection_id() AND info LIKE '%orders%UPDATE%'")) == "1"
		})
		p.Lock(t)
		assert.ErrorContains(t, write.Fails(t), "writegate:")
		blocker.Exec(t, "COMMIT")
		assert.Equal(t, "0", agent.Value(t, "SELECT count(*) FROM orders WHERE status = 'void'"))
		assert.NotEqual(t, activity.Succeeded, p.Entry(t, update).Status)
	})
}

func TestWriteThatHoldsLocksWaitsLess(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, lab.Set("approvals.timeout_holding_locks", "300ms"))
		p.Unlock(t)
		agent := p.Connect(t)
		agent.Exec(t, "BEGIN")
		p.ApproveCall(t, agent.Go(lab.InsertNote))
		agent.Go("DELETE FROM orders WHERE id = 1").Denied(t, engine.Rejected)
		assert.Equal(t, activity.Expired, p.Entry(t, "DELETE").Status)
	})
}

func TestUncommittedWriteGoesWithItsSession(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t, "--mode", "full-access")
		agent := p.Connect(t)
		agent.Exec(t, "BEGIN")
		agent.Exec(t, lab.InsertNote)
		agent.Close()
		assert.False(t, settledAs(t, p, lab.InsertNote))
		assert.Empty(t, p.Notes(t))
	})
}
