package console

import (
	"context"
	"strings"
	"testing"

	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/test/lab"
)

const consoleInsert = "INSERT INTO notes (body) VALUES ($1)"

func TestConsoleDecidesOnHeldWrites(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		c := openConsole(t, p, "")
		agent := p.Connect(t)
		hold := func(sql string, args ...any) *lab.Call {
			write := agent.Go(sql, args...)
			id := p.Card(t).ID
			c.click(`.item[href$="`+id+`"]`, "")
			c.ready(id)
			return write
		}

		write := hold(consoleInsert, "approved")
		assert.Equal(t, "(1) writegate", consoleEval[string](c, `() => document.title`))
		c.see(".card .values", "approved")
		c.click(".card button", "Approve")
		write.Succeeds(t)
		c.see(".card header", "committed")
		assert.Empty(t, c.texts(".card footer button:enabled"))
		assert.Equal(t, lab.Operator, p.Entry(t, "INSERT").DecidedBy)

		write = hold("DELETE FROM notes")
		c.see(".card .warning", "WHERE")
		c.press('r')
		c.fill("dialog input", "keep the notes")
		c.press(input.Enter)
		assert.Contains(t, write.Denied(t, engine.Rejected), "keep the notes")

		write = hold("UPDATE orders SET status = 'void' WHERE id <= 8")
		c.press('e')
		c.fill("dialog textarea", "UPDATE orders SET WHERE")
		c.click("dialog button", "Preview")
		c.see("dialog .error:not(:empty)", "")
		c.fill("dialog textarea", "UPDATE orders SET status = 'void' WHERE id <= 2")
		c.see(".diff ins", "2")
		assert.Equal(t, []string{"8", "2"}, c.texts(".diff del, .diff ins"))
		c.click("dialog button", "Preview")
		c.see("dialog .impact", "2 rows")
		c.screenshot("edit-" + string(dialect))
		c.click("dialog button", "Approve the edit")
		assert.EqualValues(t, 2, write.Succeeds(t))
		c.see(".card", "as the agent sent it")

		write = hold("UPDATE orders SET status = 'lost' WHERE id <= 8")
		c.press('b')
		c.fill("dialog input", "3")
		c.click("dialog button", "Approve")
		assert.ErrorContains(t, write.Fails(t), "writegate:")

		write = hold(consoleInsert, "always")
		c.press('A')
		c.see("dialog .sql", "notes")
		c.click("dialog button", "Always allow")
		write.Succeeds(t)
		agent.Exec(t, consoleInsert, "by rule")

		assert.Equal(t, []string{"approved", "always", "by rule"}, p.Notes(t))
		assert.Equal(t, []string{"1", "2"}, p.DB.Column(t, "SELECT id FROM orders WHERE status IN ('void', 'lost') ORDER BY id"))
	})
}

func TestConsoleKeepsInputForOneCardOffTheNext(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t)
	c := openConsole(t, p, "")
	const places = `() => [...document.querySelectorAll('.item:first-child, .card footer button')].map((e) => JSON.stringify(e.getBoundingClientRect()))`

	first := p.Connect(t).Go(consoleInsert, "first")
	c.ready(p.Card(t).ID)
	before := consoleEval[[]string](c, places)
	p.Connect(t).Go(consoleInsert, "second")
	second := p.Cards(t, 2)[1].ID
	c.see(".item:nth-child(2)", "")
	assert.Equal(t, before, consoleEval[[]string](c, places), "a new card moves nothing")

	c.press('a')
	first.Succeeds(t)
	c.see(".card header", "committed")
	c.press('a')
	assert.Equal(t, before, consoleEval[[]string](c, places), "nor does an ended one")

	// The page itself sends this key, so that a slow machine cannot make it late.
	c.run(`() => addEventListener('hashchange', () => document.body.dispatchEvent(new KeyboardEvent('keydown', {key: 'a', bubbles: true})))`)
	c.press('n')
	c.ready(second)
	heldDown := proto.InputDispatchKeyEvent{Type: proto.InputDispatchKeyEventTypeKeyDown, Key: "a", AutoRepeat: true}
	require.NoError(t, heldDown.Call(c.page))
	c.press('r')
	c.see("dialog button:enabled", "Reject")

	p.Reject(t, second, "--reason", "decided elsewhere")
	c.see("dialog button:disabled", "Reject")
	assert.Equal(t, []string{"first"}, p.Notes(t))
}

