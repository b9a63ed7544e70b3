package model

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"writegate/internal/activity"
	recorded "writegate/internal/operator/history"
	"writegate/test/lab"
)

// checkRows compares the database with what was permitted and with what the clients were told.
func (h *history) checkRows() {
	times := h.timesStanding()
	for _, w := range h.writes {
		if fault := rowFault(w, times[w.number]); fault != "" {
			h.t.Errorf("write %d %s", w.number, fault)
		}
	}
}

func rowFault(w *write, times int) string {
	switch {
	case times > 1:
		return fmt.Sprintf("stands %d times", times)
	case times == 0 && w.belief == stands:
		return "does not stand, but its client was told that it does"
	case times == 0:
		return ""
	case !w.permitted:
		return "stands, but was never permitted"
	case w.lockedOut:
		return "stands, but was uncommitted at a lock"
	case w.belief == gone:
		return "stands, but its client was told that it does not"
	}
	return ""
}

// checkRecord compares the log with the database and the clients. The log may lag behind a reply,
// so a fault counts once it has lasted.
func (h *history) checkRecord() (entries []activity.Entry) {
	var faults []string
	for deadline := time.Now().Add(*lag); ; time.Sleep(15 * time.Millisecond) {
		var err error
		entries, err = recorded.Collect(h.operator.Activity(h.t.Context(), activity.Filter{Agent: lab.Agent, Since: h.began, Limit: 10 * maxWrites}))
		require.NoError(h.t, err)
		entries = slices.DeleteFunc(entries, func(e activity.Entry) bool { return len(h.writesOf(e)) == 0 })
		if faults = h.recordFaults(entries); len(faults) == 0 {
			return entries
		}
		if time.Now().After(deadline) {
			h.t.Fatal(strings.Join(faults, "\n"))
		}
	}
}

func (h *history) recordFaults(entries []activity.Entry) (faults []string) {
	times, ran := h.timesStanding(), map[*write]int{}
	for _, entry := range entries {
		report := func(subject, fault string) {
			if fault != "" {
				faults = append(faults, fmt.Sprintf("%s %s\n    %s", subject, fault, describe(entry)))
			}
		}
		report("the entry", h.summaryFault(entry))
		for _, s := range entry.Statements {
			w := h.writeOf(s)
			if w == nil {
				if s.Outcome != "" {
					report(s.SQL, "has an outcome, but is no write")
				}
				continue
			}
			if s.Outcome != "" {
				ran[w]++
			}
			// A pipeline that is held on a later card has replies that its client has yet to learn from.
			if !h.awaited(w) {
				report(fmt.Sprint("write ", w.number), statusFault(w, entry))
				report(fmt.Sprint("write ", w.number), outcomeFault(w, s.Outcome, times[w.number] > 0))
			}
		}
	}
	for _, w := range h.writes {
		if ran[w] > 1 || ran[w] == 0 && (w.succeeded || times[w.number] > 0) {
			faults = append(faults, fmt.Sprintf("write %d ran, and has an outcome in %d entries", w.number, ran[w]))
		}
	}
	return faults
}

// awaited reports whether a reply that is still to come may change what is known of a write.
func (h *history) awaited(w *write) bool {
	return slices.ContainsFunc(h.sessions, func(s *session) bool {
		return s.replies != nil && (slices.Contains(s.request.writes(), w) || slices.Contains(s.tx.open, w))
	})
}

func statusFault(w *write, entry activity.Entry) string {
	ran := slices.Contains([]activity.Status{activity.Succeeded, activity.Failed, activity.Unknown}, entry.Status)
	switch {
	case entry.Status == activity.Pending, entry.Status == activity.Running:
		return "has not ended on record"
	case w.status != "" && entry.Status != w.status:
		return "should have the status " + string(w.status)
	case w.succeeded && !ran:
		return "succeeded, but its status says that it never ran"
	case w.failed && entry.Status == activity.Succeeded:
		return "failed, but its status is succeeded"
	case !w.permitted && entry.Status == activity.Succeeded:
		return "was never permitted, but its status is succeeded"
	case !ran && entry.Outcome != "":
		return "never ran, but has an outcome"
	}
	return ""
}

func outcomeFault(w *write, outcome activity.Outcome, standing bool) string {
	var allowed []activity.Outcome
	switch {
	case standing:
		allowed = []activity.Outcome{activity.Committed}
	case w.belief == uncommitted && !w.lockedOut:
		allowed = []activity.Outcome{activity.Uncommitted}
	case w.succeeded:
		allowed = []activity.Outcome{activity.RolledBack}
	default:
		allowed = []activity.Outcome{"", activity.RolledBack}
	}
	if w.mayBeUnknown {
		allowed = append(allowed, activity.InDoubt)
	}
	if slices.Contains(allowed, outcome) {
		return ""
	}
	return fmt.Sprintf("has the outcome %q, not one of %q (in the database: %t; to its client: %s)", outcome, allowed, standing, w.belief)
}

// summaryFault checks an entry's outcome against those of its statements.
func (h *history) summaryFault(entry activity.Entry) string {
	var outcomes []activity.Outcome
	for _, s := range entry.Statements {
		if s.Outcome != "" && !slices.Contains(outcomes, s.Outcome) {
			outcomes = append(outcomes, s.Outcome)
		}
	}
	skipped := slices.ContainsFunc(entry.Statements, func(s activity.Statement) bool { return s.Outcome == "" && h.writeOf(s) != nil })
	allowed := outcomes
	switch {
	case skipped && slices.Equal(outcomes, []activity.Outcome{activity.Committed}):
		allowed = []activity.Outcome{activity.Partial}
	case len(outcomes) == 0:
		allowed = []activity.Outcome{"", activity.RolledBack}
	case len(outcomes) > 1:
		// A mix is never committed or rolled back, and is partial only if something stands.
		allowed = slices.DeleteFunc(slices.Clone(outcomes), func(o activity.Outcome) bool {
			return o == activity.Committed || o == activity.RolledBack
		})
		if slices.Contains(outcomes, activity.Committed) {
			allowed = append(allowed, activity.Partial)
		}
	}
	switch {
	case !slices.Contains(allowed, entry.Outcome):
		return fmt.Sprintf("has an outcome that is not one of %q", allowed)
	case (entry.Committed != nil && *entry.Committed) != (entry.Outcome == activity.Committed):
		return "disagrees with its own field committed"
	}
	return ""
}

func describe(entry activity.Entry) string {
	text := fmt.Sprintf("%s: status %s, outcome %q, error %q:", entry.ID, entry.Status, entry.Outcome, entry.Error)
	for _, s := range entry.Statements {
		text += fmt.Sprintf(" [%s → %s]", s.SQL, s.Outcome)
	}
	return text
}
