package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"writegate/internal/operator/control"
	"writegate/locks"
)

// allowed is an always-allow rule with the name of its connection.
type allowed struct {
	Connection string `json:"connection"`
	locks.Rule
}

func rulesOf(connections []control.Connection) []allowed {
	rules := []allowed{}
	for _, connection := range connections {
		for _, rule := range connection.Rules {
			rules = append(rules, allowed{connection.Name, rule})
		}
	}
	return rules
}

func (a *app) allowCommand() *cobra.Command {
	list := &cobra.Command{
		Use:               "list [NAME]",
		Short:             "List the rules of every connection, or of one",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: inTurn(a.fromProxy(connectionNames)),
		RunE:              func(cmd *cobra.Command, args []string) error { return a.listRules(cmd.Context(), args) },
	}
	a.jsonFlag(list)
	remove := &cobra.Command{
		Use:   "remove [NAME] ID",
		Short: "Remove a rule, by its id or a unique prefix",
		Args: func(cmd *cobra.Command, args []string) error {
			const anID = "the rule's id; 'writegate allow list' shows them"
			if len(args) > 1 {
				return takes(aConnection, anID)(cmd, args)
			}
			return takes(anID)(cmd, args)
		},
		ValidArgsFunction: inTurn(a.fromProxy(ruleIDs)),
		RunE: func(cmd *cobra.Command, args []string) error {
			last := len(args) - 1
			return a.removeRule(cmd.Context(), args[:last], args[last])
		},
	}
	cmd := &cobra.Command{
		Use:   "allow {list | remove}",
		Short: "List or remove always-allow rules",
		Long:  "List or remove always-allow rules. 'writegate approve ID --always' makes one.",
		Args:  takes(),
		RunE:  func(*cobra.Command, []string) error { return misusef("missing list or remove") },
	}
	cmd.AddCommand(list, remove)
	return cmd
}

// connectionsNamed gives the connection whose name is given, or all of them if none is.
func connectionsNamed(ctx context.Context, client *control.Client, name []string) ([]control.Connection, error) {
	if len(name) == 0 {
		return client.Connections(ctx)
	}
	connection, err := client.Connection(ctx, name[0])
	return []control.Connection{connection}, err
}

func (a *app) listRules(ctx context.Context, name []string) error {
	client, err := a.client()
	if err != nil {
		return err
	}
	connections, err := connectionsNamed(ctx, client, name)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(rulesOf(connections))
	}
	var lines []string
	for _, connection := range connections {
		for _, rule := range connection.Rules {
			lines = append(lines, a.terminal().Rule(connection, rule)...)
		}
	}
	if len(lines) == 0 {
		return a.print("There are no always-allow rules.")
	}
	return a.print(lines...)
}

func (a *app) removeRule(ctx context.Context, name []string, prefix string) error {
	client, err := a.client()
	if err != nil {
		return err
	}
	connections, err := connectionsNamed(ctx, client, name)
	if err != nil {
		return err
	}
	rules := rulesOf(connections)
	rule, err := resolve("rule", prefix, rules, func(rule allowed) string { return rule.ID })
	if err != nil {
		return err
	}
	for _, other := range rules {
		if other.ID == rule.ID && other.Connection != rule.Connection {
			return fmt.Errorf("both %s and %s have the rule %s; name the connection before the id", rule.Connection, other.Connection, rule.ID)
		}
	}
	if err := client.RemoveRule(ctx, rule.Connection, rule.ID); err != nil {
		return err
	}
	return a.printf("Removed rule %s from %s.", rule.ID, rule.Connection)
}
