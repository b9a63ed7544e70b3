package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"writegate/internal/activity"
)

// labelWidth is the room for a field's name.
const labelWidth = 13

// card collects the lines of one entry.
type card struct {
	Terminal
	*activity.Entry
	lines []string
	// starts has, for each statement, the index of its first line.
	starts []int
}

// Headline is the first line of a card: what it is, and where it stands at a moment.
func (t Terminal) Headline(entry *activity.Entry, now time.Time) string {
	status := Standing(entry)
	if entry.Status == activity.Pending && entry.Deadline != nil {
		left := entry.Deadline.Sub(now)
		status.Text = Span(left) + " left"
		if entry.EndsWithLock {
			status.Text += ", then it locks"
		}
		if left < 30*time.Second {
			status.Tone = Danger
		}
	}
	return t.Row(&Columns{}, []Cell{{entry.ID, Strong}, kindCell(entry), status, {SummaryOf(entry).Title, Strong}})
}

// Card shows everything about an entry that follows its Headline. No SQL or value is cut.
func (t Terminal) Card(entry *activity.Entry) []string {
	lines, _ := t.CardWithStarts(entry)
	return lines
}

// CardWithStarts is Card, with the index of the line at which each statement starts.
func (t Terminal) CardWithStarts(entry *activity.Entry) (lines []string, starts []int) {
	c := &card{Terminal: t, Entry: entry}
	c.summary()
	c.origin()
	c.access()
	c.outcome()
	c.undo()
	c.waiting()
	for _, warning := range entry.Warnings {
		c.field("Warning", Danger, warning)
	}
	c.statements(entry.Statements)
	if len(entry.Original) > 0 {
		c.heading("Before the operator's edit")
		// Its impact is of a text that did not run.
		original := slices.Clone(entry.Original)
		for i := range original {
			original[i].Impact = nil
		}
		c.statements(original)
	}
	c.earlierWrites()
	c.output()
	c.particulars()
	return c.lines, c.starts[:len(entry.Statements)]
}

// Field shows a labelled line of untrusted text, aligned as on a card.
func (t Terminal) Field(name string, tone Tone, text string) []string {
	return t.Hang(t.Paint(Faint, fmt.Sprintf("  %-*s", labelWidth, name)), tone, text)
}

func (c *card) add(lines ...string) { c.lines = append(c.lines, lines...) }

func (c *card) field(name string, tone Tone, text string) {
	if text != "" {
		c.add(c.Field(name, tone, text)...)
	}
}

func (c *card) heading(text string) {
	c.add("")
	c.add(c.Hang("  ", Strong, text)...)
}

// origin is kept short, so that the SQL and its impact fit a small terminal.
func (c *card) origin() {
	if c.Agent == "" {
		c.field("Connection", Strong, c.Connection)
	} else {
		c.field("Agent", Strong, c.Agent+" on "+c.Connection)
	}
	c.field("Why", Plain, c.KindReason)
	database := c.Database
	if c.SearchPath != "" {
		database += ", with the search path " + c.SearchPath
	}
	c.field("Database", Plain, database)
	if tx := c.Transaction; tx != nil {
		c.field("Transaction", Plain, fmt.Sprintf("open for %s before this request, with %s",
			Span(c.Time.Sub(tx.Began)), Count(len(tx.Writes), "earlier write")))
	}
}

func (c *card) particulars() {
	if len(c.Statements) > 0 {
		c.add("")
	}
	c.field("Tables", Plain, strings.Join(c.Tables, ", "))
	if c.Client != "" {
		c.field("Client", Plain, fmt.Sprintf("%s, session %d", c.Client, c.Session))
	}
	c.claim()
	c.field("Time", Plain, Moment(c.Time))
}

func (c *card) claim() {
	var claims []string
	if c.Speaker != "" {
		claims = append(claims, "speaker "+literal(&c.Speaker))
	}
	if c.Tokens != nil {
		claims = append(claims, Count(*c.Tokens, "token"))
	}
	c.field("Agent claims", Plain, strings.Join(claims, ", "))
}

func (c *card) outcome() {
	if c.Outcome != "" {
		explained := explainOutcome(c.Entry)
		c.field("Outcome", explained.Tone, explained.Text)
		c.field("Status", Plain, string(c.Status))
	}
	decided := c.DecidedBy
	if decided != "" && c.DecidedAt != nil {
		decided += " at " + Moment(*c.DecidedAt)
	}
	c.field("Decided by", Plain, decided)
	c.field("Approvals", Strong, c.Tally())
	if c.RowsHidden {
		c.field("Rows", Faint, "hidden; they need the token of an approver or an admin")
	}
	if c.Reason != c.KindReason {
		c.field("Reason", Plain, c.Reason)
	}
	if c.Bound != "" {
		c.field("Bound", Strong, c.Bound)
	} else if c.MaxRows != nil {
		c.field("Bound", Plain, "at most "+Count(*c.MaxRows, "row"))
	}
	if c.Rows != nil {
		c.field("Result", Plain, fmt.Sprintf("%s in %.1f ms", Count(*c.Rows, "row"), c.DurationMS))
	}
	c.field("Error", removedTone, c.Error)
}

func (c *card) earlierWrites() {
	if c.Transaction == nil {
		return
	}
	for _, write := range c.Transaction.Writes {
		c.heading(fmt.Sprintf("Earlier in this transaction: %s, %s", write.ID, Count(write.Rows, "row")))
		c.add(c.SQL(c.Dialect, write.SQL)...)
	}
}

func (c *card) output() {
	if c.Output == nil {
		return
	}
	c.heading("Output")
	rows := make([]gridRow, len(c.Output.Rows))
	for i, values := range c.Output.Rows {
		rows[i] = gridRow{values: values}
	}
	c.grid(c.Output.Columns, rows)
}
