package render

import (
	"fmt"
	"slices"
	"strings"

	"writegate/classify"
	"writegate/internal/activity"
)

// statements shows each run of identical statements once, with the values of every execution.
// Only neighbours are grouped, since order matters.
func (c *card) statements(all []activity.Statement) {
	for first := 0; first < len(all); {
		end := first + 1
		for end < len(all) && all[end].SQL == all[first].SQL && all[end].Body == all[first].Body {
			end++
		}
		c.starts = append(c.starts, slices.Repeat([]int{len(c.lines)}, end-first)...)
		switch {
		case end-first > 1:
			c.heading(fmt.Sprintf("Statements %d to %d of %d: the same text, %d times", first+1, end, len(all), end-first))
		case len(all) > 1:
			c.heading(fmt.Sprintf("Statement %d of %d", end, len(all)))
		default:
			c.add("")
		}
		c.group(all[first:end], first+1)
		if len(all) > 1 {
			c.statementOutcomes(all[first:end], first+1)
		}
		first = end
	}
}

// group shows executions of one text, which are numbered from first.
func (c *card) group(executions []activity.Statement, first int) {
	c.add(c.SQL(c.Dialect, executions[0].SQL)...)
	if body := executions[0].Body; body != "" {
		c.add(c.Paint(Faint, "  which runs"))
		c.add(c.SQL(c.Dialect, body)...)
	}
	for i := range executions {
		values := bindings(c.Dialect, executions[i].Params)
		switch {
		case len(values) == 0:
		case len(executions) == 1:
			c.values(strings.Join(values, "\n"))
		default:
			c.values(fmt.Sprintf("%d. %s", first+i, strings.Join(values, ", ")))
		}
	}
	c.impact(executions)
}

func (c *card) values(text string) {
	text = blockText(text)
	c.add(c.block(valueGutter, text, []span{{0, len(text), valueTone}})...)
}

func bindings(dialect classify.Dialect, params []*string) []string {
	mark := "$"
	if dialect == classify.MySQL {
		mark = "?"
	}
	values := make([]string, len(params))
	for i, value := range params {
		values[i] = fmt.Sprintf("%s%d = %s", mark, i+1, literal(value))
	}
	return values
}
