package stories

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/test/lab"
)

func TestWriteWaitsForApprovalThenRunsOnce(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		agent := p.Connect(t)
		write := agent.Go("UPDATE customers SET name = $1, email = $2 WHERE id = $3", "Zoë's", nil, 2)

		card := p.Card(t)
		assert.Equal(t, []string{"shop", "coder", "edit", "UPDATE"}, []string{card.Connection, card.Agent, card.Kind.String(), card.Tool})
		assert.Equal(t, []string{"customers"}, card.Tables)
		require.Len(t, card.Statements, 1)
		assert.Equal(t, []*string{new("Zoë's"), nil, new("2")}, card.Statements[0].Params)
		assert.Contains(t, p.Run(t, "show", card.ID[:len(card.ID)-1]), "Zoë")
		var listed []activity.Entry
		require.NoError(t, json.Unmarshal([]byte(p.Run(t, "pending", "--json")), &listed))
		require.Len(t, listed, 1)
		assert.Equal(t, card.ID, listed[0].ID)

		const name = "SELECT name FROM customers WHERE id = 2"
		assert.Equal(t, "Birch & Co", p.Connect(t).Value(t, name), "others read on meanwhile")
		assert.False(t, write.Done())

		assert.EqualValues(t, 1, p.ApproveCall(t, write))
		assert.Equal(t, "Zoë's", p.DB.Value(t, name))
		p.Fails(t, "approve", card.ID)
		assert.JSONEq(t, "[]", p.Run(t, "pending", "--json"))
	})
}

func TestEveryExecutionOfAPreparedWriteAsksAnew(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		statement, err := p.Connect(t).Conn.PrepareContext(t.Context(), lab.Pick(dialect, lab.InsertBoundNote, "INSERT INTO notes (body) VALUES (?)"))
		require.NoError(t, err)
		assert.Empty(t, p.Pending(t), "preparing is not writing")
		execute := func(body string) *lab.Call {
			call := lab.Go(func() (int64, error) {
				_, err := statement.ExecContext(t.Context(), body)
				return 0, err
			})
			assert.Equal(t, []*string{&body}, p.Card(t).Statements[0].Params)
			return call
		}
		p.ApproveCall(t, execute("first"))
		second := execute("second")
		p.Reject(t, p.Card(t).ID)
		second.Denied(t, engine.Rejected)
		p.ApproveCall(t, execute("third"))
		assert.Equal(t, []string{"first", "third"}, p.Notes(t))
	})
}

func TestStatementsSentTogetherShareOneDecision(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		write := p.Connect(t).Go(lab.InsertNote + "; CREATE TABLE extra (id int); " + lab.InsertNote)
		card := p.Card(t)
		assert.Len(t, card.Statements, 3)
		assert.Equal(t, classify.Schema, card.Kind)
		p.ApproveCall(t, write)
		assert.Equal(t, []string{"x", "x"}, p.Notes(t))
	})
}

func TestRejectionCarriesTheReason(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		agent := p.Connect(t)
		write := agent.Go(lab.InsertBoundNote, "hello")
		card := p.Card(t)
		p.Reject(t, card.ID, "--reason", "wrong table")
		assert.Contains(t, write.Denied(t, engine.Rejected), "wrong table")
		p.Fails(t, "approve", card.ID)
		assert.Equal(t, "0", agent.Value(t, lab.CountNotes))
	})
}

func TestOperatorEditsAWriteBeforeApproving(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		agent := p.Connect(t)
		value := lab.Pick(dialect, "$1", "?")
		write := agent.Go(lab.InsertBoundNote, "loud")
		card := p.Card(t)
		p.Fails(t, "approve", card.ID, "--sql", "INSERT INTO notes (body) VALUES (")
		p.Fails(t, "approve", card.ID, "--sql", "INSERT INTO notes (body) VALUES ('takes no value')")
		edit := "INSERT INTO notes (body) VALUES (upper(" + value + "))"
		assert.EqualValues(t, 1, p.ApproveCall(t, write, "--sql", edit))

		entry := p.Entry(t, edit)
		require.Len(t, entry.Original, 1)
		assert.Equal(t, card.Statements[0].SQL, entry.Original[0].SQL)

		p.ApproveCall(t, agent.Go(lab.InsertBoundNote, "quiet"))
		p.ApproveCall(t, agent.Go(lab.InsertNote), "--sql", "INSERT INTO notes (body) VALUES ('y')")
		assert.Equal(t, []string{"LOUD", "quiet", "y"}, p.Notes(t), "an edit holds for one execution")
	})
}

func TestTypoNeverDisturbsAnOperator(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		agent := p.Connect(t)
		agent.Go("SELEKT 1").Denied(t, engine.BadSyntax)
		assert.Empty(t, p.Pending(t))
		assert.Equal(t, "1", agent.Value(t, "SELECT 1"))
	})
}

