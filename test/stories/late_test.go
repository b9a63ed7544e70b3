package stories

import (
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

// startImpatient runs an unlocked proxy whose calls are held only briefly.
func startImpatient(t *testing.T, dialect classify.Dialect, options ...lab.Option) *lab.Proxy {
	p := lab.Start(t, dialect, append(options, lab.Set("approvals.hold", "300ms"))...)
	p.Unlock(t)
	return p
}

// outlast sends a write, waits until its hold ends, and gives the id of the card that it was told of.
func outlast(t *testing.T, p *lab.Proxy, agent *lab.Session, sql string, args ...any) string {
	t.Helper()
	told := agent.Go(sql, args...).Denied(t, engine.StillWaiting)
	for _, card := range p.Pending(t) {
		if strings.Contains(told, card.ID) {
			assert.Nil(t, card.HeldUntil)
			return card.ID
		}
	}
	require.FailNow(t, "the error names no pending card", told)
	return ""
}

func statusOf(t *testing.T, p *lab.Proxy, id string) activity.Status {
	var entry activity.Entry
	p.Get(t, "/v1/requests/"+id, &entry)
	return entry.Status
}

func TestRetryTakesOverItsCard(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, lab.Set("approvals.hold", "1ms"), lab.Set("agents.coder.hold", "5m"))
		p.Unlock(t)
		first := p.Connect(t).Go(lab.InsertNote)
		card := p.Card(t)
		assert.NotNil(t, card.HeldUntil)
		second := p.Connect(t).Go("/* again */ " + lab.InsertNote + " ;")
		assert.Contains(t, first.Denied(t, engine.Cancelled), card.ID)
		p.Approve(t, card.ID)
		second.Succeeds(t)
		assert.Equal(t, []string{"x"}, p.Notes(t))

		p.Connect(t).Go(lab.InsertNote)
		assert.Equal(t, card.ID, p.Card(t).Repeats)
		assert.Contains(t, p.Run(t, "pending"), "repeats request "+card.ID)
		assert.Contains(t, p.Run(t, "approve", p.Card(t).ID), "repeats request "+card.ID)
		p.Run(t, "activity", "--verify")
	})
}

func TestLateApprovalRunsOnceAmongRacingRetries(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := startImpatient(t, dialect)
		agent := p.Connect(t)
		id := outlast(t, p, agent, lab.InsertBoundNote, "one")
		assert.Equal(t, id, outlast(t, p, agent, lab.InsertBoundNote, "one"))
		assert.Contains(t, p.Run(t, "approve", id), "sends it again")
		assert.Equal(t, activity.Approved, statusOf(t, p, id))
		assert.NotEqual(t, id, outlast(t, p, agent, lab.InsertBoundNote, "two"))
		assert.Empty(t, p.Notes(t))
		p.Run(t, "activity", "--verify")

		var calls []*lab.Call
		for _, session := range []*lab.Session{p.Connect(t), p.Connect(t), p.Connect(t), agent} {
			calls = append(calls, session.Go(lab.InsertBoundNote, "one"))
		}
		ran := 0
		for _, call := range calls {
			if _, err := call.Wait(t); err == nil {
				ran++
			}
		}
		assert.Equal(t, 1, ran)
		assert.Equal(t, []string{"one"}, p.Notes(t))
		assert.Equal(t, activity.Succeeded, statusOf(t, p, id))
	})
}

func TestLateDecisionsSurviveACrash(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := startImpatient(t, dialect)
		note := func(body string) string { return "INSERT INTO notes (body) VALUES ('" + body + "')" }
		const sweep = "DELETE FROM notes WHERE id > 0"
		agent := p.Connect(t)
		p.Approve(t, outlast(t, p, agent, note("a")), "--sql", note("edited before"))
		p.Reject(t, outlast(t, p, agent, note("b")), "--reason", "not b")
		p.Approve(t, outlast(t, p, agent, sweep), "--max-rows", "1")
		undecided := outlast(t, p, agent, note("c"))
		p.Reload(t, lab.Set("approvals.hold", "5m"))
		p.Connect(t).Go(note("held"))
		held := p.Cards(t, 2)[1].ID

		p.Kill()
		require.NoError(t, p.Launch())
		assert.Equal(t, activity.Withdrawn, statusOf(t, p, held))
		assert.Equal(t, note("c"), p.Card(t).Editable)
		p.Approve(t, undecided, "--sql", note("edited after"))
		agent = p.Connect(t)
		agent.Exec(t, note("a"))
		assert.Contains(t, agent.Go(note("b")).Denied(t, engine.Rejected), "not b")
		agent.Exec(t, note("c"))
		assert.Contains(t, agent.Go(sweep).Denied(t, engine.Rejected), "bound")
		assert.Equal(t, []string{"edited before", "edited after"}, p.Notes(t))
		assert.Empty(t, p.Pending(t))

		agent.Go(note("b"))
		lab.Until(t, "a new card, since a rejection is told once", func() bool { return p.Card(t).Undoable != nil })
		p.Run(t, "activity", "--verify")
	})
}

