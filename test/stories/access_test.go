package stories

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/operator/control"
	"writegate/locks"
	"writegate/test/lab"
)

// mustAsk requires a statement to make a card, rejects it, and returns its kind.
func mustAsk(t *testing.T, p *lab.Proxy, agent *lab.Session, statement string, args ...any) classify.Kind {
	t.Helper()
	call := agent.Go(statement, args...)
	lab.Until(t, "a card for "+statement, func() bool {
		require.False(t, call.Done(), "%s did not ask", statement)
		return len(p.Pending(t)) > 0
	})
	card := p.Card(t)
	p.Reject(t, card.ID)
	call.Denied(t, engine.Rejected)
	return card.Kind
}

func shopStatus(t *testing.T, p *lab.Proxy) control.Connection {
	t.Helper()
	var connections []control.Connection
	require.NoError(t, json.Unmarshal([]byte(p.Run(t, "status", "--json")), &connections))
	require.NotEmpty(t, connections)
	return connections[0]
}

func TestEachModeLetsThroughItsKindsAndNoMore(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		const (
			sweep  = "UPDATE orders SET status = 'void' WHERE 1 = 1"
			schema = "CREATE TABLE extra (id int)"
			call   = "CALL write_note('called')"
			admin  = "CREATE USER someone"
		)
		p := lab.Start(t, dialect)
		agent := p.Connect(t)
		agent.Go(lab.InsertNote).Denied(t, engine.Locked)

		p.Unlock(t)
		assert.Equal(t, classify.Edit, mustAsk(t, p, agent, lab.InsertNote))

		p.Run(t, "mode", lab.Connection, "auto-accept-edits", "--yes")
		agent.Exec(t, lab.InsertNote)
		assert.Equal(t, classify.Edit, mustAsk(t, p, agent, sweep))
		assert.Equal(t, classify.Schema, mustAsk(t, p, agent, schema))
		assert.Equal(t, classify.Unknown, mustAsk(t, p, agent, call))

		p.Run(t, "mode", lab.Connection, "full-access", "--yes")
		for _, statement := range []string{sweep, schema, call} {
			agent.Exec(t, statement)
		}
		assert.Equal(t, "mode:full-access", p.Entry(t, schema).DecidedBy)
		assert.Equal(t, classify.Admin, mustAsk(t, p, agent, admin))
		lab.Connect(t, p.URL(lab.ReadOnlyAgent)).Go(lab.InsertNote).Denied(t, engine.Locked)

		other := p.Connect(t)
		p.Run(t, "lock", "--all")
		other.Go(lab.InsertNote).Denied(t, engine.Locked)
		assert.Equal(t, []string{"x", "called"}, p.Notes(t))
	})
}

func TestNoModeLetsAnAgentSwitchTheGuardOff(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t, "--mode", "full-access")
		agent := p.Connect(t)
		for _, statement := range lab.Pick(dialect,
			[]string{"SELECT set_config('default_transaction_read_only', 'off', false)", "SET standard_conforming_strings = off", "SET client_encoding = 'SJIS'"},
			[]string{"SET @a = 1, tx_read_only = 0", "SET NAMES gbk"}) {
			assert.ErrorContains(t, agent.Go(statement).Fails(t), "writegate:", statement)
		}
		assert.Regexp(t, "(?i)read.only", agent.Go(lab.DisguisedWrite).Fails(t).Error())
	})
}

func TestLockingDeniesWhatIsHeld(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		write := p.Connect(t).Go(lab.InsertNote)
		card := p.Card(t)
		p.Lock(t)
		write.Denied(t, engine.Locked)
		p.Unlock(t)
		p.Fails(t, "approve", card.ID)
		assert.Empty(t, p.Notes(t))
	})
}

func TestLockComesBackWhenItsTimeIsUp(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t, "--mode", "auto-accept-edits")
		writer := p.Connect(t)
		writer.Exec(t, "BEGIN")
		writer.Exec(t, lab.InsertNote)
		held := p.Connect(t).Go("CREATE TABLE extra (id int)")
		p.Card(t)

		p.Unlock(t, "--mode", "auto-accept-edits", "--for", "2s")
		held.Denied(t, engine.Locked)
		assert.ErrorContains(t, writer.Go("COMMIT").Fails(t), "writegate:")
		assert.True(t, shopStatus(t, p).Locked)
		assert.Empty(t, p.Notes(t))
	})
}

func TestAgentAsksWhetherItMayWrite(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		agent := p.Connect(t)
		show := lab.Pick(dialect, "SHOW writegate.status", "SHOW WRITEGATE STATUS")
		locked := agent.Query(t, show)
		require.Len(t, locked, 1)
		assert.NotContains(t, locked[0], "auto-accept-edits")

		p.Unlock(t, "--mode", "auto-accept-edits", "--for", "30m")
		lifted := agent.Query(t, show)[0]
		assert.Contains(t, lifted, "auto-accept-edits")
		assert.Contains(t, strings.Join(lifted, " "), shopStatus(t, p).Until.UTC().Format("15:04"))
	})
}

