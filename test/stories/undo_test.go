package stories

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/test/lab"
)

// undoable runs a proxy that lets every write through, in front of a database with some more tables.
func undoable(t *testing.T, dialect classify.Dialect, schema string, options ...lab.Option) (*lab.Proxy, *lab.Session) {
	p := lab.Start(t, dialect, options...)
	p.DB.Exec(t, schema)
	p.Unlock(t, "--mode", "full-access")
	return p, p.Connect(t)
}

const ledger = `CREATE TABLE ledger (id int PRIMARY KEY, amount int, memo varchar(40), api_key varchar(40));
	CREATE TABLE remarks (id int PRIMARY KEY, ledger int, FOREIGN KEY (ledger) REFERENCES ledger (id) ON DELETE CASCADE);
	INSERT INTO ledger VALUES (1, 10, 'private memo', 'hunter2'), (2, 20, NULL, NULL), (3, 30, '', NULL)`

func amounts(t *testing.T, p *lab.Proxy) []string {
	return p.DB.Column(t, "SELECT amount FROM ledger ORDER BY id")
}

func entryOf(t *testing.T, p *lab.Proxy, id string) (entry activity.Entry) {
	p.Get(t, "/v1/requests/"+id, &entry)
	return entry
}

func TestUndoIsACardAndARecordAndCanBeUndone(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p, agent := undoable(t, dialect, ledger)
		write := p.Commit(t, agent, "DELETE FROM ledger WHERE id < 3")
		assert.Contains(t, p.Run(t, "show", write), "it can be undone until")

		card := p.AskUndo(t, write)
		shown := p.Run(t, "show", card.ID)
		assert.Contains(t, shown, "put back 2 rows deleted from ledger")
		assert.Contains(t, shown, "private memo")
		assert.NotContains(t, shown, "hunter2")
		assert.Contains(t, p.Fails(t, "approve", card.ID, "--always"), "once and as it is")
		assert.Equal(t, []string{"30"}, amounts(t, p), "even full-access asks")

		twin := p.AskUndo(t, write)
		p.Kill()
		require.NoError(t, p.Launch())
		assert.Contains(t, p.Run(t, "approve", card.ID), "Restored 2 rows")
		assert.Equal(t, []string{"10", "20", "30"}, amounts(t, p))
		assert.Equal(t, card.ID, entryOf(t, p, write).UndoneBy)
		done := entryOf(t, p, card.ID)
		assert.Equal(t, []string{write}, done.Undoes)
		assert.Equal(t, activity.Committed, done.Outcome)
		assert.Contains(t, p.Fails(t, "approve", twin.ID), "undone it already")
		assert.Contains(t, p.Fails(t, "undo", write), "undone it already")

		p.Undo(t, card.ID)
		assert.Equal(t, []string{"30"}, amounts(t, p))
		trail, err := os.ReadFile(filepath.Join(p.StateDir, audit.ChainFile))
		require.NoError(t, err)
		assert.False(t, bytes.Contains(trail, []byte("private memo")))
	})
}

func TestUndoKeepsWhatTheApplicationHasDoneSince(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p, agent := undoable(t, dialect, ledger)
		write := p.Commit(t, agent, "INSERT INTO ledger (id, amount) VALUES (4, 40), (5, 50), (6, 60)")
		card := p.AskUndo(t, write)
		p.DB.Exec(t, "INSERT INTO remarks VALUES (1, 4); UPDATE ledger SET amount = 51 WHERE id = 5")
		told := p.Fails(t, "approve", card.ID)
		assert.Contains(t, told, "ledger 4 (a row of remarks refers to it)")
		assert.Contains(t, told, "ledger 5 (amount changed)")
		assert.Len(t, amounts(t, p), 6)
		assert.Equal(t, activity.RolledBack, entryOf(t, p, card.ID).Outcome)

		card = p.AskUndo(t, write, "--skip-changed")
		p.DB.Exec(t, "UPDATE ledger SET amount = 50 WHERE id = 5")
		assert.Contains(t, p.Run(t, "approve", card.ID), "Skipped 2 rows")
		assert.Equal(t, []string{"10", "20", "30", "40", "50"}, amounts(t, p), "the card left row 5 out")
		assert.Equal(t, "1", p.DB.Value(t, "SELECT count(*) FROM remarks"))
	})
}

