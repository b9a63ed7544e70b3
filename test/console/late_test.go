package console

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"writegate/classify"
	"writegate/test/lab"
)

func TestConsoleEditsACardWhoseCallHasEnded(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres, lab.Set("approvals.hold", "2s"))
	p.Unlock(t)
	c := openConsole(t, p, "")
	const update = "UPDATE orders SET status = 'void' WHERE id <= 8"
	agent := p.Connect(t)
	assert.Error(t, agent.Go(update).Fails(t))
	c.see(".card", "no longer waiting")

	c.click(".card button", "Edit")
	c.fill("dialog textarea", "UPDATE orders SET status = 'void'")
	c.click("dialog button", "Preview")
	c.see("dialog .warning", "no WHERE")
	c.see("dialog .warning", "not counted")
	c.fill("dialog textarea", "UPDATE orders SET status = 'void' WHERE id <= 2")
	c.click("dialog button", "Preview")
	c.click("dialog button", "Approve the edit")
	c.see(".card footer", "when the agent sends it again")
	assert.EqualValues(t, 2, agent.Go(update).Succeeds(t))
	c.see(".card header", "committed")
	c.see(".card", "as the agent sent it")

	agent.Go(update)
	c.see(".item:not(.ended) .weight", "repeat")
}

func TestConsoleShowsCascadesAndLiftsABound(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.DB.Exec(t, `CREATE TABLE carts (id int PRIMARY KEY); CREATE TABLE picks (cart int REFERENCES carts ON DELETE CASCADE);
		INSERT INTO carts VALUES (1); INSERT INTO picks SELECT 1 FROM generate_series(1, 50)`)
	p.Unlock(t)
	c := openConsole(t, p, "")
	write := p.Connect(t).Go("DELETE FROM carts WHERE id = 1")
	c.see(".item .weight", "51 rows, 50 by cascade")
	c.see(".impact .warning", "50 rows of")
	c.click(".card button", "Bound rows")
	c.click("dialog .option", "any number")
	c.click("dialog button", "Approve")
	write.Succeeds(t)
	assert.Nil(t, p.Entry(t, "DELETE").MaxRows)
}
