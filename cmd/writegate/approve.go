package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/operator/control"
	"writegate/internal/operator/render"
	"writegate/locks"
)

const aRequest = "the request's id; 'writegate pending' lists them"

func (a *app) approveCommand() *cobra.Command {
	var (
		always       bool
		edit         string
		maxRows      string
		revision     int
		session, yes bool
		reason       string
		duration     time.Duration
	)
	cmd := &cobra.Command{
		Use:   "approve ID",
		Short: "Let a held request run, once",
		Example: `  writegate approve 3f9a
  writegate approve 3f9a --max-rows 500
  writegate approve 3f9a --session
  writegate approve 3f9a --sql @fixed.sql`,
		Args:              takes(aRequest),
		ValidArgsFunction: inTurn(a.fromProxy(cardIDs)),
		RunE: func(cmd *cobra.Command, args []string) error {
			approval := control.Approval{Always: always, Revision: revision, Session: session, Reason: reason}
			if cmd.Flags().Changed("for") {
				if duration <= 0 {
					return misusef("--for must be a positive length of time, such as 15m or 2h")
				}
				approval.For = duration.String()
			}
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
			return a.approve(cmd.Context(), args[0], approval, yes)
		},
	}
	cmd.Flags().BoolVar(&always, "always", false, "also let this agent run such statements without asking, in the present mode")
	cmd.Flags().StringVar(&edit, "sql", "", "run this `TEXT` instead; @FILE reads a file, and - standard input")
	cmd.Flags().StringVar(&maxRows, "max-rows", "", "roll back if it touches more than `N` rows, or unlimited (default: the card's bound)")
	cmd.Flags().IntVar(&revision, "revision", 0, "fail if the bound has grown since revision `N` of the card")
	cmd.Flags().BoolVar(&session, "session", false, "also let this session go on as in full-access, until it ends or for 10 minutes")
	cmd.Flags().DurationVar(&duration, "for", approvals.DefaultGrant, "how long a request for access is granted")
	cmd.Flags().StringVar(&reason, "reason", "", "why, as `TEXT` for the record and the agent")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask for confirmation before a lock is lifted")
	return cmd
}

func (a *app) approve(ctx context.Context, prefix string, approval control.Approval, yes bool) error {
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
	if card.Approvers > 1 {
		approval.Revision = cmp.Or(approval.Revision, card.Revision)
	}
	if card.Access != nil {
		return a.approveAccess(ctx, client, &card, approval, yes)
	}
	if err := client.Approve(ctx, card.ID, approval); err != nil {
		return err
	}
	if waits, err := a.printVote(ctx, client, &card); waits || err != nil {
		return err
	}
	what := render.What(&card)
	if approval.SQL != nil || card.Proposal != nil && card.Proposal.Edit {
		what = "an edit of " + what
	}
	if err := a.printf("Approved %s: %s by %s on %s.", card.ID, what, card.Agent, card.Connection); err != nil {
		return err
	}
	if err := a.printGrant(ctx, client, &card, approval.Always); err != nil || !approval.Session {
		return err
	}
	return a.printf("The session that runs it goes on as in full-access, until it ends or for %s. To stop that: writegate revoke %s",
		render.Span(approvals.SessionGrant), card.ID)
}

// printVote reports whether a card that has just been approved still waits for someone else, and says so.
func (a *app) printVote(ctx context.Context, client *control.Client, card *activity.Entry) (waits bool, err error) {
	if card.Approvers <= 1 {
		return false, nil
	}
	now, err := client.Request(ctx, card.ID)
	if err != nil {
		return false, fmt.Errorf("your approval is counted, but the card could not be read: %w", err)
	}
	if now.Status != activity.Pending {
		return false, nil
	}
	return true, a.printf("%s waits for someone else to approve it too. Approvals: %s.", card.ID, now.Tally())
}

// approveAccess approves a request for access. A person at a terminal confirms a lifting first, as for unlock.
func (a *app) approveAccess(ctx context.Context, client *control.Client, card *activity.Entry, approval control.Approval, yes bool) error {
	if card.Access.Lifts && card.Status == activity.Pending {
		connection, err := client.Connection(ctx, card.Connection)
		if err != nil {
			return err
		}
		how := control.Unlocking{Agent: card.Agent, Mode: locks.Supervised, Duration: approvals.DefaultGrant}
		if given, err := time.ParseDuration(approval.For); err == nil {
			how.Duration = given
		}
		_, attended := terminalFile(a.stdin)
		if err := a.confirmLifting(connection, how, yes || !attended); err != nil {
			return err
		}
	}
	if err := client.Approve(ctx, card.ID, approval); err != nil {
		return err
	}
	if waits, err := a.printVote(ctx, client, card); waits || err != nil {
		return err
	}
	if err := a.printf("Approved %s: %s by %s on %s.", card.ID, card.Tool, card.Agent, card.Connection); err != nil {
		return err
	}
	if approved, err := client.Request(ctx, card.ID); err == nil && approved.Bound != "" {
		if err := a.printf("Bound: %s.", approved.Bound); err != nil {
			return err
		}
	}
	connection, err := client.Connection(ctx, card.Connection)
	if err != nil {
		return fmt.Errorf("it is approved, but what it grants could not be read: %w", err)
	}
	return a.printAccess(connection)
}

// printGrant prints the bound of an approved card, and the rules that it has made.
func (a *app) printGrant(ctx context.Context, client *control.Client, card *activity.Entry, always bool) error {
	approved, err := client.Request(ctx, card.ID)
	if err != nil {
		return fmt.Errorf("it is approved, but its bound could not be read: %w", err)
	}
	if approved.Undo != nil && approved.Rows != nil {
		return a.printUndone(&approved)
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