func TestWideningAccessTakesAnOperatorsToken(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		withoutToken := func(args ...string) {
			for _, token := range []string{"", lab.Password} {
				cmd := p.Command(t, args...)
				cmd.Env = append(cmd.Env, "WRITEGATE_TOKEN="+token)
				assert.Contains(t, lab.Spawn(t, cmd).Fails(t), "token")
			}
		}
		p.Fails(t, "unlock", lab.Connection) // nobody confirmed
		withoutToken("unlock", lab.Connection, "--yes")
		assert.True(t, shopStatus(t, p).Locked)

		p.Unlock(t)
		write := p.Connect(t).Go(lab.InsertNote)
		withoutToken("approve", p.Card(t).ID)
		withoutToken("mode", lab.Connection, "full-access", "--yes")
		assert.Equal(t, locks.Supervised, shopStatus(t, p).Mode)
		assert.False(t, write.Done())
	})
}

func TestAlwaysAllowCoversOneShapeAgentAndMode(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, lab.Set("agents.reader.read_only", false))
		p.Unlock(t)
		agent := p.Connect(t)
		const update = "UPDATE orders SET status = $1 WHERE id = $2"
		p.ApproveCall(t, agent.Go(update, "a", 1), "--always")

		assert.EqualValues(t, 1, agent.Exec(t, update, "b", 2))
		assert.EqualValues(t, 1, p.Connect(t).Exec(t, "update orders  set status = 'c' /* inline */ where id = 3"))
		assert.Equal(t, "rule:always-allow", p.Entry(t, "inline").DecidedBy)
		mustAsk(t, p, agent, "UPDATE orders SET status = 'd' WHERE id > 3")
		mustAsk(t, p, agent, "UPDATE orders SET status = 'd' WHERE id = 4; "+lab.InsertNote)
		mustAsk(t, p, lab.Connect(t, p.URL(lab.ReadOnlyAgent)), update, "d", 4)

		p.Lock(t)
		agent.Go(update, "d", 4).Denied(t, engine.Locked)
		unlock := lab.Spawn(t, p.Command(t, "unlock", lab.Connection, "--yes"))
		unlock.Succeeds(t)
		assert.Regexp(t, "(?i)UPDATE orders", unlock.Stderr.String(), "the confirmation lists the rule")
		assert.EqualValues(t, 1, agent.Exec(t, update, "e", 5))

		var rules []locks.Rule
		require.NoError(t, json.Unmarshal([]byte(p.Run(t, "allow", "list", "--json")), &rules))
		require.Len(t, rules, 1)
		p.Run(t, "allow", "remove", rules[0].ID)
		mustAsk(t, p, agent, update, "f", 6)
	})
}

func TestAlwaysAllowTakesSchemaChangesWordForWordAndAdminNever(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		agent := p.Connect(t)
		const create = "CREATE TABLE IF NOT EXISTS extra (id int DEFAULT %d)"
		p.ApproveCall(t, agent.Go(fmt.Sprintf(create, 1)), "--always")
		agent.Exec(t, fmt.Sprintf(create, 1))
		mustAsk(t, p, agent, fmt.Sprintf(create, 2))
		p.Run(t, "mode", lab.Connection, "auto-accept-edits", "--yes")
		mustAsk(t, p, agent, fmt.Sprintf(create, 1))

		admin := agent.Go("CREATE USER someone")
		card := p.Card(t)
		p.Fails(t, "approve", card.ID, "--always")
		p.Reject(t, card.ID)
		admin.Denied(t, engine.Rejected)
	})
}

func TestOperatorEditsTheAccessFileByHand(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		agent := p.Connect(t)
		path := filepath.Join(p.StateDir, "access.json")
		save := func(text string) { require.NoError(t, os.WriteFile(path, []byte(text), 0o600)) }
		lifted := func(mode, until string) string {
			return fmt.Sprintf(`{"version": 1, "connections": {"shop": {"locked": false, "mode": %q, "until": %q}}}`, mode, until)
		}
		open := lifted("full-access", "2999-01-01T00:00:00Z")

		for _, broken := range []string{
			"", open[:len(open)-1], lifted("full-access", "2001-01-01T00:00:00Z"), lifted("full-access", "soon"),
			strings.Replace(open, "false", `"no"`, 1), strings.Replace(open, `"locked": false,`, "", 1),
		} {
			save(open)
			agent.Exec(t, lab.InsertNote)
			save(broken)
			agent.Go(lab.InsertBoundNote, broken).Denied(t, engine.Locked)
		}
		assert.NotEmpty(t, shopStatus(t, p).Problem)

		save(lifted("anything-goes", "2999-01-01T00:00:00Z"))
		mustAsk(t, p, agent, lab.InsertNote)
		require.NoError(t, os.Remove(path))
		agent.Go(lab.InsertNote).Denied(t, engine.Locked)
		assert.Len(t, p.Notes(t), 6)
	})
}

func TestRestartKeepsTheDeadlineAndTheRules(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t, "--for", "20m")
		p.ApproveCall(t, p.Connect(t).Go(lab.InsertBoundNote, "before"), "--always")
		before := shopStatus(t, p)

		p.Stop(t)
		require.NoError(t, p.Launch())
		after := shopStatus(t, p)
		assert.Equal(t, before.Until, after.Until)
		p.Connect(t).Exec(t, lab.InsertBoundNote, "after")
		assert.Equal(t, []string{"before", "after"}, p.Notes(t))
	})
}