func TestConsoleLinkOpensTheCardOrItsOutcome(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t)
	p.Connect(t).Go(consoleInsert, "older")
	p.Card(t)
	p.Connect(t).Go(consoleInsert, "linked")
	id := p.Cards(t, 2)[1].ID

	c := openConsole(t, p, "#/inbox/"+id)
	c.ready(id)
	p.Reject(t, id, "--reason", "not today")
	require.NoError(t, c.page.Reload())
	c.see(`.card[data-status="rejected"]`, "not today")
	assert.Empty(t, c.texts(".card footer button:enabled"))

	c.run(`() => { location.hash = '#/inbox/0000' }`)
	c.see("#desk", "cannot be shown")
}

func TestConsoleShowsImpact(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, lab.Set("agents.support", map[string]any{"password": lab.Password, "connections": []string{lab.Connection}}))
		p.Unlock(t)
		c := openConsole(t, p, "")
		p.Connect(t).Go("UPDATE orders\n   SET status = $1, total = round(total * 0.9, 2)\n WHERE status = $2 AND total > 5", "discounted", "new")
		id := p.Card(t).ID
		lab.Connect(t, p.URL("support")).Go("DELETE FROM orders WHERE status = 'deleted'")
		p.Cards(t, 2)
		p.Connect(t).Go("ALTER TABLE customers ADD COLUMN phone text")
		c.see(".item", "ALTER")
		c.ready(id)

		c.see(".impact .headline", "3 rows")
		c.see(".impact .badge", "exact")
		c.see(".item:first-child .weight", "3 rows")
		assert.Subset(t, c.texts(".impact del"), []string{"new", "150.00"})
		assert.Subset(t, c.texts(".impact ins"), []string{"discounted", "135.00"})
		c.screenshot("console-" + string(dialect))

		c.resize(375, 740)
		dark := proto.EmulationSetEmulatedMedia{Features: []*proto.EmulationMediaFeature{{Name: "prefers-color-scheme", Value: "dark"}}}
		require.NoError(t, dark.Call(c.page))
		assert.Empty(t, consoleEval[[]string](c, `() => [...document.querySelectorAll('.top *, .card > *, .card footer *')].filter((e) => {
			const box = e.getBoundingClientRect();
			return box.right > innerWidth || box.bottom > innerHeight;
		}).map((e) => e.textContent)`), "on a phone the controls are in view")
		assert.Empty(t, consoleEval[[]string](c, `() => [...document.querySelectorAll('.impact .scroller')].filter((e) =>
			e.scrollWidth > e.clientWidth).map((e) => e.textContent)`), "and so are the changed values")
		c.screenshot("phone-" + string(dialect))
	})
}

func TestConsoleShowsLargeCardsWhole(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t)
	c := openConsole(t, p, "")

	long := "INSERT INTO notes (body) VALUES " + strings.Repeat("('a row 🙂'), ", 10_000) + "('the last')"
	write := p.Connect(t).Go(long)
	c.ready(p.Card(t).ID)
	assert.True(t, c.texts(".card .sql")[0] == long, "the SQL is whole")
	c.screenshot("long")
	c.press('a')
	assert.EqualValues(t, 10_001, write.Succeeds(t))

	conn, err := pgx.Connect(t.Context(), p.URL(lab.Agent))
	require.NoError(t, err)
	defer conn.Close(context.Background())
	var batch pgx.Batch
	for range 1_999 {
		batch.Queue(consoleInsert, "filler")
	}
	batch.Queue(consoleInsert, "the last value")
	batch.Queue("DELETE FROM orders WHERE id = 1")
	write = lab.Go(func() (int64, error) { return 0, conn.SendBatch(t.Context(), &batch).Close() })
	id := p.Card(t).ID
	c.click(".item:not(.ended)", "")
	c.ready(id)
	c.see(".card h3", "2,000 × INSERT, 1 × DELETE")
	c.fill(".statement .pager input", "100")
	c.see(".card td", "the last value")
	assert.Less(t, consoleEval[int](c, `() => document.querySelectorAll('.card *').length`), 2000)
	c.screenshot("batch")
	c.click(".card footer button", "Reject")
	c.click("dialog button", "Reject")
	write.Denied(t, engine.Rejected)
}
