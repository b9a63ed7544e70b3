package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"writegate/locks"
)

func (a *app) revokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke ID",
		Short: "End an approved plan, or a session's approval",
		Long: `End an approved plan, or a session's approval, so that the agent's writes ask again.
What has run stays as it is. It needs no token.`,
		Args: takes("the id of the plan or session; 'writegate status' lists them"),
		RunE: func(cmd *cobra.Command, args []string) error { return a.revoke(cmd.Context(), args[0]) },
	}
}

func (a *app) revoke(ctx context.Context, prefix string) error {
	client, err := a.client()
	if err != nil {
		return err
	}
	connections, err := client.Connections(ctx)
	if err != nil {
		return err
	}
	var found []locks.Grant
	var name string
	for _, connection := range connections {
		for _, grant := range connection.Grants {
			if grant.ID == prefix || grant.Kind != locks.AgentGrant && prefix != "" && strings.HasPrefix(grant.ID, prefix) {
				found, name = append(found, grant), connection.Name
			}
		}
	}
	switch {
	case len(found) == 0:
		return fmt.Errorf("no plan or session that is allowed now has the id %q; 'writegate status' lists them", prefix)
	case len(found) > 1:
		return fmt.Errorf("%q could mean %d things; give the whole id, or use 'writegate lock NAME --agent AGENT'", prefix, len(found))
	}
	if _, err := client.Revoke(ctx, name, found[0].ID); err != nil {
		return err
	}
	return a.printf("Revoked %s, for %s on %s.", found[0].ID, found[0].Agent, name)
}
