package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// toolServer is `writegate mcp`, as an agent's host runs it.
type toolServer struct{ session *mcp.ClientSession }

func (t *toolServer) close() error {
	if t == nil {
		return nil
	}
	return t.session.Close()
}

func readByTool(ctx context.Context, a *agent) (time.Duration, error) {
	if a.tools == nil {
		cmd := exec.Command(a.site.binary, "mcp")
		cmd.Env = append(os.Environ(), "WRITEGATE_DSN="+a.path.url())
		session, err := mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(ctx, &mcp.CommandTransport{Command: cmd}, nil)
		if err != nil {
			return 0, err
		}
		a.tools = &toolServer{session}
	}
	return timed(func() error {
		result, err := a.tools.session.CallTool(ctx, &mcp.CallToolParams{Name: "read", Arguments: map[string]string{"sql": readOneRow}})
		if err == nil && result.IsError {
			err = fmt.Errorf("the tool failed: %+v", result.Content[0])
		}
		return err
	})
}
