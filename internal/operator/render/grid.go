package render

import (
	"regexp"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"writegate/internal/visible"
)

const (
	// cellWidth is the most that is shown of one value in a table of rows.
	cellWidth = 40
	// lead is how many characters are shown before a change that lies deep in a value.
	lead = 10
)

var number = regexp.MustCompile(`^-?\d+(\.\d+)?$`)

// gridRow is one line of a table of database rows. Values that differ from those in other, if it
// is set, get the tone; without it all do.
type gridRow struct {
	label         string
	tone          Tone
	values, other []*string
}

func (r gridRow) cell(column int) Cell {
	if column >= len(r.values) {
		return Cell{}
	}
	cell := Cell{cellText(r.values[column]), r.tone}
	if column < len(r.other) {
		if other := cellText(r.other[column]); other == cell.Text {
			cell.Tone = Plain
		} else {
			cell.Text = fromChange(cell.Text, other)
		}
	}
	cell.Text = clip(cell.Text, cellWidth)
	return cell
}

// blanks marks the white space that a table would otherwise merge.
var blanks = strings.NewReplacer("\n", "␤", "\t", "␉", "  ", "␣␣")

func cellText(value *string) string {
	if value != nil && number.MatchString(*value) {
		return *value
	}
	return visible.Line(blanks.Replace(literal(value)))
}

// fromChange drops a start that text shares with other, if the cut at cellWidth would hide the change.
func fromChange(text, other string) string {
	own, others := []rune(text), []rune(other)
	shared := 0
	for shared < min(len(own), len(others)) && own[shared] == others[shared] {
		shared++
	}
	if shared <= lead || ansi.StringWidth(string(own[:shared])) < cellWidth-lead {
		return text
	}
	return "…" + string(own[shared-lead:])
}

// grid shows database rows. Columns that do not fit the terminal continue in another table below.
func (c *card) grid(columns []string, rows []gridRow) {
	const labels = len("removed") + len(columnGap)
	room := c.room(gutterWidth)
	for next := 0; next < len(columns) && len(rows) > 0; {
		table := [][]Cell{{{}}}
		for _, row := range rows {
			table = append(table, []Cell{{row.label, Faint}})
		}
		for used := labels; next < len(columns); next++ {
			cells := []Cell{{clip(visible.Line(columns[next]), cellWidth), Strong}}
			width := ansi.StringWidth(cells[0].Text)
			for _, row := range rows {
				cells = append(cells, row.cell(next))
				width = max(width, ansi.StringWidth(cells[len(cells)-1].Text))
			}
			if room > 0 && used > labels && used+width > room {
				break
			}
			used += width + len(columnGap)
			for i, cell := range cells {
				table[i] = append(table[i], cell)
			}
		}
		c.add("")
		for _, line := range (Terminal{Color: c.Color, Width: room}).Table(table) {
			c.add(strings.Repeat(" ", gutterWidth) + line)
		}
	}
}
