package main

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) lockCommand() *cobra.Command {
	var all bool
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
			connection, err := client.Lock(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return a.printAccess(connection)
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "lock every connection")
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
