package stories

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/test/lab"
)

// awkwardPurpose would end a comment, a string or a line if it were not encoded.
const awkwardPurpose = `It's 100% "safe" */; DELETE FROM orders; /* \' + é`

func TestMCPAsksForAccessWithAPlan(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		m := startModel(t, p.URL(lab.Agent))
		const plan = "CREATE TABLE coupons (code varchar(20)); INSERT INTO coupons VALUES ('WELCOME');"
		require.Contains(t, m.fails(t, "write", writing(plan)), "request_access")
		m.fails(t, "read", reading("SELECT writegate.request('by the wrong tool')"))

		asked := m.call(t, "request_access", arguments{"purpose": awkwardPurpose, "plan": plan})
		card := p.Card(t)
		require.Contains(t, asked, "id: "+card.ID+"\nstatus: pending")
		require.Equal(t, awkwardPurpose, card.Purpose)
		waiting := m.start(t.Context(), "wait", arguments{"id": card.ID})
		p.Approve(t, card.ID, "--yes")
		require.Contains(t, waiting.text(t, false), "status: approved")
		m.call(t, "write", writing(plan))
		require.Equal(t, "WELCOME", p.DB.Value(t, "SELECT code FROM coupons"))

		write := m.start(t.Context(), "write", arguments{"sql": lab.InsertNote + " -- a note", "purpose": awkwardPurpose})
		card = p.Card(t)
		require.Equal(t, awkwardPurpose, card.Purpose)
		require.Len(t, card.Statements, 1)
		p.Reject(t, card.ID, "--reason", "no notes today")
		require.Contains(t, write.text(t, true), "no notes today")

		require.Contains(t, startModel(t, p.URL(lab.ReadOnlyAgent)).fails(t, "request_access", arguments{"purpose": "Please"}), "read")
	})
}

func TestMCPWaitLeavesTheRequestPending(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		startModel(t, p.URL(lab.Agent)).call(t, "request_access", arguments{"purpose": "Please"})
		id := p.Card(t).ID
		hasty := startModel(t, p.URL(lab.Agent), "--timeout", "1s")
		var wait *toolCall
		// On a loaded machine the time may run out during the login.
		lab.Until(t, "a wait reaches the proxy", func() bool {
			wait = hasty.start(t.Context(), "wait", arguments{"id": id})
			wait.Succeeds(t)
			return !wait.result.IsError
		})
		require.Contains(t, wait.text(t, false), "status: pending")
		p.Reject(t, id, "--reason", "not today")
		require.Contains(t, startModel(t, p.URL(lab.Agent)).call(t, "wait", arguments{"id": id}), "status: rejected\nreason: \"not today\"")
	})
}

// With WRITEGATE_LONG the hold is the default one too, so each wait for a person nears the client's 60 s.
func TestMCPStaysWithinTheTypeScriptClientsLimit(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		hold := lab.Set("approvals.hold", "500ms")
		if os.Getenv("WRITEGATE_LONG") != "" {
			hold = lab.Set("approvals.hold", nil)
		}
		p := lab.Start(t, dialect, hold)
		agent := lab.Spawn(t, p.NewProject(t, "testdata/mcp").Script(t, "exec node client.mjs"))
		printed := func(text string) {
			lab.Until(t, "the agent prints "+text, func() bool {
				require.False(t, agent.Done(), "%s%s", &agent.Stdout, &agent.Stderr)
				return strings.Contains(agent.Stdout.String(), text)
			})
		}
		id := p.Card(t).ID
		printed(`"name":"wait"`)
		p.Approve(t, id, "--yes")
		printed("still waiting")
		p.Approve(t, p.Card(t).ID)

		last := map[string]string{}
		for line := range strings.Lines(agent.Succeeds(t)) {
			var result struct{ Name, Text string }
			require.NoError(t, json.Unmarshal([]byte(line), &result))
			last[result.Name] = result.Text
		}
		require.Equal(t, "describe_schema read request_access status wait write", last["tools"])
		require.Contains(t, last["read"], "楓商店")
		require.Contains(t, last["wait"], "status: approved")
		require.Contains(t, last["write"], "The SQL ran")
		require.Equal(t, []string{"from node"}, p.Notes(t))
	})
}
