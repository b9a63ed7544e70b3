// Package mcp is an MCP server whose tools reach a database through the proxy. Its descriptions,
// results and errors are read by a model.
package mcp

import (
	"context"
	"fmt"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"writegate/classify"
	"writegate/internal/agent"
)

// DefaultTimeout lies between the proxy's default hold and the 60 s after which MCP clients give up.
const DefaultTimeout = 55 * time.Second

const instructions = `This %s database is behind writegate. Reads run at once. A write is refused while the connection is locked, and otherwise may wait for a person to approve it.
To change something: call status. If writes are refused, or the change has several steps, call request_access with the whole SQL as its plan, then wait, then write.
If a person rejects a write, tell the user the reason. Do not look for another way to make the same change.`

type server struct {
	client *agent.Client
	// timeout bounds each call.
	timeout time.Duration
	writes  *writes
}

// Serve answers one MCP client until it leaves or ctx ends. Writes that are still under way are then cancelled.
func Serve(ctx context.Context, transport sdk.Transport, client *agent.Client, version string, timeout time.Duration) error {
	s := &server{client: client, timeout: timeout, writes: newWrites(ctx)}
	defer s.writes.close()
	database := "PostgreSQL"
	if client.Dialect() == classify.MySQL {
		database = "MySQL or MariaDB"
	}
	tools := sdk.NewServer(&sdk.Implementation{Name: "writegate", Version: version},
		&sdk.ServerOptions{Instructions: fmt.Sprintf(instructions, database)})
	reads := &sdk.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}

	add(s, tools, s.read, &sdk.Tool{Name: "read", Annotations: reads, Description: fmt.Sprintf(
		"Run one read-only SQL statement, such as SELECT, SHOW or EXPLAIN, on the %s database. It needs no approval and can never write. "+
			"Each row is a JSON array of strings, with null for NULL. The result is cut at %d rows or %d bytes, and a value at %d bytes; it says when. "+
			"A read is cancelled after %s. Each call has a new session, so settings do not carry over.",
		database, agent.MaxRows, agent.MaxBytes, agent.MaxValueBytes, timeout)})
	add(s, tools, s.describe, &sdk.Tool{Name: "describe_schema", Annotations: reads,
		Description: "List the database's tables and views, or give one table's columns, indexes and foreign keys. Use it before you write SQL."})
	add(s, tools, s.write, &sdk.Tool{Name: "write", Annotations: &sdk.ToolAnnotations{OpenWorldHint: new(false)}, Description: fmt.Sprintf(
		"Run SQL that changes data or the schema of the %s database. A person may have to approve it first, and sees the SQL, your purpose and the rows it would touch. "+
			"Send related statements in one call, each with a precise WHERE. Each call has a new session, so a transaction must begin and commit within it. "+
			"If the answer says that the write is still waiting or has not finished, call write again with exactly the same sql: it runs only once. "+
			"Returned rows are cut as those of read are.", database)})
	add(s, tools, s.requestAccess, &sdk.Tool{Name: "request_access", Annotations: &sdk.ToolAnnotations{DestructiveHint: new(false), OpenWorldHint: new(false)},
		Description: "Ask a person for permission to write. Use it when the connection is locked, or to have a change of several steps approved once. " +
			"It runs nothing, and returns an id at once: pass that to wait. Once a plan is approved, send its statements to write, and each runs once with no further approval. " +
			"With no plan, an approval lifts the lock for you for a while, and each write still waits for its own approval."})
	add(s, tools, s.wait, &sdk.Tool{Name: "wait", Annotations: reads, Description: fmt.Sprintf(
		"Wait for a person to decide on a request, for at most %s. People often take minutes, so call it again for as long as the request is pending.", timeout)})
	add(s, tools, s.status, &sdk.Tool{Name: "status", Annotations: reads,
		Description: "Say whether the connection is locked, until when a lock is lifted, and whether your writes are refused, wait for approval or run at once."})
	return tools.Run(ctx, transport)
}

// add registers a tool that answers in text. The SDK gives the model an error's text as a failed result.
func add[In any](s *server, tools *sdk.Server, run func(context.Context, In) (string, error), tool *sdk.Tool) {
	sdk.AddTool(tools, tool, func(ctx context.Context, _ *sdk.CallToolRequest, in In) (*sdk.CallToolResult, any, error) {
		ctx, done := context.WithTimeout(ctx, s.timeout)
		defer done()
		text, err := run(ctx, in)
		if err != nil {
			return nil, nil, err
		}
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: text}}}, nil, nil
	})
}
