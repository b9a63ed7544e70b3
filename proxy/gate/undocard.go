package gate

import (
	"fmt"
	"slices"
	"strings"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/impact"
	"writegate/internal/impact/capture"
	"writegate/internal/undo"
)

// undoWords has, for each action, the verb that it reverses and what it does to some rows of a table.
var undoWords = map[undo.Action]struct{ verb, does string }{
	undo.Remove:   {"UNDO INSERT", "delete %s inserted into %s"},
	undo.Revert:   {"UNDO UPDATE", "restore the old values of %s in %s"},
	undo.Reinsert: {"UNDO DELETE", "put back %s deleted from %s"},
}

// describeUndo gives an undo's record its card: a statement for each thing that it does to a table.
func describeUndo(record *approvals.Request, writes keptWrites, report *undo.Report) {
	what := "request " + record.Undo.Of
	if len(record.Undoes) > 1 {
		what = fmt.Sprintf("the %d writes of the transaction of %s", len(record.Undoes), what)
	}
	record.KindReason = fmt.Sprintf("%s asked to undo %s", record.Undo.AskedBy, what)
	record.Reason, record.Warnings = record.KindReason, undoWarnings(record, writes, report)

	for _, part := range report.Parts {
		words, rows := undoWords[part.Action], int64(len(part.Changes))
		record.Statements = append(record.Statements, activity.Statement{
			SQL: "-- " + fmt.Sprintf(words.does, approvals.CountRows(rows), part.Label), Params: []*string{},
			Effect: &activity.Effect{Verb: words.verb, Tables: []string{part.Label}, ChangesRows: true},
			Impact: &activity.Impact{Rows: &rows, TotalRows: &rows, Exact: true, Sample: impact.SampleOf(part.Table)},
		})
		if !slices.Contains(record.Tables, part.Label) {
			record.Tables = append(record.Tables, part.Label)
		}
	}
	record.Card, record.Terms = &approvals.Card{Statements: record.Statements}, &approvals.Terms{Skipped: report.Skipped}
	record.Revision, record.MaxRows = 1, new(report.Rows())
	record.Bound = "it restores only the " + approvals.CountRows(report.Rows()) + " shown"
	if len(report.Conflicts) > 0 {
		record.Card.Variables = []string{"It leaves out " + report.Conflicts.String() + "."}
	}
}

// undoWarnings say what an undo does not take back. They go on the record, so they hold no value of a row.
func undoWarnings(record *approvals.Request, writes keptWrites, report *undo.Report) (warnings []string) {
	warn := func(when bool, format string, args ...any) {
		if when {
			warnings = append(warnings, fmt.Sprintf(format, args...))
		}
	}
	var triggers, elsewhere, triggered []string
	for _, statement := range writes.statements {
		triggers, elsewhere = append(triggers, statement.Triggers...), append(elsewhere, statement.Elsewhere...)
	}
	for _, part := range report.Parts {
		if part.Triggered {
			triggered = append(triggered, part.Label)
		}
	}
	list := func(names []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ", ")
	}
	first := writes.requests[0]
	ownColumns := "A column that they set keeps the value that they give it."
	if record.Dialect == classify.Postgres {
		ownColumns = "If the account owns the table, a column that they set is then restored with them off, which keeps other writers waiting until the undo commits."
	}

	warn(record.Undo.Skipped > 0, "It skips %s that changed since the write.", approvals.CountRows(record.Undo.Skipped))
	warn(elsewhere != nil, "It does not take back what the write's triggers or functions changed in %s.", list(elsewhere))
	warn(slices.ContainsFunc(writes.statements, func(w *capture.Write) bool { return w.CallsFunctions }),
		"It does not take back what the write's stored functions changed in other tables.")
	warn(triggers != nil, "It does not take back what these triggers did to other rows: %s.", list(triggers))
	warn(triggered != nil, "Any triggers on %s fire for the undo too. %s", list(triggered), ownColumns)
	warn(!record.Undo.Transaction && first.TransactionID != "", "It leaves the earlier writes of the same transaction; --transaction takes them all.")
	warn(slices.ContainsFunc(writes.requests, func(r *approvals.Request) bool { return r.Outcome == activity.InDoubt }),
		"The proxy did not see the write commit. The rows shown are as that write would have left them.")
	return warnings
}
