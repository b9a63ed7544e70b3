package main

import (
	"strconv"
	"time"

	"github.com/spf13/cobra"
)

func (a *app) sessionsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sessions",
		Short: "List open sessions, or end one",
		Args:  takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := a.client()
			if err != nil {
				return err
			}
			sessions, err := client.Sessions(cmd.Context())
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(sessions)
			case len(sessions) == 0:
				return a.print("No session is open.")
			default:
				return a.print(a.terminal().Sessions(sessions, time.Now())...)
			}
		},
	}
	a.jsonFlag(cmd)
	cmd.AddCommand(&cobra.Command{
		Use:               "end ID",
		Short:             "End a session, which rolls back its open transaction",
		Args:              takes("the session's id; 'writegate sessions' lists them"),
		ValidArgsFunction: inTurn(a.fromProxy(sessionIDs)),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := strconv.ParseUint(args[0], 10, 64)
			if err != nil {
				return misusef("%q is not a session's number", args[0])
			}
			client, err := a.client()
			if err != nil {
				return err
			}
			if err := client.EndSession(cmd.Context(), id); err != nil {
				return err
			}
			return a.printf("Ended session %d.", id)
		},
	})
	return cmd
}
