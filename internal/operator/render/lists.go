package render

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"writegate/internal/activity"
)

// gistLength is the most bytes of SQL in one line of a list. A card has the rest.
const gistLength = 500

// Pending lists cards.
func (t Terminal) Pending(cards []activity.Entry, now time.Time) []string {
	rows := [][]Cell{Header("ID", "CONNECTION", "AGENT", "KIND", "LEFT", "ROWS", "SQL")}
	for i := range cards {
		card := &cards[i]
		var left, touched string
		if card.Deadline != nil {
			left = Span(card.Deadline.Sub(now))
		}
		summary := SummaryOf(card)
		if summary.Rows != nil {
			if touched = strconv.FormatInt(*summary.Rows, 10); !summary.Exact {
				touched = "~" + touched
			}
		}
		what := Cell{Text: gist(card)}
		if card.Tool == activity.PlanTool {
			what.Text = "[plan] " + what.Text
		}
		if len(summary.Dangers) > 0 {
			what = Cell{"[destructive] " + what.Text, Danger}
		}
		rows = append(rows, []Cell{
			{card.ID, Strong}, {Text: card.Connection}, {Text: card.Agent}, kindCell(card),
			{Text: left}, {Text: cmp.Or(touched, "-")}, what,
		})
	}
	return t.Summaries(rows)
}

// ActivityHeader names the cells of ActivityRow.
func ActivityHeader() []Cell {
	return Header("TIME", "ID", "CONNECTION", "AGENT", "KIND", "OUTCOME", "ROWS", "BY", "WHAT")
}

// ActivityRow is an entry as one row of the log.
func ActivityRow(entry *activity.Entry) []Cell {
	author := entry.Agent
	if entry.Undo != nil {
		author = entry.Undo.AskedBy
	}
	rows := "-"
	if entry.Rows != nil {
		rows = strconv.FormatInt(*entry.Rows, 10)
	}
	return []Cell{
		{listedTime(entry.Time, time.Now()), Faint}, {entry.ID, Faint},
		{Text: cmp.Or(entry.Connection, "-")}, {Text: cmp.Or(author, "-")}, kindCell(entry), Standing(entry),
		{Text: rows}, {Text: cmp.Or(strings.Join(entry.Deciders(), ","), "-")}, {Text: gist(entry)},
	}
}

// listedTime gives the year only if it is not this one.
func listedTime(at, now time.Time) string {
	if at.Local().Year() != now.Local().Year() {
		return at.Local().Format("Jan 02 2006 15:04:05")
	}
	return at.Local().Format("Jan 02 15:04:05")
}

func kindCell(entry *activity.Entry) Cell {
	if entry.Action {
		return Cell{"action", valueTone}
	}
	return Cell{entry.Kind.String(), KindTone(entry.Kind)}
}

// gist is the start of what an entry does. A count of statements comes first, where no cut hides it.
func gist(entry *activity.Entry) string {
	if len(entry.Statements) == 0 {
		return entry.Tool + ": " + cmp.Or(entry.Purpose, entry.Reason)
	}
	if n := len(entry.Statements); n > 1 {
		count := Count(n, "statement")
		if stand := whatStands(entry); stand != "" {
			count += "; " + stand
		}
		return "[" + count + "] " + shorten(cmp.Or(titleOf(entry), entry.Statements[0].SQL))
	}
	return shorten(entry.Statements[0].SQL)
}

func titleOf(entry *activity.Entry) string {
	if entry.Summary != nil {
		return entry.Summary.Title
	}
	return entry.Title()
}

func shorten(text string) string {
	if len(text) > gistLength {
		return strings.ToValidUTF8(text[:gistLength], "") + "…"
	}
	return text
}

// What names a request in a sentence: by its verb, or by all that it does if it is a batch.
func What(entry *activity.Entry) string {
	if len(entry.Statements) > 1 {
		return Count(len(entry.Statements), "statement") + " (" + shorten(titleOf(entry)) + ")"
	}
	return entry.Tool
}
