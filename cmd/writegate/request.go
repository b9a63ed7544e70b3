package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"writegate/internal/activity"
)

func (a *app) requestCommand() *cobra.Command {
	var plan string
	cmd := &cobra.Command{
		Use:   "request PURPOSE",
		Short: "Ask for access as an agent, and wait for the decision",
		Long: `Ask for access as the agent of WRITEGATE_DSN, and wait until an operator decides. It runs
nothing, and exits 0 only if the request is approved. Each statement of an approved plan can
then run once with no card. Run again after an interruption, it waits on the same card.`,
		Example: `  writegate request "Mend the order totals"
  writegate request "Add coupons" --plan @migrations/0001_coupons.up.sql`,
		Args:              takes("the purpose, in quotes"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := agentClient()
			if err != nil {
				return err
			}
			script, err := a.readSQL(plan)
			if err != nil {
				return err
			}
			// A tool that fails in a pipe prints nothing, which must not become a request with no plan.
			if cmd.Flags().Changed("plan") && strings.TrimSpace(script) == "" {
				return errors.New("the plan is empty, so nothing was asked")
			}
			decision, err := client.Request(cmd.Context(), args[0], script)
			if err != nil {
				return err
			}
			if err := a.printf("Waiting for an operator to decide on request %s.", decision.ID); err != nil {
				return err
			}
			for decision.Status == string(activity.Pending) {
				if decision, err = client.Wait(cmd.Context(), decision.ID); err != nil {
					return err
				}
			}
			outcome := strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", decision.ID, decision.Status, decision.Reason), ": ")
			if decision.Status != string(activity.Approved) {
				return fmt.Errorf("request %s", outcome)
			}
			return a.printf("Request %s", outcome)
		},
	}
	cmd.Flags().StringVar(&plan, "plan", "", "the `SQL` to have approved as a whole, or @FILE, or - for standard input")
	return cmd
}
