package stories

import (
	"context"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/test/lab"
)

// model is an MCP client of `writegate mcp`.
type model struct{ session *sdk.ClientSession }

type arguments = map[string]any

func startModel(t *testing.T, dsn string, flags ...string) model {
	t.Helper()
	cmd := lab.Command(t, lab.Binary(t), append([]string{"mcp"}, flags...)...)
	cmd.Env = []string{"WRITEGATE_DSN=" + dsn}
	session, err := sdk.NewClient(&sdk.Implementation{Name: "story"}, nil).Connect(t.Context(), &sdk.CommandTransport{Command: cmd}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { _ = session.Close() })
	return model{session}
}

// toolCall is a call in progress.
type toolCall struct {
	*lab.Call
	result *sdk.CallToolResult
}

func (m model) start(ctx context.Context, tool string, args arguments) *toolCall {
	call := &toolCall{}
	call.Call = lab.Go(func() (_ int64, err error) {
		call.result, err = m.session.CallTool(ctx, &sdk.CallToolParams{Name: tool, Arguments: args})
		return 0, err
	})
	return call
}

func (c *toolCall) text(t *testing.T, failed bool) string {
	t.Helper()
	c.Succeeds(t)
	text := c.result.Content[0].(*sdk.TextContent).Text
	require.Equal(t, failed, c.result.IsError, text)
	return text
}

func (m model) call(t *testing.T, tool string, args arguments) string {
	t.Helper()
	return m.start(t.Context(), tool, args).text(t, false)
}

func (m model) fails(t *testing.T, tool string, args arguments) string {
	t.Helper()
	return m.start(t.Context(), tool, args).text(t, true)
}

func reading(sql string) arguments { return arguments{"sql": sql} }
func writing(sql string) arguments { return arguments{"sql": sql, "purpose": "A story"} }

func TestMCPReadsAndDescribes(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		m := startModel(t, p.URL(lab.Agent))
		require.Contains(t, m.call(t, "status", nil), "lock: locked")
		require.Equal(t, `columns: ["name","email","blank"]`+"\n"+`["Drop's Table Shop",null,""]`+"\nrows shown: 1\n",
			m.call(t, "read", reading("SELECT name, email, '' AS blank FROM customers WHERE id = 4;")))
		require.Contains(t, m.call(t, "read", reading("SELECT name FROM customers WHERE id = 5")), "楓商店")
		require.Contains(t, m.call(t, "read", reading("SELECT name FROM customers WHERE id = 0")), `columns: ["name"]`)
		require.Contains(t, m.fails(t, "read", reading("SELECT nme FROM customers")), "nme")
		require.Contains(t, m.fails(t, "read", arguments{"query": "SELECT 1"}), "query")

		require.Contains(t, m.call(t, "describe_schema", nil), `["paid_orders","view"`)
		orders := m.call(t, "describe_schema", arguments{"table": "orders"})
		for _, fact := range []string{`["total",`, "(10,2)", lab.Pick(dialect, "orders_pkey", "PRIMARY"), "customers"} {
			require.Contains(t, orders, fact)
		}
		require.Contains(t, m.call(t, "describe_schema", arguments{"table": "order"}), "paid_orders")
		require.Contains(t, m.call(t, "describe_schema", arguments{"table": `a'b".c`}), "rows shown: 0")

		const many = " FROM orders a, orders b, orders c, orders d"
		narrow := m.call(t, "read", reading("SELECT a.id"+many))
		require.Contains(t, narrow, "rows shown: 500\n[cut: there are more rows")
		wide := m.call(t, "read", reading("SELECT repeat('é', 9000)"+many))
		require.Contains(t, wide, "[cut: the value has 18000 bytes]")
		require.Contains(t, wide, "[cut: there are more rows")
		require.Less(t, len(wide), 41_000)
		lab.Until(t, "the reads that were cut end", func() bool { return !strings.Contains(p.Run(t, "sessions"), lab.Agent) })
	})
}

