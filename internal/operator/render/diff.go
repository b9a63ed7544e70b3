package render

import (
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// diffContext is how many unchanged lines are shown on each side of a change.
const diffContext = 2

// Diff shows the lines that differ between two texts.
func (t Terminal) Diff(before, after string) (lines []string) {
	before, after = strings.TrimSpace(before)+"\n", strings.TrimSpace(after)+"\n"
	diff, err := udiff.ToUnifiedDiff("", "", before, udiff.Lines(before, after), diffContext)
	if err != nil {
		return t.Hang("  ", Danger, "The texts could not be compared: "+err.Error())
	}
	for _, hunk := range diff.Hunks {
		if hunk.FromLine > 1 {
			lines = append(lines, t.Paint(Faint, "  after "+Count(hunk.FromLine-1, "line")))
		}
		for _, line := range hunk.Lines {
			gutter, tone := sqlGutter, Plain
			switch line.Kind {
			case udiff.Delete:
				gutter, tone = "- │ ", removedTone
			case udiff.Insert:
				gutter, tone = "+ │ ", Good
			case udiff.Equal:
			}
			text := blockText(strings.TrimSuffix(line.Content, "\n"))
			lines = append(lines, t.block(gutter, text, []span{{0, len(text), tone}})...)
		}
	}
	return lines
}