func TestUndoTakesAWholeTransaction(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p, agent := undoable(t, dialect, ledger)
		for _, sql := range []string{
			"UPDATE ledger SET amount = 31 WHERE id = 3", "BEGIN", "UPDATE ledger SET amount = amount + 1 WHERE id < 3", "SAVEPOINT s",
			"DELETE FROM ledger WHERE id = 3", "ROLLBACK TO SAVEPOINT s", "UPDATE ledger SET id = 7 WHERE id = 1", "INSERT INTO remarks VALUES (1, 7)",
		} {
			agent.Exec(t, sql)
		}
		write := p.Entry(t, "SET id = 7").ID
		assert.Contains(t, p.Fails(t, "undo", write), "still open")
		agent.Exec(t, "COMMIT")
		p.AwaitOutcome(t, "INSERT INTO remarks", activity.Committed)
		assert.Contains(t, p.Fails(t, "undo", p.Entry(t, "DELETE FROM").ID), "rolled back")

		assert.Len(t, entryOf(t, p, p.Undo(t, write, "--transaction")).Undoes, 3)
		assert.Equal(t, []string{"10", "20", "31"}, amounts(t, p))
		assert.Equal(t, "0", p.DB.Value(t, "SELECT count(*) FROM remarks"))
	})
}

func TestLockStopsAnUndo(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p, agent := undoable(t, dialect, ledger)
		write := p.Commit(t, agent, "UPDATE ledger SET amount = 0")
		card := p.AskUndo(t, write)
		application, err := p.DB.SQL.Begin()
		require.NoError(t, err)
		_, err = application.Exec("SELECT * FROM ledger WHERE id = 3 FOR UPDATE")
		require.NoError(t, err)
		approving := p.Command(t, "approve", card.ID)
		require.NoError(t, approving.Start())
		lab.Until(t, "the undo starts", func() bool { return entryOf(t, p, card.ID).DecidedBy != "" })
		p.Lock(t)
		require.NoError(t, application.Rollback())
		require.Error(t, approving.Wait())
		assert.Equal(t, []string{"0", "0", "0"}, amounts(t, p))
		assert.Contains(t, p.Fails(t, "undo", write), "locked")
	})
}

func TestCardAndEntrySayWhyAWriteCannotBeUndone(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, lab.Set("undo.max_rows", 2))
		p.DB.Exec(t, ledger+"; CREATE TABLE heap (n int)")
		p.Unlock(t)
		agent := p.Connect(t)
		for sql, why := range map[string]string{
			"UPDATE ledger SET memo = 'x' WHERE id = 1": "", "INSERT INTO heap VALUES (1)": "no primary key",
			"UPDATE ledger SET amount = amount + 1": "more than 2 rows", "CREATE TABLE other (n int)": "only INSERT, UPDATE and DELETE",
		} {
			call := agent.Go(sql)
			var card activity.Entry
			lab.Until(t, "the card has its forecast", func() bool { card = p.Card(t); return card.Undoable != nil })
			p.ApproveCall(t, call)
			for _, undoable := range []*activity.Undoable{card.Undoable, p.AwaitOutcome(t, sql, activity.Committed).Undoable} {
				assert.Equal(t, why == "", undoable.Possible, sql)
				assert.Contains(t, undoable.Why, why)
			}
			if why != "" {
				assert.Contains(t, p.Fails(t, "undo", card.ID), why)
			}
		}
	})
}

