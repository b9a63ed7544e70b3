package console

import (
	"strings"
	"testing"

	"github.com/go-rod/rod"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/test/lab"
)

func TestCommandsAndConsoleShowAndFilterByOutcome(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.MySQL)
	p.Unlock(t, "--mode", "full-access")
	agent := p.Connect(t)
	agent.Exec(t, "INSERT INTO notes (body) VALUES ('whole')")
	agent.Exec(t, "BEGIN; INSERT INTO notes (body) VALUES ('kept'); COMMIT; BEGIN; DELETE FROM notes WHERE body = 'whole'")
	agent.Query(t, lab.CountNotes)
	lab.Until(t, "an open write", func() bool { return strings.Contains(p.Run(t, "activity", "--outcome", "open"), "5 statements") })
	agent.Exec(t, "ROLLBACK")
	lab.Until(t, "the outcome", func() bool { return p.Entry(t, "kept").Outcome == activity.Partial })

	assert.Regexp(t, `^TIME.*OUTCOME.*\n.* partial .*statement 2 stands`, p.Run(t, "activity", "--outcome", "partial"))
	committed := p.Run(t, "activity", "--outcome", "committed", "--limit", "1", "--json")
	assert.Contains(t, committed, "whole")
	assert.NotContains(t, committed, "kept")
	assert.Contains(t, p.Run(t, "activity", "--outcome", "open"), "No entry matches")
	assert.Contains(t, p.Fails(t, "activity", "--outcome", "done"), `"done" is not an outcome`)
	assert.Regexp(t, `(?s)partial.*'kept'.*Outcome +committed.*DELETE.*Outcome +rolled back`, p.Run(t, "show", p.Entry(t, "kept").ID))

	c := openConsole(t, p, "#/activity")
	c.see("summary .badge", "committed")
	require.NoError(t, c.see(`#filters [name="outcome"]`, "").Select([]string{"partial"}, true, rod.SelectorTypeText))
	lab.Until(t, "the filter", func() bool { return len(c.texts("summary")) == 1 })
	assert.Equal(t, []string{"partial"}, c.texts("summary .badge"))
	c.click("summary", "Statements that stand: #2")
	c.see("details[open] .facts", "Only some of it stands")
	assert.Equal(t, []string{"committed", "rolled back"}, c.texts(".outcomes .badge"))
	c.screenshot("outcome")
}
