package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/internal/operator/control"
	"writegate/internal/operator/history"
	"writegate/internal/store/sqlite"
)

func (a *app) showCommand() *cobra.Command {
	var edit string
	cmd := &cobra.Command{
		Use:               "show ID",
		Short:             "Show a held request's card, or an entry of the log",
		Args:              takes(aRequest),
		ValidArgsFunction: inTurn(a.fromProxy(cardIDs)),
		RunE: func(cmd *cobra.Command, args []string) error {
			entry, err := a.findEntry(cmd.Context(), args[0])
			if err == nil && cmd.Flags().Changed("sql") {
				entry, err = a.previewEdit(cmd.Context(), entry.ID, edit)
			}
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(entry)
			}
			t := a.terminal()
			return errors.Join(a.print(t.Headline(&entry, time.Now())), a.print(t.Card(&entry)...))
		},
	}
	a.jsonFlag(cmd)
	cmd.Flags().StringVar(&edit, "sql", "", "show the card as it would be with this `TEXT` instead; @FILE reads a file, and - standard input")
	return cmd
}

// previewEdit gives a card as it would be with the edit that a --sql flag names.
func (a *app) previewEdit(ctx context.Context, id, flag string) (activity.Entry, error) {
	sql, err := a.readSQL(flag)
	if err != nil {
		return activity.Entry{}, err
	}
	client, _, err := a.operatorClient(ctx)
	if err != nil {
		return activity.Entry{}, err
	}
	return client.Preview(ctx, id, sql)
}

// findEntry resolves a prefix as `approve` does, so that both mean the same card, and only then
// looks in the log.
func (a *app) findEntry(ctx context.Context, prefix string) (activity.Entry, error) {
	client, err := a.client()
	if err != nil {
		return activity.Entry{}, err
	}
	cards, err := client.Pending(ctx)
	if stateDir, ok := a.offlineState(err); ok {
		var entry activity.Entry
		err := readStopped(ctx, stateDir, func(h *history.History) (err error) {
			entry, err = h.Get(ctx, prefix)
			return err
		})
		if err != nil {
			err = fmt.Errorf("%q: %w", prefix, err)
		}
		return entry, err
	}
	if err != nil {
		return activity.Entry{}, err
	}
	card, err := resolve("pending request", prefix, cards, entryID)
	if errors.Is(err, errNoMatch) {
		return client.Request(ctx, prefix)
	}
	return card, err
}

// offlineState gives the state directory, if err says that no proxy runs and there is a log to read.
func (a *app) offlineState(err error) (stateDir string, ok bool) {
	if !errors.Is(err, control.ErrUnreachable) {
		return "", false
	}
	if stateDir, err = a.stateDir(); err != nil {
		return "", false
	}
	_, err = os.Stat(filepath.Join(stateDir, audit.ChainFile))
	return stateDir, err == nil
}

// readStopped gives read the history of a state directory whose proxy is not running.
func readStopped(ctx context.Context, stateDir string, read func(*history.History) error) error {
	requests, err := sqlite.OpenCopy(ctx, stateDir)
	if err != nil {
		return err
	}
	return errors.Join(read(&history.History{Requests: requests, Rows: requests, Reads: history.Stopped(stateDir)}), requests.Close())
}
