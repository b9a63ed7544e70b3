package console

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-rod/rod/lib/input"
	"github.com/stretchr/testify/assert"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/test/lab"
)

// The page itself makes each slip, so that a slow machine cannot turn one into two separate acts.
const slipHelpers = `() => {
	window.approvals = 0;
	const send = window.fetch;
	window.fetch = (url, options) => {
		if (url.endsWith('/approve')) approvals++;
		return send(url, options);
	};
	window.button = (scope, label) => [...document.querySelectorAll(scope + ' button')].find((b) => b.textContent === label);
	window.tap = (target) => {
		target.dispatchEvent(new PointerEvent('pointerdown', {bubbles: true}));
		target.click();
	};
	window.type = (text) => [...text].forEach((key) => document.activeElement.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true})));
}`

func TestConsoleSlipsApproveNothing(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t)
	c := openConsole(t, p, "")
	c.resize(375, 740)
	p.Connect(t).Go(consoleInsert, "slip")
	id := p.Card(t).ID
	c.run(slipHelpers)

	for name, slip := range map[string]string{
		"a double tap on Cancel":       `tap(button('.card', 'Reject')); await new Promise((r) => setTimeout(r, 900)); tap(button('dialog', 'Cancel')); tap(button('.card', 'Approve'))`,
		"a double tap on Approve":      `tap(button('.card', 'Approve')); tap(button('.card', 'Approve'))`,
		"a double tap on Always allow": `tap(button('.card', 'Always allow')); tap(button('dialog', 'Always allow'))`,
		"a word that starts with a":    `type('and')`,
		"a word that ends with a":      `type('data')`,
		"a tap as the phone turns":     `dispatchEvent(new Event('resize')); tap(button('.card', 'Approve'))`,
		"an early r and its reason":    `dispatchEvent(new Event('focus')); type('r'); if (!document.querySelector('dialog input')) throw 'r was dropped'; type('a')`,
	} {
		c.ready(id)
		c.run(`async () => { ` + slip + `; document.querySelector('dialog')?.close() }`)
		c.ready(id)
		assert.Zero(t, consoleEval[int](c, `() => approvals`), name)
	}
	assert.Empty(t, p.Notes(t))
}

func TestConsoleLeadsWithWhatIsDestructive(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t)
	c := openConsole(t, p, "")
	statements := []string{"CREATE TABLE t (a int)"}
	for i := range 299 {
		statements = append(statements, fmt.Sprintf("INSERT INTO notes (body) VALUES ('%d')", i))
	}
	statements[176] = "ALTER TABLE orders DROP COLUMN total"
	write := p.Connect(t).Go(strings.Join(statements, ";\n"))
	id := p.Card(t).ID
	c.ready(id)
	c.see(".card h2", "ALTER TABLE orders; CREATE TABLE t; INSERT notes")
	c.see(".danger-line", "drops a column")
	p.Connect(t).Go("BEGIN; UPDATE orders SET status = 'x' WHERE id <= 3; COMMIT")
	c.see(".item:nth-child(2) .weight", "3 rows")
	c.screenshot("destructive")

	for name, size := range map[string][2]int{"upright": {375, 667}, "sideways": {667, 331}} {
		c.resize(size[0], size[1])
		c.ready(id)
		assert.Greater(t, consoleEval[int](c, `() => document.querySelector('.card .body').clientHeight`), 150, name)
		assert.Empty(t, consoleEval[[]string](c, `() => [...document.querySelectorAll('.top *, .card > *, .card > header *, .card footer *')].filter((e) => {
			const box = e.getBoundingClientRect();
			return box.right > innerWidth + 1 || box.bottom > innerHeight + 1;
		}).map((e) => e.textContent)`), name)
		c.see(".card button", "Next")
		c.screenshot("destructive-" + name)
	}
	c.click(".danger-line button", "#177")
	c.see(".sql:focus", "DROP COLUMN total")

	c.ready(id)
	c.press('a')
	c.see("dialog", "drops a column")
	c.screenshot("destructive-dialog")
	p.Reject(t, id, "--reason", "keep the totals")
	c.see("dialog .error", "Rejected by "+lab.Operator+": keep the totals")
	write.Denied(t, engine.Rejected)
	assert.Contains(t, consoleEval[string](c, `async (id) => (await import('./api.js')).call('POST', ['requests', id, 'approve'], {}).catch((e) => e.message)`, id),
		"was rejected by "+lab.Operator+": keep the totals")
}

func TestConsolePreviewsAndKeepsAnEdit(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t)
	write := p.Connect(t).Go("UPDATE orders SET status = 'void' WHERE id <= 8")
	id := p.Card(t).ID
	c := openConsole(t, p, "#/inbox/"+id[:6])
	c.resize(375, 667)
	c.ready(id)
	c.see(".card .impact", "8 rows")
	c.see(".card footer", "more than 8 rows")

	c.press('e')
	c.fill("dialog textarea", "UPDATE orders SET status = 'void'")
	c.press(input.Escape)
	c.click(".card button.drafted", "Edit")
	c.click("dialog button", "Preview")
	c.see("dialog .warning", "no WHERE")
	c.screenshot("edit-preview")

	c.fill("dialog textarea", "UPDATE orders SET status = 'void' WHERE id <= 2")
	c.click("dialog button", "Preview")
	c.see("dialog .impact", "2 rows")
	c.click("dialog button", "Approve the edit")
	assert.EqualValues(t, 2, write.Succeeds(t))
	c.see(".card footer", "with an edit")
	assert.NotContains(t, strings.Join(c.texts(".card .impact"), ""), "8 rows")

	assert.Equal(t, []string{"20", "x", "280", "y"}, consoleEval[[]string](c, `async () => {
		const before = Array.from({length: 300}, (_, i) => 'INSERT INTO t VALUES (' + i + ');').join('\n');
		const runs = (await import('./diff.js')).diff(before, before.replace('(20)', '(x)').replace('(280)', '(y)'));
		return runs.filter((run) => run.change !== 'kept').map((run) => run.text);
	}`))
	assert.Empty(t, consoleEval[[]string](c, `async () => {
		const {diff} = await import('./diff.js');
		let seed = 1;
		const random = (n) => (seed = seed * 16807 % 2147483647) % n;
		const text = () => Array.from({length: random(20)}, () => 'ab \n,'[random(5)]).join('');
		const without = (runs, change) => runs.filter((run) => run.change !== change).map((run) => run.text).join('');
		return Array.from({length: 2000}, () => [text(), text()])
			.filter(([a, b]) => without(diff(a, b), 'added') !== a || without(diff(a, b), 'removed') !== b).flat();
	}`), "a difference gives back both of its texts")
}

func TestConsoleGivesUpOnAStalledApproval(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t)
	c := openConsole(t, p, "")
	p.Connect(t).Go(consoleInsert, "stalled")
	id := p.Card(t).ID
	c.ready(id)
	c.run(`() => {
		const clock = new AbortController();
		AbortSignal.timeout = () => clock.signal;
		window.timeUp = () => clock.abort(new DOMException('', 'TimeoutError'));
		window.fetch = (url, {signal}) => new Promise((_, fail) => signal.addEventListener('abort', () => fail(signal.reason)));
	}`)
	c.press('a')
	c.see(".card footer", "Sending")
	c.run(`() => timeUp()`)
	c.see("#notice", "did not answer in")
	c.ready(id)
}
