package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/operator/control"
)

func (a *app) undoCommand() *cobra.Command {
	var options control.UndoOptions
	cmd := &cobra.Command{
		Use:   "undo ID",
		Short: "Make a card that takes back a committed write",
		Example: `  writegate undo 3f9a
  writegate undo 3f9a --transaction --skip-changed`,
		Args: takes("the write's id; 'writegate activity' lists them"),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, _, err := a.operatorClient(cmd.Context())
			if err != nil {
				return err
			}
			card, err := client.Undo(cmd.Context(), args[0], options)
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(card)
			}
			t := a.terminal()
			return errors.Join(a.print(t.Headline(&card, time.Now())), a.print(t.Card(&card)...), a.print(""),
				a.printf("Nothing has changed yet. To run it: writegate approve %s", card.ID))
		},
	}
	a.jsonFlag(cmd)
	cmd.Flags().BoolVar(&options.Transaction, "transaction", false, "take back every write of the same transaction")
	cmd.Flags().BoolVar(&options.SkipChanged, "skip-changed", false, "leave the rows that have changed since, and restore the others")
	return cmd
}

// printUndone says what an undo that has run did, and what it did not.
func (a *app) printUndone(entry *activity.Entry) error {
	err := a.printf("Restored %s.", approvals.CountRows(*entry.Rows))
	for _, shortfall := range entry.Undo.Shortfalls() {
		err = errors.Join(err, a.printf("%s", shortfall))
	}
	return err
}
