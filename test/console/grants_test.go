package console

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/test/lab"
)

func TestConsoleGrantsAndRevokesAPlan(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	c := openConsole(t, p, "")
	agent := p.Connect(t)
	agent.Query(t, "SELECT writegate.request($1, $2)", "<b>tidy</b> up", lab.InsertNote+"; ALTER TABLE customers DROP COLUMN email")
	c.see(".card .purpose", "<b>tidy</b> up")
	c.see(".card .danger-line", "drops a column")
	c.screenshot("plan")
	c.click(".card button", "Approve")
	c.see("dialog h2", "Lift the lock on shop for coder")
	assert.Len(t, p.Pending(t), 1)
	c.click("dialog button", "Lift the lock")
	c.see("#health", "1 of 1 writable")
	agent.Exec(t, lab.InsertNote)

	c.click("[data-view=connections]", "Connections")
	c.see(".connection header", "except for coder")
	c.see(".connection td", "1 of 2 writes sent")
	c.screenshot("grants")
	c.click(".connection td button", "Revoke")
	c.see("#health", "All read-only")
	agent.Go("ALTER TABLE customers DROP COLUMN email").Denied(t, engine.Locked)
}
