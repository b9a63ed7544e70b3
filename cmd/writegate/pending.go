package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"writegate/internal/activity"
)

// repeatWarning is one line if a card repeats a write that ran lately, and none otherwise.
func repeatWarning(card *activity.Entry) []string {
	if card.Repeats == "" {
		return nil
	}
	return []string{fmt.Sprintf("Warning: %s repeats request %s, which ran in the last few minutes.", card.ID, card.Repeats)}
}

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
			}
			lines := a.terminal().Pending(cards, time.Now())
			for i := range cards {
				lines = append(lines, repeatWarning(&cards[i])...)
			}
			return a.print(lines...)
		},
	}
	a.jsonFlag(cmd)
	return cmd
}
