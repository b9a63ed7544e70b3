package render

import (
	"strconv"
	"strings"

	"writegate/internal/activity"
)

// Standing says where a request stands in a few words: what became of its write if it ran one, and
// its status unless that adds nothing.
func Standing(entry *activity.Entry) Cell {
	if entry.Outcome == "" || entry.Status == activity.Running {
		return Cell{string(entry.Status), statusTone(entry.Status)}
	}
	cell := outcomeCell(entry.Outcome)
	if entry.Status == activity.Failed {
		cell.Text += ", failed"
	}
	return cell
}

func outcomeCell(outcome activity.Outcome) Cell {
	cell := Cell{strings.ReplaceAll(string(outcome), "_", " "), Danger}
	switch outcome {
	case activity.Committed:
		cell.Tone = Good
	case activity.Uncommitted, activity.RolledBack:
		cell.Tone = Caution
	case activity.Partial, activity.InDoubt:
	}
	return cell
}

// explainOutcome is the outcome with what it means for the data.
func explainOutcome(entry *activity.Entry) Cell {
	cell := outcomeCell(entry.Outcome)
	switch entry.Outcome {
	case activity.Uncommitted:
		cell.Text += ": its transaction has not ended"
	case activity.Partial:
		cell.Text += ": only some of it stands"
	case activity.InDoubt:
		cell.Text += ": it may or may not stand, so check the data"
	case activity.Committed, activity.RolledBack:
	}
	if stand := whatStands(entry); stand != "" {
		cell.Text += " (" + stand + ")"
	}
	return cell
}

// whatStands names the committed statements of a request that is not committed as a whole.
func whatStands(entry *activity.Entry) string {
	if entry.Outcome == activity.Committed {
		return ""
	}
	switch list, n := numbersWith(activity.Committed, entry.Statements, 1); n {
	case 0:
		return ""
	case 1:
		return "statement " + list + " stands"
	default:
		return "statements " + list + " stand"
	}
}

// numbersWith lists the statements that have an outcome, as in "1, 3-5", and counts them. The
// statements are numbered from first.
func numbersWith(outcome activity.Outcome, statements []activity.Statement, first int) (list string, count int) {
	var runs []string
	for i := 0; i < len(statements); i++ {
		if statements[i].Outcome != outcome {
			continue
		}
		start := i
		for i+1 < len(statements) && statements[i+1].Outcome == outcome {
			i++
		}
		run := strconv.Itoa(first + start)
		if i > start {
			run += "-" + strconv.Itoa(first+i)
		}
		runs, count = append(runs, run), count+i-start+1
	}
	return strings.Join(runs, ", "), count
}

// statementOutcomes says what became of executions of one text, which are numbered from first.
func (c *card) statementOutcomes(executions []activity.Statement, first int) {
	for _, outcome := range activity.Outcomes() {
		list, n := numbersWith(outcome, executions, first)
		if n == 0 {
			continue
		}
		cell := outcomeCell(outcome)
		if n < len(executions) {
			cell.Text += ": " + list
		}
		c.field("Outcome", cell.Tone, cell.Text)
	}
}
