package undo

import (
	"fmt"
	"strings"

	"writegate/internal/impact/capture"
)

// listedConflicts is how many rows a message names.
const listedConflicts = 20

// Report is what an undo would do, or has done.
type Report struct {
	Parts []Part
	// Conflicts are the rows that are left as they are, and Skipped identifies them to a later Run.
	Conflicts Conflicts
	Skipped   capture.Keys
	// Made is what a Run changed, and Inexact names the columns that triggers kept from their old values.
	Made    []*capture.Write
	Inexact []string
}

// Part is one action on one table. The table's Changes go from the rows as they are to the rows restored.
type Part struct {
	Action Action
	*capture.Table
}

// Rows is the number of changes in all parts.
func (r *Report) Rows() (rows int64) {
	for _, part := range r.Parts {
		rows += int64(len(part.Changes))
	}
	return rows
}

// Conflict is a row that cannot be restored without losing a later change.
type Conflict struct{ Table, Key, Why string }

// Conflicts are rows that have changed since.
type Conflicts []Conflict

// String names the first rows by their keys, so it is for operators and not for the record.
func (c Conflicts) String() string {
	var rows []string
	for _, conflict := range c[:min(len(c), listedConflicts)] {
		rows = append(rows, fmt.Sprintf("%s %.200s (%s)", conflict.Table, conflict.Key, conflict.Why))
	}
	if len(c) > listedConflicts {
		rows = append(rows, fmt.Sprintf("and %d more", len(c)-listedConflicts))
	}
	return strings.Join(rows, "; ")
}

// Failure is an error whose detail may quote rows, and so stays off the record.
type Failure struct{ Summary, Detail string }

func (f *Failure) Error() string {
	if f.Detail == "" {
		return f.Summary
	}
	return f.Summary + ": " + f.Detail
}

func (p *Plan) report() *Report {
	report := &Report{}
	for _, t := range p.tables {
		for _, action := range actions {
			part := Part{action, new(*t.Table)}
			for _, m := range p.doing(t, action) {
				part.Changes = append(part.Changes, m.Change)
			}
			if part.Changes != nil {
				report.Parts = append(report.Parts, part)
			}
		}
		for _, place := range t.places {
			if place.conflict == "" {
				continue
			}
			row := make(capture.Row, len(t.Columns))
			for i, column := range t.Key {
				row[column] = place.key[i]
			}
			report.Conflicts = append(report.Conflicts, Conflict{t.Label, t.KeyText(row), place.conflict})
			report.Skipped = report.Skipped.Add(place.identity())
		}
	}
	return report
}
