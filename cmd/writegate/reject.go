package main

import (
	"github.com/spf13/cobra"

	"writegate/internal/operator/render"
)

func (a *app) rejectCommand() *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:               "reject ID",
		Short:             "Deny a held request",
		Example:           `  writegate reject 3f9a --reason "wrong table"`,
		Args:              takes(aRequest),
		ValidArgsFunction: inTurn(a.fromProxy(cardIDs)),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := a.client()
			if err != nil {
				return err
			}
			card, err := findCard(cmd.Context(), client, args[0])
			if err != nil {
				return err
			}
			if err := client.Reject(cmd.Context(), card.ID, reason); err != nil {
				return err
			}
			return a.printf("Rejected %s: %s by %s on %s.", card.ID, render.What(&card), card.Agent, card.Connection)
		},
	}
	cmd.Flags().StringVar(&reason, "reason", "", "the `TEXT` that the agent is told")
	return cmd
}
