package main

import (
	"context"
	"fmt"

	"writegate/internal/operator/control"
	"writegate/locks"

	"github.com/spf13/cobra"
)

func (a *app) lockCommand() *cobra.Command {
	var all bool
	var agent string
	cmd := &cobra.Command{
		Use:   "lock {NAME | --all}",
		Short: "Lock a connection now",
		Long: `Lock a connection now. Held requests are denied, running writes are cancelled and
uncommitted ones are rolled back. It needs no token.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if all {
				return takes()(cmd, args)
			}
			return takes("the connection's name, or --all")(cmd, args)
		},
		ValidArgsFunction: inTurn(a.fromProxy(connectionNames)),
		RunE: func(cmd *cobra.Command, args []string) error {
			if all {
				return a.lockAll(cmd.Context())
			}
			client, err := a.client()
			if err != nil {
				return err
			}
			var connection control.Connection
			if agent != "" {
				connection, err = lockAgent(cmd.Context(), client, args[0], agent)
			} else {
				connection, err = client.Lock(cmd.Context(), args[0])
			}
			if err != nil {
				return err
			}
			return a.printAccess(connection)
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "lock every connection")
	cmd.Flags().StringVar(&agent, "agent", "", "only end the lifting that this `AGENT` has to itself")
	cmd.MarkFlagsMutuallyExclusive("all", "agent")
	a.jsonFlag(cmd)
	return cmd
}

func (a *app) lockAll(ctx context.Context) error {
	client, err := a.client()
	if err != nil {
		return err
	}
	connections, err := client.LockAll(ctx)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(connections)
	}
	for _, connection := range connections {
		if err := a.printAccess(connection); err != nil {
			return err
		}
	}
	return nil
}

// lockAgent fails unless it leaves the agent locked out.
func lockAgent(ctx context.Context, client *control.Client, name, agent string) (control.Connection, error) {
	connection, err := client.Connection(ctx, name)
	if err != nil {
		return connection, err
	}
	if !connection.Locked {
		return connection, fmt.Errorf("%s is unlocked for every agent, so nothing was changed; use 'writegate lock %[1]s'", name)
	}
	return client.Revoke(ctx, name, locks.LiftingID(agent))
}
