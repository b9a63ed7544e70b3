package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"writegate/internal/operator/control"
	"writegate/internal/operator/render"
	"writegate/locks"
)

func (a *app) unlockCommand() *cobra.Command {
	var (
		how      control.Unlocking
		modeName string
		yes      bool
	)
	cmd := &cobra.Command{
		Use:               "unlock NAME",
		Short:             "Lift a connection's lock for a time",
		Example:           "  writegate unlock shop\n  writegate unlock shop --for 15m --mode auto-accept-edits\n  writegate unlock shop --agent coder --reason 'the backfill'",
		Args:              takes(aConnection),
		ValidArgsFunction: inTurn(a.fromProxy(connectionNames)),
		RunE: func(cmd *cobra.Command, args []string) error {
			var err error
			if how.Mode, err = locks.ParseMode(modeName); err != nil {
				return misuse{err}
			}
			if cmd.Flags().Changed("agent") && how.Agent == "" {
				return misusef("--agent needs an agent's name")
			}
			if how.Duration <= 0 {
				return misusef("--for must be a positive length of time, such as 15m or 2h")
			}
			return a.unlock(cmd.Context(), args[0], how, yes)
		},
	}
	cmd.Flags().DurationVar(&how.Duration, "for", control.DefaultUnlock, "how long until it locks again")
	cmd.Flags().StringVar(&modeName, "mode", string(locks.Supervised), "the `MODE`: supervised, auto-accept-edits or full-access")
	cmd.Flags().StringVar(&how.Agent, "agent", "", "lift it for this `AGENT` alone")
	cmd.Flags().StringVar(&how.Reason, "reason", "", "why, as `TEXT` for the record")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask for confirmation")
	completeFlag(cmd, "mode", oneOf(locks.Modes()...))
	a.jsonFlag(cmd)
	return cmd
}

func (a *app) unlock(ctx context.Context, name string, how control.Unlocking, yes bool) error {
	client, _, err := a.operatorClient(ctx)
	if err != nil {
		return err
	}
	connection, err := client.Connection(ctx, name)
	if err != nil {
		return err
	}
	if err := a.confirmLifting(connection, how, yes); err != nil {
		return err
	}
	if connection, err = client.UnlockAs(ctx, name, how); err != nil {
		return err
	}
	if connection.Locked && connection.Problem != "" {
		return fmt.Errorf("%s is still locked: %s", name, connection.Problem)
	}
	return a.printAccess(connection)
}

// confirmLifting says what a lifting lets run, and asks whether to go ahead unless yes is set.
func (a *app) confirmLifting(connection control.Connection, how control.Unlocking, yes bool) error {
	question := fmt.Sprintf("Lift the lock on %s for %s?", connection.Name, render.Span(how.Duration))
	if how.Agent != "" {
		question = fmt.Sprintf("Lift the lock on %s for %s, for %s alone?", connection.Name, render.Span(how.Duration), how.Agent)
		connection.Rules = slices.DeleteFunc(slices.Clone(connection.Rules), func(rule locks.Rule) bool { return rule.Agent != how.Agent })
	}
	if err := a.explainMode(connection, how.Mode); err != nil || yes {
		return err
	}
	return a.confirm(question)
}
