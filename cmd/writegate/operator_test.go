package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/internal/engine"
	"writegate/internal/operator/control"
	"writegate/locks"
	"writegate/test/lab"
)

const insert = "INSERT INTO notes (body) VALUES ($1)"

func start(t *testing.T) *lab.Proxy {
	t.Parallel()
	return lab.Start(t, classify.Postgres)
}

func shop(t *testing.T, p *lab.Proxy) control.Connection {
	return decode[[]control.Connection](t, p.Run(t, "status", "--json"))[0]
}

func TestUnlockAsksForTheTokenAndAConfirmation(t *testing.T) {
	p := start(t)
	assert.Contains(t, p.Fails(t, "unlock", "shop"), "--yes")
	assert.Contains(t, p.Fails(t, "unlock", "shpo", "--yes"), "the proxy has shop")
	for _, token := range []string{"", lab.Password} {
		assert.Contains(t, lab.Spawn(t, with(p.Command(t, "unlock", "shop", "--yes"), "WRITEGATE_TOKEN="+token)).Fails(t), "WRITEGATE_TOKEN")
	}
	s := onTerminal(t, p.Command(t, "unlock", "shop"))
	s.await(t, "[y/N]")
	s.press(t, "\n")
	require.Error(t, s.cmd.Wait())
	require.True(t, shop(t, p).Locked)

	s = onTerminal(t, with(p.Command(t, "unlock", "shop", "--for", "15m"), "WRITEGATE_TOKEN="))
	s.await(t, "Operator token:")
	s.press(t, lab.Token+"\n")
	s.await(t, "Lift the lock on shop for 15m00s?")
	s.press(t, "y\n")
	require.NoError(t, s.cmd.Wait())
	assert.WithinDuration(t, time.Now().Add(15*time.Minute), *shop(t, p).Until, time.Minute)

	lab.Output(t, with(p.Command(t, "lock", "--all"), "WRITEGATE_TOKEN=wrong"))
	assert.True(t, shop(t, p).Locked)
}

func TestRulesAreListedWheneverTheyWouldComeIntoForce(t *testing.T) {
	p := start(t)
	p.Unlock(t)
	write := p.Connect(t).Go(insert, "a")
	p.Approve(t, p.Card(t).ID, "--always")
	write.Succeeds(t)
	assert.Contains(t, p.Run(t, "allow", "list"), "notes")
	assert.Contains(t, p.Fails(t, "unlock", "shop"), "notes")
	assert.NotContains(t, p.Fails(t, "unlock", "shop", "--mode", "auto-accept-edits"), "notes")

	assert.Contains(t, p.Fails(t, "mode", "shop", "full-access"), "--yes")
	p.Run(t, "mode", "shop", "full-access", "--yes")
	p.Run(t, "mode", "shop", "auto-accept-edits")
	assert.Contains(t, p.Fails(t, "mode", "shop", "supervised"), "notes")
	assert.Equal(t, locks.AutoAcceptEdits, shop(t, p).Mode)

	rule := decode[[]allowed](t, p.Run(t, "allow", "list", "--json"))[0]
	assert.Contains(t, p.Run(t, "__complete", "allow", "remove", ""), rule.ID)
	p.Run(t, "allow", "remove", rule.ID[:3])
	assert.Equal(t, "[]\n", p.Run(t, "allow", "list", "shop", "--json"))
	p.Fails(t, "allow", "remove", rule.ID)
}

func TestDecidingOnACard(t *testing.T) {
	p := start(t)
	assert.Equal(t, "[]\n", p.Run(t, "pending", "--json"))
	p.Unlock(t)
	agent := p.Connect(t)
	write := agent.Go(insert+" -- \x1b[2J\u202e", "it's")
	id := p.Card(t).ID
	for _, args := range [][]string{{"pending"}, {"show", id[:3]}, {"activity"}} {
		assert.Contains(t, p.Run(t, args...), insert+" -- <U+001B>[2J<U+202E>")
	}
	assert.Contains(t, p.Run(t, "show", id), "$1 = 'it''s'")
	assert.Contains(t, p.Run(t, "__complete", "approve", ""), id)
	assert.Contains(t, p.Run(t, "__complete", "mode", "shop", ""), "full-access")

	for _, flags := range [][]string{{"--sql", ""}, {"--sql", "-"}, {"--sql", "@missing.sql"}, {"--sql", "INSRT"}, {"--max-rows", "-1"}} {
		p.Fails(t, append([]string{"approve", id}, flags...)...)
	}
	require.False(t, write.Done())
	edit := p.Command(t, "approve", id[:3], "--sql", "-")
	edit.Stdin = strings.NewReader("INSERT INTO notes (body) VALUES (upper($1))\r\n")
	lab.Output(t, edit)
	write.Succeeds(t)
	assert.Equal(t, []string{"IT'S"}, p.Notes(t))
	assert.Contains(t, p.Fails(t, "reject", id), "is not pending")
	assert.Contains(t, p.Run(t, "show", id[:8]), "Before the operator's edit")

	write = agent.Go("DELETE FROM notes")
	p.Approve(t, p.Card(t).ID, "--max-rows", "0")
	_ = write.Fails(t)
	write = agent.Go("DELETE FROM notes")
	lab.Output(t, with(p.Command(t, "reject", p.Card(t).ID, "--reason", "keep it"), "WRITEGATE_TOKEN="))
	assert.Contains(t, write.Denied(t, engine.Rejected), "keep it")
	assert.Len(t, p.Notes(t), 1)
}

