package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/operator/control"
	"writegate/internal/operator/history"
	"writegate/internal/operator/render"
)

func (a *app) activityCommand() *cobra.Command {
	var (
		filter         activity.Filter
		follow, verify bool
	)
	cmd := &cobra.Command{
		Use:   "activity",
		Short: "Print the log of requests and operators' actions",
		Long: `Print the newest entries of the log, oldest first, each in its latest state. With no proxy
running, it reads the state directory. A TIME is an age (90m, 7d), a local date and time
(2027-01-04, "2027-01-04 10:15") or RFC 3339. With --table and --key it prints a row's history:
each write to the row, with its values before and after.`,
		Example: `  writegate activity --status refused --since 1d
  writegate activity --table customers --key 2
  writegate activity --writes --text delete --decided-by ops
  writegate activity --outcome unknown
  writegate activity --follow --agent coder
  writegate activity --verify`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch err := filter.Check(); {
			case err != nil:
				return misusef("%v", err)
			case follow && filter.Before.ID != "":
				return misusef("--follow prints the newest entries, so it takes no --before")
			case filter.Limit < 1 || filter.Limit > control.MaxLimit:
				return misusef("--limit must be from 1 to %d", control.MaxLimit)
			case verify && (follow || filter != activity.Filter{Limit: activity.DefaultLimit}):
				return misusef("--verify checks the whole log, so it takes no filter, --limit or --follow")
			case verify:
				return a.verifyActivity(cmd.Context())
			case follow:
				return a.followActivity(cmd.Context(), filter)
			default:
				return a.listActivity(cmd.Context(), filter)
			}
		},
	}
	flags := cmd.Flags()
	flags.IntVarP(&filter.Limit, "limit", "n", activity.DefaultLimit, "print the newest `N` entries")
	flags.BoolVarP(&follow, "follow", "f", false, "then print each change of state as it happens")
	flags.BoolVar(&verify, "verify", false, "check the hash chain, and the store against it, instead")
	flags.StringVar(&filter.Connection, "connection", "", "only the connection `NAME`")
	flags.StringVar(&filter.Agent, "agent", "", "only the agent `NAME`")
	flags.Func("kind", "only this `KIND`: read, edit, schema, unknown or admin", func(text string) error {
		filter.Kind = new(classify.Kind)
		return filter.Kind.UnmarshalText([]byte(text))
	})
	flags.Func("status", "only this `STATUS`, such as succeeded or refused", func(text string) (err error) {
		filter.Status, err = activity.ParseStatus(text)
		return err
	})
	flags.Func("outcome", "only writes with this `OUTCOME`: open, committed, rolled_back, partial or unknown", func(text string) (err error) {
		filter.Outcome, err = activity.ParseOutcome(text)
		return err
	})
	flags.BoolVar(&filter.Writes, "writes", false, "only writes, whatever became of them")
	flags.StringVar(&filter.Table, "table", "", "only requests that name or changed the table `NAME`")
	flags.StringVar(&filter.Key, "key", "", "with --table, only writes to the row with this `KEY`, such as 2 or 2,7")
	flags.StringVar(&filter.Text, "text", "", "only SQL or values that hold this `TEXT`, in either case")
	flags.StringVar(&filter.DecidedBy, "decided-by", "", "only what the operator `NAME` decided; also mode:MODE or rule:always-allow")
	flags.Func("before", "the next page: only entries before this `CURSOR`", func(text string) (err error) {
		filter.Before, err = activity.ParseCursor(text)
		return err
	})
	flags.Func("since", "only from this `TIME` on", timeInto(&filter.Since))
	flags.Func("until", "only before this `TIME`", timeInto(&filter.Until))
	completeFlag(cmd, "connection", a.fromProxy(connectionNames))
	completeFlag(cmd, "kind", oneOf(classify.Kinds()...))
	completeFlag(cmd, "status", oneOf(activity.Statuses()...))
	completeFlag(cmd, "outcome", oneOf(activity.Outcomes()...))
	a.jsonFlag(cmd)
	return cmd
}

func timeInto(into *time.Time) func(string) error {
	return func(text string) (err error) {
		*into, err = parseTime(text, time.Now())
		return err
	}
}

// parseTime reads an age, or a time that is local unless it names its zone.
func parseTime(text string, now time.Time) (time.Time, error) {
	if age, err := time.ParseDuration(text); err == nil {
		return now.Add(-age.Abs()), nil
	}
	if count, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.ParseUint(count, 10, 16); err == nil {
			return now.AddDate(0, 0, -int(days)), nil
		}
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return at, nil
		}
	}
	return time.Time{}, errors.New(`use an age such as 90m or 7d, or a time such as "2027-01-04 10:15"`)
}