func TestMCPReadCannotWriteInFullAccess(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t, "--mode", "full-access")
		m := startModel(t, p.URL(lab.Agent))
		for _, sql := range []string{
			lab.InsertNote, "COMMIT; " + lab.InsertNote, "SET TRANSACTION READ WRITE", "CREATE TABLE made (id int)",
			"SELECT add_note('x')", "CALL write_note('x')", "SELECT * FROM noting_view", lab.DisguisedWrite, "",
		} {
			m.fails(t, "read", reading(sql))
		}
		require.Empty(t, p.Notes(t))
		require.Empty(t, p.Pending(t))

		require.Contains(t, m.fails(t, "write", writing("BEGIN; "+lab.InsertNote)), "rolled back")
		require.Empty(t, p.Notes(t))
		require.Contains(t, m.call(t, "write", writing("BEGIN; "+lab.InsertNote+"; COMMIT; -- done")), lab.Pick(dialect, "INSERT 0 1", "rows affected: 1"))
		require.Len(t, p.Notes(t), 1)
		half := m.fails(t, "write", writing(lab.InsertNote+"; INSERT INTO customers (id, name) VALUES (1, 'twice')"))
		require.Contains(t, half, lab.Pick(dialect, "were rolled back", "may stand"))
		require.Len(t, p.Notes(t), lab.Pick(dialect, 1, 2))
	})
}

func TestMCPRefusesADSNThatSkipsTheProxy(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		require.Contains(t, startModel(t, p.DB.URL).fails(t, "write", writing(lab.InsertNote)), "must not lead straight to a database")
		require.Empty(t, p.Notes(t))
	})
}

func TestMCPWriteOutlivesTheHoldAndARestart(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, lab.Set("approvals.hold", "300ms"))
		p.Unlock(t)
		m := startModel(t, p.URL(lab.Agent))
		require.Contains(t, m.fails(t, "write", writing(lab.InsertNote)), "still waiting")
		p.Stop(t)
		require.Contains(t, m.fails(t, "write", writing(lab.InsertNote)), "Nothing ran")
		require.NoError(t, p.Launch())
		p.Approve(t, p.Card(t).ID)
		m.call(t, "write", writing(lab.InsertNote))
		require.Len(t, p.Notes(t), 1)
	})
}

func TestMCPAnswersWithinItsTimeout(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		m := startModel(t, p.URL(lab.Agent), "--timeout", "1s")
		slow := reading(lab.Pick(dialect, "SELECT pg_sleep(200)", "SELECT sleep(200), id FROM orders"))
		// On a loaded machine the time may run out during the login.
		lab.Until(t, "a read is cancelled", func() bool { return strings.Contains(m.fails(t, "read", slow), "cancelled after 1s") })
		require.Contains(t, m.fails(t, "write", writing(lab.InsertNote)), "has not finished")
		p.Approve(t, p.Card(t).ID)
		lab.Until(t, "every session ends", func() bool { return !strings.Contains(p.Run(t, "sessions"), lab.Agent) })
		require.Contains(t, m.call(t, "write", writing(lab.InsertNote)), "not run a second time")
		require.Len(t, p.Notes(t), 1)
	})
}

func TestMCPWithdrawsAWriteThatItsClientGivesUp(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		m := startModel(t, p.URL(lab.Agent))
		ctx, giveUp := context.WithCancel(t.Context())
		m.start(ctx, "write", writing(lab.InsertNote))
		p.Card(t)
		giveUp()
		p.Cards(t, 0)

		const call = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"story","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"write","arguments":{"sql":"DELETE FROM notes","purpose":"A story"}}}
`
		cmd := lab.Command(t, lab.Binary(t), "mcp")
		cmd.Env = []string{"WRITEGATE_DSN=" + p.URL(lab.Agent)}
		input, err := cmd.StdinPipe()
		require.NoError(t, err)
		server := lab.Spawn(t, cmd)
		_, err = input.Write([]byte(call))
		require.NoError(t, err)
		id := p.Card(t).ID
		require.NoError(t, input.Close())
		server.Wait(t)
		p.Cards(t, 0)
		require.Contains(t, p.Run(t, "show", id), "withdrawn")
	})
}
