package render

import (
	"strings"

	"github.com/charmbracelet/x/ansi"

	"writegate/internal/visible"
)

const columnGap = "  "

// Cell is untrusted text in a table.
type Cell struct {
	Text string
	Tone Tone
}

// Header makes a table's first row.
func Header(titles ...string) []Cell {
	row := make([]Cell, len(titles))
	for i, title := range titles {
		row[i] = Cell{title, Faint}
	}
	return row
}

// Columns are the widths of a table's columns. They grow as rows are laid out, so a table that is
// printed row by row stays aligned as far as it can.
type Columns []int

// Measure widens the columns to hold a row. The last cell takes whatever room is left.
func (c *Columns) Measure(row []Cell) {
	for i, cell := range row[:len(row)-1] {
		if i == len(*c) {
			*c = append(*c, 0)
		}
		(*c)[i] = max((*c)[i], ansi.StringWidth(visible.Line(cell.Text)))
	}
}

// Row lays out one row, and cuts its last cell at the terminal's edge.
func (t Terminal) Row(columns *Columns, row []Cell) string {
	columns.Measure(row)
	var line strings.Builder
	used := 0
	for i, cell := range row[:len(row)-1] {
		text, width := visible.Line(cell.Text), (*columns)[i]
		line.WriteString(t.Paint(cell.Tone, text) + strings.Repeat(" ", width-ansi.StringWidth(text)) + columnGap)
		used += width + len(columnGap)
	}
	last := row[len(row)-1]
	line.WriteString(t.Paint(last.Tone, clip(visible.Line(last.Text), t.room(used))))
	return strings.TrimRight(line.String(), " ")
}

// leastSummary is the narrowest that a row's summary is worth reading.
const leastSummary = 30

// Summarized lays out a row that ends in a summary, such as the start of some SQL. Where the terminal
// leaves that too little room, it gets a line of its own.
func (t Terminal) Summarized(columns *Columns, row []Cell) []string {
	columns.Measure(row)
	used := 0
	for _, width := range *columns {
		used += width + len(columnGap)
	}
	if t.Width == 0 || t.Width-used >= leastSummary {
		return []string{t.Row(columns, row)}
	}
	last := len(row) - 1
	return []string{
		t.Row(columns, append(row[:last:last], Cell{})),
		t.Row(&Columns{}, []Cell{{}, row[last]}),
	}
}

// Summaries is Table for rows that end in a summary.
func (t Terminal) Summaries(rows [][]Cell) (lines []string) {
	columns := measured(rows)
	for _, row := range rows {
		lines = append(lines, t.Summarized(&columns, row)...)
	}
	return lines
}

func measured(rows [][]Cell) (columns Columns) {
	for _, row := range rows {
		columns.Measure(row)
	}
	return columns
}

// Table aligns rows.
func (t Terminal) Table(rows [][]Cell) []string {
	columns := measured(rows)
	lines := make([]string, len(rows))
	for i, row := range rows {
		lines[i] = t.Row(&columns, row)
	}
	return lines
}