func (a *app) listActivity(ctx context.Context, filter activity.Filter) error {
	client, err := a.client()
	if err != nil {
		return err
	}
	err = a.printPage(client.Page(ctx, filter), filter, func(entry *activity.Entry) ([]activity.TableChanges, error) {
		return client.Changes(ctx, entry.ID, filter.Table, filter.Key)
	})
	stateDir, offline := a.offlineState(err)
	if !offline {
		return err
	}
	fmt.Fprintf(a.stderr, "No proxy is running; this is the log in %s.\n", stateDir)
	return readStopped(ctx, stateDir, func(h *history.History) error {
		return a.printPage(h.Page(ctx, filter), filter, func(entry *activity.Entry) ([]activity.TableChanges, error) {
			return h.Changes(ctx, entry, filter.Table, filter.Key)
		})
	})
}

// rowChanges gives what an entry did to the row whose history is wanted.
type rowChanges func(*activity.Entry) ([]activity.TableChanges, error)

func (a *app) printPage(page *history.Page, filter activity.Filter, changesOf rowChanges) (err error) {
	if filter.Key == "" {
		err = a.printEntries(page.Entries)
	} else {
		err = a.printRowHistory(page.Entries, changesOf)
	}
	if next := page.Next.Cursor(); err == nil && next != "" {
		fmt.Fprintf(a.stderr, "The list is cut at the newest %d. For older entries add --before %s, or raise --limit.\n", filter.Limit, next)
	}
	return err
}

// printRowHistory prints each entry with the row before and after it.
func (a *app) printRowHistory(entries iter.Seq2[activity.Entry, error], changesOf rowChanges) error {
	t, none := a.terminal(), true
	for entry, err := range entries {
		if err != nil {
			return err
		}
		changes, err := changesOf(&entry)
		switch {
		case err != nil:
		case a.json:
			err = a.printJSON(struct {
				*activity.Entry
				Changes []activity.TableChanges `json:"changes,omitempty"`
			}{&entry, changes})
		default:
			lines := t.Summaries([][]render.Cell{render.ActivityHeader(), render.ActivityRow(&entry)})
			if lines = append(lines, t.Changes(&entry, changes)...); len(changes) == 0 {
				lines = append(lines, "", "    The row's values are no longer kept.")
			}
			err = a.print(append(lines, "")...)
		}
		if err != nil {
			return err
		}
		none = false
	}
	if none && !a.json {
		return a.print("No entry matches. Only a write whose rows were kept is found by a key.")
	}
	return nil
}

// tableRows is how many rows are gathered to learn their columns' widths.
const tableRows = 10_000

// printEntries prints JSON as it comes, and a table in parts.
func (a *app) printEntries(entries iter.Seq2[activity.Entry, error]) error {
	rows, paged := [][]render.Cell{render.ActivityHeader()}, false
	for entry, err := range entries {
		switch {
		case err == nil && a.json:
			err = a.printJSON(&entry)
		case err == nil && len(rows) > tableRows:
			err = a.print(a.terminal().Summaries(rows)...)
			rows = append(rows[:0], render.ActivityRow(&entry))
			paged = true
		case err == nil:
			rows = append(rows, render.ActivityRow(&entry))
		}
		if err != nil {
			return err
		}
	}
	switch {
	case a.json:
		return nil
	case len(rows) == 1 && !paged:
		return a.print("No entry matches.")
	default:
		return a.print(a.terminal().Summaries(rows)...)
	}
}

func (a *app) followActivity(ctx context.Context, filter activity.Filter) error {
	client, err := a.client()
	if err != nil {
		return err
	}
	ctx, stop := untilStopped(ctx)
	defer stop()
	t := a.terminal()
	var columns render.Columns
	var printErr error
	err = client.Follow(ctx, filter, func(entry *activity.Entry) {
		switch row := render.ActivityRow(entry); {
		case a.json:
			printErr = a.printJSON(entry)
		case columns == nil:
			columns.Measure(render.ActivityRow(&activity.Entry{Status: activity.Failed, Outcome: activity.RolledBack, Kind: classify.Unknown}))
			columns.Measure(row)
			printErr = a.print(append(t.Summarized(&columns, render.ActivityHeader()), t.Summarized(&columns, row)...)...)
		default:
			printErr = a.print(t.Summarized(&columns, row)...)
		}
		if printErr != nil {
			stop()
		}
	})
	if ctx.Err() != nil {
		return printErr
	}
	return err
}

// verifyActivity reads the files itself, since a check should not rest on the word of their writer.
