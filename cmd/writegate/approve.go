package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/operator/control"
	"writegate/locks"
)

const aRequest = "the request's id; 'writegate pending' lists them"

func (a *app) approveCommand() *cobra.Command {
	var (
		always   bool
		edit     string
		maxRows  string
		revision int
	)
	cmd := &cobra.Command{
		Use:   "approve ID",
		Short: "Let a held request run, once",
		Example: `  writegate approve 3f9a
  writegate approve 3f9a --max-rows 500
  writegate approve 3f9a --sql @fixed.sql`,
		Args:              takes(aRequest),
		ValidArgsFunction: inTurn(a.fromProxy(cardIDs)),
		RunE: func(cmd *cobra.Command, args []string) error {
			approval := control.Approval{Always: always, Revision: revision}
			if cmd.Flags().Changed("max-rows") {
				var err error
				if approval.MaxRows, err = locks.ParseLimit(maxRows); err != nil {
					return misusef("--max-rows must be 0 or more, or unlimited")
				}
			}
			if cmd.Flags().Changed("sql") {
				sql, err := a.readSQL(edit)
				if err != nil {
					return err
				}
				approval.SQL = &sql
			}
			return a.approve(cmd.Context(), args[0], approval)
		},
	}
	cmd.Flags().BoolVar(&always, "always", false, "also let this agent run such statements without asking, in the present mode")
	cmd.Flags().StringVar(&edit, "sql", "", "run this `TEXT` instead; @FILE reads a file, and - standard input")
	cmd.Flags().StringVar(&maxRows, "max-rows", "", "roll back if it touches more than `N` rows, or unlimited (default: the card's bound)")
	cmd.Flags().IntVar(&revision, "revision", 0, "fail if the bound has grown since revision `N` of the card")
	return cmd
}

func (a *app) approve(ctx context.Context, prefix string, approval control.Approval) error {
	client, err := a.client()
	if err != nil {
		return err
	}
	// The prefix is resolved before any prompt, so that it cannot come to mean a later card.
	card, err := findCard(ctx, client, prefix)
	if err != nil {
		return err
	}
	for _, warning := range repeatWarning(&card) {
		if err := a.print(warning); err != nil {
			return err
		}
	}
	if client, _, err = a.operatorClient(ctx); err != nil {
		return err
	}
	if err := client.Approve(ctx, card.ID, approval); err != nil {
		return err
	}
	what := card.Tool
	if approval.SQL != nil {
		what = "an edit of " + what
	}
	if err := a.printf("Approved %s: %s by %s on %s.", card.ID, what, card.Agent, card.Connection); err != nil {
		return err
	}
	return a.printGrant(ctx, client, &card, approval.Always)
}

// printGrant prints the bound of an approved card, and the rules that it has made.
func (a *app) printGrant(ctx context.Context, client *control.Client, card *activity.Entry, always bool) error {
	approved, err := client.Request(ctx, card.ID)
	if err != nil {
		return fmt.Errorf("it is approved, but its bound could not be read: %w", err)
	}
	lines := []string{"Bound: " + approved.Bound + "."}
	if approved.Status == activity.Approved {
		lines = append(lines, fmt.Sprintf("It has not run yet. It runs once if the agent sends it again within %.0f minutes.", approvals.LateWindow.Minutes()))
	}
	if always {
		connection, err := client.Connection(ctx, card.Connection)
		if err != nil {
			return fmt.Errorf("it is approved, but its rules could not be read: %w", err)
		}
		lines = append(lines, "It is now always allowed:")
		for _, rule := range connection.Rules {
			if rule.Agent == card.Agent && rule.Mode == connection.Mode && slices.Contains(card.Rules, rule.Statement) {
				lines = append(lines, a.terminal().Rule(connection, rule)...)
			}
		}
	}
	return a.print(lines...)
}