func TestLateAlwaysStoresItsRuleAndUsesUpItsApproval(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := startImpatient(t, dialect)
		agent := p.Connect(t)
		id := outlast(t, p, agent, lab.InsertNote)
		p.Approve(t, id, "--always")
		assert.Contains(t, p.Run(t, "allow", "list"), "notes")
		agent.Exec(t, lab.InsertNote)
		assert.Equal(t, activity.Succeeded, statusOf(t, p, id))
	})
}

func TestCardWithNoCallEndsAtALockOrItsDeadline(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := startImpatient(t, dialect)
		agent := p.Connect(t)
		id := outlast(t, p, agent, lab.InsertNote)
		p.Approve(t, id)
		p.Lock(t)
		p.Unlock(t)
		assert.Equal(t, activity.Withdrawn, statusOf(t, p, id))

		p.Reload(t, lab.Set("approvals.timeout", "3s"))
		agent.Go(lab.InsertNote).Denied(t, engine.StillWaiting)
		lab.Until(t, "the expiry", func() bool { return p.Metric(t, "writegate_requests_total", `kind="edit"`, `status="expired"`) == 1 })
		assert.Empty(t, p.Pending(t))
		assert.Empty(t, p.Notes(t))
	})
}

func TestRetryInANewTransactionJoins(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := startImpatient(t, dialect)
		agent := p.Connect(t)
		agent.Exec(t, "BEGIN")
		p.Approve(t, outlast(t, p, agent, lab.InsertNote))
		agent.Exec(t, "ROLLBACK")
		agent.Exec(t, "BEGIN")
		agent.Exec(t, lab.InsertNote)

		assert.Contains(t, agent.Go("DELETE FROM notes WHERE id > 0").Denied(t, engine.Rejected), "depends on its session")
		agent.Exec(t, "ROLLBACK")
		variable := lab.Pick(dialect, "lastval()", "@body")
		assert.Contains(t, agent.Go("INSERT INTO notes (body) VALUES ("+variable+")").Denied(t, engine.Rejected), "depends on its session")
		assert.Empty(t, p.Pending(t))
	})
}

func TestLateApprovalKeepsToItsScope(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := startImpatient(t, dialect, lab.Set("connections.shop.read_settings", []string{"app.tenant"}), lab.Set("approvals.max_pending_per_agent", 20))
		tenant := lab.Pick(dialect, "SET app.tenant = ", "SET @tenant = ")
		inTenant := func() *lab.Session {
			agent := p.Connect(t)
			agent.Exec(t, tenant+"1")
			return agent
		}
		p.Approve(t, outlast(t, p, inTenant(), lab.InsertNote))
		for _, change := range lab.Pick(dialect,
			[]string{tenant + "2", "SET search_path = pg_catalog, public", "SET TimeZone = 'Asia/Tokyo'"},
			[]string{tenant + "2", "SET time_zone = '+09:00'", "SET sql_mode = ''"},
		) {
			other := inTenant()
			other.Exec(t, change)
			outlast(t, p, other, lab.InsertNote)
		}
		assert.Len(t, p.Pending(t), 3)
		inTenant().Exec(t, lab.InsertNote)
		assert.Equal(t, []string{"x"}, p.Notes(t))
	})
}

func TestLateApprovalKeepsToItsPassword(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := startImpatient(t, dialect)
		alter := lab.Pick(dialect, "ALTER ROLE nobody PASSWORD ", "ALTER USER nobody@localhost IDENTIFIED BY ")
		agent := p.Connect(t)
		id := outlast(t, p, agent, alter+"'first-secret'")
		assert.Equal(t, id, outlast(t, p, agent, alter+"'first-secret'"))
		p.Approve(t, id, "--sql", alter+"'edited-secret'")
		assert.NotEqual(t, id, outlast(t, p, agent, alter+"'second-secret'"))

		p.Kill()
		files, _ := filepath.Glob(filepath.Join(p.StateDir, "store.db*"))
		require.NotEmpty(t, files)
		for _, file := range files {
			content, err := os.ReadFile(file)
			require.NoError(t, err)
			assert.False(t, strings.Contains(string(content), "-secret"), file)
		}
		require.NoError(t, p.Launch())
		assert.Equal(t, activity.Withdrawn, statusOf(t, p, id))
		assert.Empty(t, p.Pending(t))
	})
}