func TestCardWarnsOfSweepingWrites(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		const sweeping = "UPDATE orders SET status = 'void' /* \u202e \x1b[2J */"
		p.Connect(t).Go(sweeping)
		first := p.Card(t)
		assert.Equal(t, sweeping, first.Statements[0].SQL)
		assert.Contains(t, strings.Join(first.Warnings, "\n"), "WHERE")
		assert.False(t, strings.ContainsAny(p.Run(t, "show", first.ID)+p.Run(t, "pending"), "\u202e\x1b"))
	})
}

func TestUnansweredWriteIsDenied(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, lab.Set("approvals.timeout", "300ms"))
		p.Unlock(t)
		agent := p.Connect(t)
		agent.Go(lab.InsertNote).Denied(t, engine.Rejected)
		entry := p.Entry(t, lab.InsertNote)
		assert.Equal(t, activity.Expired, entry.Status)
		p.Fails(t, "approve", entry.ID)
		assert.Equal(t, "0", agent.Value(t, lab.CountNotes))
	})
}

func TestWriteEndsWithItsClient(t *testing.T) {
	for name, signal := range map[string]os.Signal{"killed": os.Kill, "Ctrl-C": os.Interrupt} {
		t.Run(name, func(t *testing.T) {
			lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
				p := lab.Start(t, dialect)
				p.Unlock(t)
				shell := lab.Spawn(t, p.Shell(t, p.URL(lab.Agent), lab.InsertNote+";"))
				card := p.Card(t)
				require.NoError(t, shell.Cmd.Process.Signal(signal))
				shell.Wait(t)
				assert.Equal(t, activity.Withdrawn, p.Entry(t, lab.InsertNote).Status)
				p.Fails(t, "approve", card.ID)
				assert.Empty(t, p.Notes(t))
			})
		})
	}
}

func TestAgentCancelsItsOwnHeldWriteButNotAnothers(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		agent := p.Connect(t)
		id := agent.Value(t, lab.Pick(dialect, "SELECT pg_backend_pid()", "SELECT connection_id()"))
		cancel := lab.Pick(dialect, "SELECT pg_cancel_backend("+id+")", "KILL QUERY "+id)
		write := agent.Go(lab.InsertNote)
		p.Card(t)

		lab.Connect(t, p.URL(lab.ReadOnlyAgent)).Go(cancel).Denied(t, engine.Locked)
		assert.Len(t, p.Pending(t), 1)

		p.Connect(t).Exec(t, cancel)
		write.Denied(t, engine.Cancelled)
		assert.Empty(t, p.Pending(t))
		assert.Equal(t, "0", agent.Value(t, lab.CountNotes))
	})
}

func TestWriteIsWithdrawnWhenItsDatabaseSessionIsLost(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		agent := p.Connect(t)
		id := agent.Value(t, lab.Pick(dialect, "SELECT pg_backend_pid()", "SELECT connection_id()"))
		write := agent.Go(lab.InsertNote)
		p.Card(t)
		p.DB.Exec(t, lab.Pick(dialect, "SELECT pg_terminate_backend("+id+")", "KILL "+id))
		_, err := write.Wait(t)
		require.Error(t, err)
		assert.Equal(t, activity.Withdrawn, p.Entry(t, lab.InsertNote).Status)
		assert.Empty(t, p.Notes(t))
	})
}

func TestAgentWithTooManyCardsIsDeclinedAtOnce(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, lab.Set("approvals.max_pending_per_agent", 1))
		p.Unlock(t)
		first := p.Connect(t).Go(lab.InsertBoundNote, "first")
		p.Card(t)
		eager := p.Connect(t)
		eager.Go(lab.InsertBoundNote, "declined").Denied(t, engine.Rejected)
		p.ApproveCall(t, first)
		p.ApproveCall(t, eager.Go(lab.InsertBoundNote, "again"))
		assert.Equal(t, []string{"first", "again"}, p.Notes(t))
	})
}

func TestGuardIsBackOnAfterAnApprovedWrite(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		agent := p.Connect(t)
		for _, write := range []string{lab.InsertNote, "CREATE TABLE extra (id int)", "CALL write_note('called')"} {
			p.ApproveCall(t, agent.Go(write))
			assert.Regexp(t, "(?i)read.only", agent.Go(lab.DisguisedWrite).Fails(t).Error(), "after %s", write)
		}

		duplicate := agent.Go("INSERT INTO customers (id, name) VALUES (1, 'again')")
		p.Approve(t, p.Card(t).ID)
		assert.Regexp(t, "(?i)duplicate", duplicate.Fails(t).Error())
		assert.Regexp(t, "(?i)read.only", agent.Go(lab.DisguisedWrite).Fails(t).Error(), "after a failed write")
		assert.Equal(t, []string{"x", "called"}, p.Notes(t))
	})
}
