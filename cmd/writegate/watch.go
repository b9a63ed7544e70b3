package main

import (
	"errors"

	"github.com/spf13/cobra"

	"writegate/internal/operator/inbox"
)

func (a *app) watchCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "watch",
		Short: "Decide on held requests as they arrive",
		Long: `Decide on held requests as they arrive, one card at a time.

  a  approve        A  approve and always allow     e  edit in $EDITOR, then approve
  r  reject         l  lock the card's connection   L  lock every connection
  n  next card      p  previous card                q  quit

Arrows, space, j, k, g and G scroll. When a card appears, keys are ignored until the
keyboard has been quiet for a moment.`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, keyboard := terminalFile(a.stdin)
			if _, screen := terminalFile(a.stdout); !keyboard || !screen {
				return errors.New("watch needs a terminal; scripts can use 'writegate pending --json' or 'writegate activity --follow --json'")
			}
			client, operator, err := a.operatorClient(cmd.Context())
			if err != nil {
				return err
			}
			ctx, stop := untilStopped(cmd.Context())
			defer stop()
			return inbox.Run(ctx, client, operator, a.terminal())
		},
	}
}