func TestRowsExpireOrAreNotKept(t *testing.T) {
	p, agent := undoable(t, classify.Postgres, ledger, lab.Set("undo.keep", "1ms"))
	assert.Contains(t, p.Fails(t, "undo", p.Commit(t, agent, "DELETE FROM ledger WHERE id = 1")), "expired")
	value, err := json.Marshal([]byte("private memo"))
	require.NoError(t, err)
	lab.Until(t, "the rows are erased", func() bool {
		files, _ := filepath.Glob(filepath.Join(p.StateDir, "store.db*"))
		for _, name := range files {
			if content, _ := os.ReadFile(name); bytes.Contains(content, value) {
				return false
			}
		}
		return len(files) > 0
	})
	p.Reload(t, lab.Set("undo.keep", "0s"))
	assert.Contains(t, p.Fails(t, "undo", p.Commit(t, agent, "DELETE FROM ledger WHERE id = 2")), "undo.keep is 0s")
}

func TestUndoAndColumnsThatTriggersSet(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p, agent := undoable(t, dialect, ledger+lab.Pick(dialect,
			`; CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.amount := OLD.amount + 1; RETURN NEW; END';
			CREATE TRIGGER bump BEFORE UPDATE ON ledger FOR EACH ROW EXECUTE FUNCTION bump()`,
			"; CREATE TRIGGER bump BEFORE UPDATE ON ledger FOR EACH ROW SET NEW.amount = OLD.amount + 1"))
		card := p.AskUndo(t, p.Commit(t, agent, "UPDATE ledger SET memo = 'x' WHERE id = 1"))
		assert.Contains(t, card.Warnings[0], "bump")
		told := p.Run(t, "approve", card.ID)
		assert.Equal(t, "private memo", p.DB.Value(t, "SELECT memo FROM ledger WHERE id = 1"))
		if dialect == classify.MySQL {
			assert.Contains(t, told, "Triggers set ledger.amount")
			return
		}
		assert.Equal(t, []string{"10", "20", "30"}, amounts(t, p))
		p.DB.Exec(t, "UPDATE ledger SET memo = ''")
		assert.Equal(t, []string{"11", "21", "31"}, amounts(t, p), "the trigger is on again")
	})
}

func TestUndoRefusesATableThatHasChanged(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p, agent := undoable(t, dialect, ledger)
		write := p.Commit(t, agent, "DELETE FROM ledger WHERE id = 1")
		p.DB.Exec(t, "ALTER TABLE ledger DROP COLUMN memo")
		assert.Contains(t, p.Fails(t, "undo", write), "the column memo of ledger")
	})
}

func TestUndoOfManyRowsThatDependOnEachOther(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p, agent := undoable(t, dialect, ledger)
		fillAccounts(t, p, 2500)
		const sum = "SELECT concat(count(*), ' ', sum(id * (balance + 1))) FROM accounts"
		before := p.DB.Value(t, sum)
		for _, sql := range []string{
			"DELETE FROM accounts WHERE id > 1", "UPDATE accounts SET id = id - 1, balance = 7",
			"UPDATE accounts SET id = id + " + lab.Pick(dialect, "5000", "1 ORDER BY id DESC"),
		} {
			if dialect == classify.Postgres {
				p.DB.Exec(t, "CLUSTER accounts USING accounts_pkey") // the server checks a key row by row, in stored order
			}
			p.Undo(t, p.Commit(t, agent, sql))
			assert.Equal(t, before, p.DB.Value(t, sum), sql)
		}
	})
}

func TestKeepingRowsStartsNoSnapshot(t *testing.T) {
	p, agent := undoable(t, classify.MySQL, ledger)
	agent.Exec(t, "BEGIN")
	agent.Exec(t, "UPDATE ledger SET amount = 11 WHERE id = 1")
	agent.Exec(t, "INSERT INTO remarks VALUES (1, 1)")
	p.DB.Exec(t, "UPDATE ledger SET amount = 31 WHERE id = 3")
	assert.Equal(t, "31", agent.Value(t, "SELECT amount FROM ledger WHERE id = 3"))
}