func TestShowHasTheImpactAndColourOnlyOnATerminal(t *testing.T) {
	p := start(t)
	p.DB.Exec(t, "INSERT INTO notes (body) VALUES ('old')")
	p.Unlock(t)
	p.Connect(t).Go("UPDATE notes SET body = 'new' WHERE body = 'old'")
	id := p.Card(t).ID
	lab.Until(t, "the impact", func() bool { return strings.Contains(p.Run(t, "show", id), "1 row (exact)") })
	assert.Regexp(t, `before .*'old'.*\n +after .*'new'`, p.Run(t, "show", id))
	for noColor, coloured := range map[string]bool{"": true, "1": false} {
		s := onTerminal(t, with(p.Command(t, "show", id), "NO_COLOR="+noColor))
		s.await(t, "after")
		assert.Equal(t, coloured, strings.Contains(s.output.String(), "\x1b"))
		require.NoError(t, s.cmd.Wait())
	}
}

func TestEndingASession(t *testing.T) {
	p := start(t)
	agent := p.Connect(t)
	assert.Contains(t, p.Run(t, "sessions"), lab.Agent)
	id := fmt.Sprint(decode[[]control.Session](t, p.Run(t, "sessions", "--json"))[0].ID)
	p.Run(t, "sessions", "end", id)
	_ = agent.Go("SELECT 1").Fails(t)
	assert.Contains(t, p.Fails(t, "sessions", "end", id), "not found")
}

func TestClassifyOnAConnectionKnowsItsFunctions(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres, lab.Set("connections.shop.read_functions", []string{"add_note"}))
	p.Connect(t)
	const sql = "SELECT add_note('x')"
	assert.Equal(t, classify.Unknown, decode[control.Verdict](t, p.Run(t, "classify", "--json", sql)).Kind)
	assert.Equal(t, classify.Read, decode[control.Verdict](t, p.Run(t, "classify", "--json", "--connection", "shop", sql)).Kind)
}

func TestActivityLiveAndAtRest(t *testing.T) {
	p := start(t)
	agent := p.Connect(t)
	agent.Go("DELETE FROM notes").Denied(t, engine.Locked)
	follow := lab.Spawn(t, p.Command(t, "activity", "--follow", "--status", "refused"))
	lab.Until(t, "the earlier refusal", func() bool { return strings.Contains(follow.Stdout.String(), "DELETE FROM notes") })
	agent.Value(t, "SELECT 42")
	agent.Go("DROP TABLE notes").Denied(t, engine.Locked)
	lab.Until(t, "the later refusal", func() bool { return strings.Contains(follow.Stdout.String(), "DROP TABLE notes") })
	stop(t, follow)
	assert.NotContains(t, follow.Stdout.String(), "SELECT 42")

	live := p.Run(t, "activity", "--json", "--since", "1h", "--agent", lab.Agent)
	assert.Regexp(t, `(?s)DELETE FROM notes.*SELECT 42.*DROP TABLE notes`, live)
	last := decode[activity.Entry](t, p.Run(t, "activity", "--json", "--limit", "1"))
	assert.Equal(t, classify.Schema, last.Kind)
	assert.Empty(t, p.Run(t, "activity", "--json", "--until", "1h"))

	p.Stop(t)
	assert.Equal(t, live, p.Run(t, "activity", "--json", "--since", "1h", "--agent", lab.Agent))
	assert.Contains(t, p.Run(t, "show", last.ID), "DROP TABLE notes")
	assert.Contains(t, p.Run(t, "activity", "--verify"), "intact")
	chain := filepath.Join(p.StateDir, audit.ChainFile)
	text, err := os.ReadFile(chain)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(chain, []byte(strings.Replace(string(text), "FROM notes", "FROM other", 1)), 0o600))
	assert.Contains(t, p.Fails(t, "activity", "--verify"), "edited")
}

func TestWatch(t *testing.T) {
	p := start(t)
	assert.Contains(t, p.Fails(t, "watch"), "needs a terminal")
	p.Unlock(t)
	s := onTerminal(t, with(p.Command(t, "watch"), "VISUAL=", `EDITOR=echo "INSERT INTO notes (body) VALUES ('edited')" >`))
	// The inbox ignores keys until the keyboard has been quiet, so an ignored one is pressed again.
	pressUntil := func(key string, done func() bool) {
		lab.Until(t, "the key "+key, func() bool {
			s.press(t, key)
			time.Sleep(time.Second)
			return done()
		})
	}
	s.await(t, "Nothing is waiting")
	write := p.Connect(t).Go("INSERT INTO notes (body) VALUES ('first')")
	s.await(t, "'first'")
	pressUntil("a", write.Done)
	write.Succeeds(t)

	p.Kill()
	s.await(t, "trying again")
	require.NoError(t, p.Launch())
	write = p.Connect(t).Go("INSERT INTO notes (body) VALUES ('second')")
	s.await(t, "'second'")
	pressUntil("e", func() bool { return s.shows("'edited'") })
	pressUntil("y", write.Done)
	write.Succeeds(t)
	assert.Equal(t, []string{"first", "edited"}, p.Notes(t))
	s.press(t, "\x03")
	require.NoError(t, s.cmd.Wait())
}
