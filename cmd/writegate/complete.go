package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"writegate/internal/operator/control"
	"writegate/internal/visible"
)

// completionTimeout keeps a shell responsive when the proxy is not.
const completionTimeout = 2 * time.Second

// lister asks the proxy for the words that fit one argument.
type lister func(context.Context, *control.Client) ([]cobra.Completion, error)

// fromProxy completes with what the proxy lists, or with nothing if it cannot be asked.
func (a *app) fromProxy(list lister) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (words []cobra.Completion, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		if client, err := a.connect(); err == nil {
			words, _ = list(ctx, client)
		}
		return words, cobra.ShellCompDirectiveNoFileComp
	}
}

// oneOf completes from a fixed list.
func oneOf[T any](values ...T) cobra.CompletionFunc {
	words := make([]cobra.Completion, len(values))
	for i, value := range values {
		words[i] = fmt.Sprint(value)
	}
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

// inTurn completes each positional argument with its own function.
func inTurn(each ...cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, partial string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) >= len(each) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return each[len(args)](cmd, args, partial)
	}
}

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, complete))
}

// word describes a completion. Shells evaluate these, so no description holds an agent's own text.
func word(text, format string, args ...any) cobra.Completion {
	return cobra.CompletionWithDesc(text, visible.Line(fmt.Sprintf(format, args...)))
}

func connectionNames(ctx context.Context, client *control.Client) (words []cobra.Completion, err error) {
	connections, err := client.Connections(ctx)
	for _, connection := range connections {
		words = append(words, connection.Name)
	}
	return words, err
}

func cardIDs(ctx context.Context, client *control.Client) (words []cobra.Completion, err error) {
	cards, err := client.Pending(ctx)
	for _, card := range cards {
		words = append(words, word(card.ID, "%s by %s on %s", card.Tool, card.Agent, card.Connection))
	}
	return words, err
}

func ruleIDs(ctx context.Context, client *control.Client) (words []cobra.Completion, err error) {
	connections, err := client.Connections(ctx)
	for _, rule := range rulesOf(connections) {
		words = append(words, word(rule.ID, "%s on %s", rule.Agent, rule.Connection))
	}
	return words, err
}

func sessionIDs(ctx context.Context, client *control.Client) (words []cobra.Completion, err error) {
	sessions, err := client.Sessions(ctx)
	for _, session := range sessions {
		words = append(words, word(fmt.Sprint(session.ID), "%s on %s, %s", session.Agent, session.Connection, session.State))
	}
	return words, err
}
