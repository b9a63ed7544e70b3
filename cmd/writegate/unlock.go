package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"writegate/internal/operator/control"
	"writegate/internal/operator/render"
	"writegate/locks"
)

func (a *app) unlockCommand() *cobra.Command {
	var (
		duration time.Duration
		modeName string
		yes      bool
	)
	cmd := &cobra.Command{
		Use:               "unlock NAME",
		Short:             "Lift a connection's lock for a time",
		Example:           "  writegate unlock shop\n  writegate unlock shop --for 15m --mode auto-accept-edits",
		Args:              takes(aConnection),
		ValidArgsFunction: inTurn(a.fromProxy(connectionNames)),
		RunE: func(cmd *cobra.Command, args []string) error {
			mode, err := locks.ParseMode(modeName)
			if err != nil {
				return misuse{err}
			}
			if duration <= 0 {
				return misusef("--for must be a positive length of time, such as 15m or 2h")
			}
			return a.unlock(cmd.Context(), args[0], mode, duration, yes)
		},
	}
	cmd.Flags().DurationVar(&duration, "for", control.DefaultUnlock, "how long until it locks again")
	cmd.Flags().StringVar(&modeName, "mode", string(locks.Supervised), "the `MODE`: supervised, auto-accept-edits or full-access")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask for confirmation")
	completeFlag(cmd, "mode", oneOf(locks.Modes()...))
	a.jsonFlag(cmd)
	return cmd
}

func (a *app) unlock(ctx context.Context, name string, mode locks.Mode, duration time.Duration, yes bool) error {
	client, _, err := a.operatorClient(ctx)
	if err != nil {
		return err
	}
	connection, err := client.Connection(ctx, name)
	if err != nil {
		return err
	}
	if err := a.explainMode(connection, mode); err != nil {
		return err
	}
	if !yes {
		if err := a.confirm(fmt.Sprintf("Lift the lock on %s for %s?", name, render.Span(duration))); err != nil {
			return err
		}
	}
	if connection, err = client.Unlock(ctx, name, mode, duration); err != nil {
		return err
	}
	if connection.Locked && connection.Problem != "" {
		return fmt.Errorf("%s is still locked: %s", name, connection.Problem)
	}
	return a.printAccess(connection)
}
