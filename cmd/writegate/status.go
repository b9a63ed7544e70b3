package main

import (
	"time"

	"github.com/spf13/cobra"
)

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each connection's lock, mode and deadline",
		Args:  takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := a.client()
			if err != nil {
				return err
			}
			connections, err := client.Connections(cmd.Context())
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(connections)
			}
			return a.print(a.terminal().Connections(connections, time.Now())...)
		},
	}
	a.jsonFlag(cmd)
	return cmd
}
