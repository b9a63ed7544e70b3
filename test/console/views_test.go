package console

import (
	"strings"
	"testing"

	"github.com/go-rod/rod"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

func TestConsoleManagesConnectionsAndShowsActivity(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres, lab.Set("activity.capture_rows", 5),
		lab.Set("connections.warehouse", map[string]any{"listen": testdb.FreeAddr(t), "upstream": testdb.New(t, classify.MySQL).URL}))
	agent := p.Connect(t)
	agent.Query(t, "SELECT name FROM customers WHERE id = $1", 2)
	agent.Go("DROP TABLE notes").Denied(t, engine.Locked)
	c := openConsole(t, p, "#/connections")
	const shop = `[data-name="shop"] `

	c.see(shop+".badge", "read-only")
	c.click(shop+"button", "Lift the lock")
	c.click("dialog button", "Lift the lock")
	c.see(shop+".badge", "write")
	write := agent.Go(consoleInsert, "first")
	p.Approve(t, p.Card(t).ID, "--always")
	write.Succeeds(t)
	c.see(shop+".rule", "notes")
	c.screenshot("connections")

	c.click("#lock-all", "")
	c.see("#health", "All read-only")
	agent.Go(consoleInsert, "locked").Denied(t, engine.Locked)
	c.click(shop+"button", "Lift the lock")
	c.see("dialog .rule", "notes")
	c.screenshot("lift")
	c.click("dialog button", "Lift the lock")

	c.click(shop+"button", "Remove")
	c.click("dialog button", "Remove")
	c.see(shop+"h3", "nothing")
	c.click(shop+"button", "Change the mode")
	c.click("dialog label", "auto-accept-edits")
	c.click("dialog button", "Change the mode")
	c.see(shop+"header", "auto-accept-edits")
	agent.Exec(t, consoleInsert, "by mode")

	c.click(shop+"button", "End")
	c.click("dialog button", "End the session")
	c.see(shop+"h3", "none")
	_ = agent.Go("SELECT 1").Fails(t)

	c.click(".top a", "Activity")
	c.click("summary", "SELECT name")
	c.see("details[open] td", "Birch & Co")
	c.screenshot("activity")
	require.NoError(t, c.see(`#filters [name="status"]`, "").Select([]string{"refused"}, true, rod.SelectorTypeText))
	lab.Until(t, "the filter", func() bool { return len(c.texts("summary")) == 2 })
	assert.Equal(t, []string{"refused", "refused"}, c.texts("summary .badge"))
	lab.Connect(t, p.URL(lab.ReadOnlyAgent)).Go("TRUNCATE orders").Denied(t, engine.Locked)
	c.see("summary:first-child", "TRUNCATE")
}

func TestConsoleFollowsRestartsAndLogins(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	c := openConsole(t, p, "")
	assert.Empty(t, consoleEval[string](c, `() => document.cookie`))

	c.click("#logout", "")
	c.fill("#token", "wrong")
	c.click("#login button", "")
	c.see("#login-error", "not an operator's token")
	c.screenshot("login")
	c.logIn()

	p.Stop(t)
	c.see("#health", "Stale")
	require.NoError(t, p.Launch())
	c.logIn()

	p.Reload(t, lab.Set("operators."+lab.Operator+".token_sha256", strings.Repeat("ab", 32)))
	c.see("#token", "")
}
