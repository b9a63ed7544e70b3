package main

import (
	"time"

	"github.com/spf13/cobra"
)

func (a *app) pendingCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pending",
		Short: "List held requests, oldest first",
		Long:  "List held requests, oldest first. A line has only the start of the SQL; 'writegate show ID' has all of it.",
		Args:  takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := a.client()
			if err != nil {
				return err
			}
			cards, err := client.Pending(cmd.Context())
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(cards)
			case len(cards) == 0:
				return a.print("Nothing is waiting.")
			default:
				return a.print(a.terminal().Pending(cards, time.Now())...)
			}
		},
	}
	a.jsonFlag(cmd)
	return cmd
}
