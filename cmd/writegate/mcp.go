package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"writegate/internal/agent"
	"writegate/internal/mcp"
)

func (a *app) mcpCommand() *cobra.Command {
	timeout := mcp.DefaultTimeout
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Serve the database to a model, as an MCP server on standard input and output",
		Long: `Serve the database to a model, as an MCP server on standard input and output. It logs in
to the proxy with the agent's DSN, from WRITEGATE_DSN, and can do only what that agent can.`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if timeout <= 0 {
				return misusef("--timeout must be more than 0")
			}
			client, err := agentClient()
			if err != nil {
				return err
			}
			ctx, stop := untilStopped(cmd.Context())
			defer stop()
			transport := &sdk.IOTransport{Reader: io.NopCloser(a.stdin), Writer: unclosed{a.stdout}}
			if err := mcp.Serve(ctx, transport, client, version(), timeout); ctx.Err() == nil {
				return err
			}
			return nil
		},
	}
	cmd.Flags().DurationVar(&timeout, "timeout", timeout, "answer each call within this `TIME`, which must be less than the MCP client's own timeout")
	return cmd
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

// agentClient is all that an agent's commands have. They never look for the config or the control socket.
func agentClient() (*agent.Client, error) {
	dsn := os.Getenv("WRITEGATE_DSN")
	if dsn == "" {
		return nil, errors.New("set WRITEGATE_DSN to the agent's DSN, as in postgres://coder:PASSWORD@127.0.0.1:6543/shop")
	}
	client, err := agent.New(dsn)
	if err != nil {
		return nil, fmt.Errorf("WRITEGATE_DSN: %w", err)
	}
	return client, nil
}
