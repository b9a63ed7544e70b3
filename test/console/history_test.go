package console

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/operator/control"
	"writegate/test/lab"
)

func (c *consoleTab) awaitEntries(n int) {
	c.t.Helper()
	lab.Until(c.t, fmt.Sprint(n, " entries"), func() bool { return len(c.texts("summary")) == n })
}

func TestConsolePagesAndKeepsItsFilters(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	agent := p.Connect(t)
	for i := range 105 {
		agent.Query(t, fmt.Sprintf("SELECT %d FROM orders", i))
	}
	p.Unlock(t)
	p.ApproveCall(t, agent.Go("BEGIN; DELETE FROM notes WHERE id = 0; COMMIT"))
	c := openConsole(t, p, "#/activity")
	batch, err := c.see("summary", "[3 statements] DELETE notes").Text()
	require.NoError(t, err)
	for _, part := range []string{"by " + lab.Operator, "shop", time.Now().Format("Jan ")} {
		assert.Contains(t, batch, part)
	}

	c.fill(`#filters [name="table"]`, "orders")
	c.see("summary:first-child", "SELECT 104 ")
	c.see(`#pages [href*="table=orders"]`, "Older")
	c.see("#activity-state", "cut at 100")
	c.screenshot("activity-paged")
	c.click("#pages a", "Older")
	c.awaitEntries(5)
	require.NoError(t, c.page.Reload())
	c.see("summary", "SELECT 0 ")
	c.awaitEntries(5)
	assert.Equal(t, "orders", consoleEval[string](c, `() => document.querySelector('[name=table]').value`))
	c.click("#pages a", "Newest")
	c.awaitEntries(100)

	c.run(`() => { const since = document.querySelector('[name=since]'); since.value = '2999-01-01'; since.dispatchEvent(new Event('input', { bubbles: true })); }`)
	c.see("#activity-state", "No entry matches")
}

func lockOf(t *testing.T, p *lab.Proxy) control.Connection {
	var connections []control.Connection
	p.Get(t, "/v1/connections", &connections)
	return connections[0]
}

func TestConsoleLiftsALockOnlyOnPurpose(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t, "--for", "5m")
	held := p.Connect(t).Go(consoleInsert, "waits")
	card := p.Card(t)
	c := openConsole(t, p, "#/connections")

	c.click(".connection button", "Extend")
	c.click("dialog button", "Extend")
	lab.Until(t, "the extension", func() bool { return time.Until(*lockOf(t, p).Until) > 30*time.Minute })
	assert.Equal(t, card.ID, p.Card(t).ID)

	// The page clicks what replaces Lock as soon as it is there.
	c.run(`() => new MutationObserver((_, observer) => {
		const lift = [...document.querySelectorAll('.connection button')].find((b) => b.textContent.includes('Lift'));
		if (lift) { observer.disconnect(); lift.click(); }
	}).observe(document.querySelector('.connection'), { childList: true, subtree: true })`)
	lab.Until(t, "the dialog to close", func() bool { return len(c.texts("dialog")) == 0 })
	c.click(".connection button.danger", "Lock")
	held.Denied(t, engine.Locked)
	c.see(".connection button:enabled", "Lift the lock")
	assert.Empty(t, c.texts("dialog"))

	c.click(".connection button", "Lift the lock")
	c.click("dialog label", "full-access")
	c.see("dialog button:enabled", "Lift the lock")
	c.press(input.Enter)
	c.see("dialog button:enabled", "Lift the lock")
	assert.True(t, lockOf(t, p).Locked)

	p.Stop(t)
	c.see("dialog .error", "lost touch")
	c.see("dialog button:disabled", "Lift the lock")
	c.see(".connection button:disabled", "Lift the lock")
}

func TestConsoleEndsABusySession(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	agent := p.Connect(t)
	c := openConsole(t, p, "#/connections")
	require.NoError(t, c.see(".connection button", "End").Hover())
	require.NoError(t, c.page.Mouse.Down(proto.InputMouseButtonLeft, 1))
	c.run(`async () => {
		(await import('./live.js')).on('sessions', (sessions) => { window.heard = JSON.stringify(sessions); });
	}`)
	agent.Query(t, "SELECT 'a much longer statement than any before it, which would move the button'")
	p.Connect(t)
	lab.Until(t, "the page to hear of it", func() bool {
		return strings.Contains(consoleEval[string](c, `() => window.heard ?? ''`), "much longer")
	})
	require.NoError(t, c.page.Mouse.Up(proto.InputMouseButtonLeft, 1))
	c.see("dialog", "End session")
	c.see(".connection td", "much longer")
}

func TestConsoleFindsAWriteByItsRowAndUndoesIt(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t)
	agent := p.Connect(t)
	const names = "SELECT name FROM customers WHERE id <= 2 ORDER BY id"
	p.ApproveCall(t, agent.Go("UPDATE customers SET name = '<b>wrong</b>' WHERE id <= 2"))
	p.ApproveCall(t, agent.Go("UPDATE customers SET name = 'later' WHERE id = 1"))
	assert.Regexp(t, `(?s)before +2 +'Birch & Co'.*after +2 +'<b>wrong</b>'`, p.Run(t, "activity", "--table", "customers", "--key", "2"))

	c := openConsole(t, p, "#/activity")
	c.fill(`#filters [name="table"]`, "customers")
	c.fill(`#filters [name="key"]`, "2")
	c.see("#row-history del", "Birch & Co")
	c.see("#row-history ins", "<b>wrong</b>")
	c.awaitEntries(1)
	c.click("#row-history button", "")
	c.see("details[open] .changed del", "Birch & Co")
	c.screenshot("row-history")

	c.click("details[open] button", "Undo")
	c.click("dialog button", "Show the card")
	c.see("dialog .error", "changed since")
	c.click("dialog label", "Skip rows")
	c.click("dialog button", "Show the card")
	c.ready(p.Card(t).ID)
	c.see(".card ins", "Birch & Co")
	c.screenshot("undo")
	c.click(".card footer button", "Approve")
	c.see(".card .status", "committed")
	assert.Equal(t, [][]string{{"later"}, {"Birch & Co"}}, agent.Query(t, names))

	c.click(".top a", "Activity")
	c.see("#row-history ins", "Birch & Co")
	c.awaitEntries(2)
}
