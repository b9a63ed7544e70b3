package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"writegate/internal/operator/control"
	"writegate/internal/operator/render"
	"writegate/locks"
)

const aConnection = "the connection's name; 'writegate status' lists them"

var modeMeanings = map[locks.Mode]string{
	locks.Supervised:      "every write waits for an operator",
	locks.AutoAcceptEdits: "INSERT, UPDATE and DELETE run without asking; those with no WHERE, and other writes, wait",
	locks.FullAccess:      "every write runs without asking, DROP and TRUNCATE too; only admin statements wait",
}

func (a *app) modeCommand() *cobra.Command {
	var yes bool
	long := "Change a connection's mode, leaving its lock and deadline as they are.\n"
	for _, mode := range locks.Modes() {
		long += fmt.Sprintf("\n  %-19s%s", mode, modeMeanings[mode])
	}
	cmd := &cobra.Command{
		Use:               "mode NAME MODE",
		Short:             "Change which writes run without asking",
		Long:              long,
		Args:              takes(aConnection, "the mode: supervised, auto-accept-edits or full-access"),
		ValidArgsFunction: inTurn(a.fromProxy(connectionNames), oneOf(locks.Modes()...)),
		RunE: func(cmd *cobra.Command, args []string) error {
			mode, err := locks.ParseMode(args[1])
			if err != nil {
				return misuse{err}
			}
			return a.setMode(cmd.Context(), args[0], mode, yes)
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask for confirmation")
	a.jsonFlag(cmd)
	return cmd
}

func (a *app) setMode(ctx context.Context, name string, mode locks.Mode, yes bool) error {
	client, _, err := a.operatorClient(ctx)
	if err != nil {
		return err
	}
	connection, err := client.Connection(ctx, name)
	if err != nil {
		return err
	}
	if widens(connection, mode) {
		if err := a.explainMode(connection, mode); err != nil {
			return err
		}
		if !yes {
			if err := a.confirm(fmt.Sprintf("Change %s from %s to %s?", name, connection.Mode, mode)); err != nil {
				return err
			}
		}
	}
	if connection, err = client.SetMode(ctx, name, mode); err != nil {
		return err
	}
	if connection.Locked {
		fmt.Fprintf(a.stderr, "The mode is %s, but 'writegate unlock' chooses one afresh; give it --mode %[1]s.\n", mode)
	}
	return a.printAccess(connection)
}

// widens reports whether a mode may let something run unasked that does not now. A stricter mode
// can, through its own always-allow rules, unless everything ran already.
func widens(connection control.Connection, mode locks.Mode) bool {
	if mode == connection.Mode || connection.Mode == locks.FullAccess {
		return false
	}
	return mode.Wider(connection.Mode) || len(rulesIn(connection, mode)) > 0
}

func rulesIn(connection control.Connection, mode locks.Mode) []locks.Rule {
	return slices.DeleteFunc(slices.Clone(connection.Rules), func(rule locks.Rule) bool { return rule.Mode != mode })
}

// explainMode says what will run without asking. It is part of the prompt, so it goes to stderr.
func (a *app) explainMode(connection control.Connection, mode locks.Mode) error {
	t := render.For(a.stderr)
	lines := t.Hang("", render.Plain, fmt.Sprintf("In %s mode, %s.", mode, modeMeanings[mode]))
	if rules := rulesIn(connection, mode); len(rules) > 0 {
		lines = append(lines, t.Paint(render.Caution, render.Count(len(rules), "always-allow rule")+" will let these run without asking:"))
		for _, rule := range rules {
			lines = append(lines, t.Rule(connection, rule)...)
		}
	}
	return writeLines(a.stderr, lines)
}

// printAccess reports a connection's state after a change.
func (a *app) printAccess(connection control.Connection) error {
	if a.json {
		return a.printJSON(connection)
	}
	t := a.terminal()
	access := render.Access(connection, time.Now())
	lines := t.Hang("", access.Tone, connection.Name+" is "+access.Text+".")
	lines = append(lines, t.Grants(connection, time.Now())...)
	if connection.Problem != "" {
		lines = append(lines, t.Hang("", render.Danger, connection.Problem)...)
	}
	return a.print(lines...)
}
