package inbox

import (
	"fmt"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"writegate/internal/activity"
	"writegate/internal/operator/render"
	"writegate/internal/operator/roles"
)

// noticeHeight is the most lines that a notice takes from the card.
const noticeHeight = 4

// layOut renders what the pane scrolls through. A long card makes that costly, so it is done on
// changes and not for every frame.
func (m *model) layOut() {
	t := m.terminal
	var lines []string
	m.starts = nil
	switch m.stage {
	case idle:
		lines = t.Hang("  ", render.Faint, "Nothing is waiting. Held writes appear here as they arrive.")
	case confirmAlways:
		lines = t.Hang("  ", render.Strong, fmt.Sprintf(
			"From now on %s may run this on %s without asking, with any values where the rule has a placeholder, whenever its lock is lifted in the present mode:",
			m.card.Agent, m.card.Connection))
		for _, rule := range m.card.Rules {
			lines = append(append(lines, ""), t.SQL(m.card.Dialect, rule)...)
		}
		lines = slices.Concat(lines, []string{""}, t.Hang("  ", render.Strong, "The request:"), t.Card(withoutBound(m.card)))
	case confirmEdit:
		lines = slices.Concat(
			t.Hang("  ", render.Strong, "Your changes:"), t.Diff(m.card.Editable, m.preview.Editable), []string{""},
			t.Hang("  ", render.Strong, "The request with your changes:"), t.Card(withoutBound(m.preview)))
	default:
		lines, m.starts = t.CardWithStarts(withoutBound(m.card))
	}
	if len(lines) != len(m.pane.lines) {
		// Lines have moved, so what was seen is no longer known.
		m.pane.seen = 0
	}
	m.pane.lines = lines
}

// withoutBound leaves the bound to the footer.
func withoutBound(card *activity.Entry) *activity.Entry {
	rest := *card
	rest.Bound, rest.MaxRows = "", nil
	return &rest
}

func (m *model) paneHeight() int { return max(m.height-len(m.header())-len(m.footer()), 1) }

func (m *model) View() tea.View {
	window := m.pane.window()
	lines := slices.Concat(m.header(), window, make([]string, max(m.pane.height-len(window), 0)), m.footer())
	view := tea.NewView(strings.Join(lines, "\n"))
	view.AltScreen = true
	view.WindowTitle = "writegate"
	if len(m.queue) > 0 {
		view.WindowTitle = fmt.Sprintf("(%d) writegate", len(m.queue))
	}
	return view
}

func (m *model) header() []string {
	t := m.terminal
	bar := []render.Cell{{Text: " writegate ", Tone: render.Inverse}, {Text: m.operator.Name}}
	if !m.operator.May(roles.Administer) {
		bar[1].Text += " (" + string(m.operator.Role) + ")"
	}
	if m.offline != nil {
		bar = append(bar, render.Cell{Text: "The proxy is not answering; trying again.", Tone: render.Danger})
	} else {
		for _, connection := range m.connections {
			state := render.Access(connection, m.now())
			state.Text = connection.Name + ": " + state.Text
			bar = append(bar, state)
		}
	}
	title := ""
	switch {
	case m.ended():
		title = t.Row(&render.Columns{}, []render.Cell{{Text: m.card.ID, Tone: render.Strong}, {Text: "ended", Tone: render.Danger}})
	case m.card != nil:
		var place string
		if at := slices.Index(m.queue, m.card.ID); at >= 0 && len(m.queue) > 1 {
			place = fmt.Sprintf("  (%d of %d)", at+1, len(m.queue))
		}
		title = render.Terminal{Color: t.Color, Width: max(t.Width-len(place), 0)}.Headline(m.decided(), m.now()) + place
	}
	return []string{t.Row(&render.Columns{}, bar), m.rule(m.pane.top, "above"), title}
}

// decided is what an approval would run now: the card, or its edit.
func (m *model) decided() *activity.Entry {
	if m.stage == confirmEdit {
		return m.preview
	}
	return m.card
}

// terms stay beside the keys, however the card is scrolled.
func (m *model) terms() (lines []string) {
	if m.stage != reading && m.stage != approving && !m.stage.confirms() {
		return nil
	}
	t, card := m.terminal, m.decided()
	if m.stage == confirmEdit && len(card.Warnings) > 0 {
		lines = t.Hang("", render.Danger, card.Warnings[0])
	}
	if tally := m.card.Tally(); tally != "" {
		lines = append(lines, t.Hang("Approvals: ", render.Strong, tally)...)
	}
	if card.Bound != "" {
		lines = append(lines, t.Hang("Bound: ", render.Strong, card.Bound)...)
	}
	return lines
}

func (m *model) footer() []string {
	lines := []string{m.rule(len(m.pane.lines)-m.pane.bottom(), "below")}
	notice := m.terminal.Hang("", m.notice.Tone, m.notice.Text)
	return slices.Concat(lines, notice[:min(len(notice), noticeHeight)], m.terms(), m.prompt())
}

// rule is a line across the screen, which tells of the lines that are scrolled out of sight.
func (m *model) rule(hidden int, where string) string {
	t := m.terminal
	var label string
	if hidden > 0 {
		label = " " + render.Count(hidden, "more line") + " " + where + " (↑ ↓ to scroll) "
	}
	rest := strings.Repeat("─", max(t.Width-2-ansi.StringWidth(label), 0))
	return t.Paint(render.Faint, "──") + t.Paint(render.Caution, label) + t.Paint(render.Faint, rest)
}

// prompt lists the keys that work now.
func (m *model) prompt() []string {
	t := m.terminal
	switch m.stage {
	case idle:
		return m.keys("L lock all", "q quit")
	case reading:
		keys := []string{"a approve"}
		if len(m.card.Rules) > 0 {
			keys = append(keys, "A always allow")
		}
		if m.drafts[m.card.Editable] != "" {
			keys = append(keys, "e edit your draft")
		} else if m.card.Editable != "" {
			keys = append(keys, "e edit")
		}
		if len(m.card.Statements) > 1 && len(render.SummaryOf(m.card).Dangers) > 0 {
			keys = append(keys, "d go to destructive")
		}
		keys = append(keys, "r reject", "l lock")
		if len(m.queue) > 1 {
			keys = append(keys, "n next")
		}
		keys = slices.DeleteFunc(keys, func(hint string) bool { return m.barred(hint[:1]) != "" })
		return m.keys(append(keys, "q quit")...)
	case approving:
		return t.Hang("", render.Caution, "Approving… Any key takes it back.")
	case previewing:
		return t.Hang("", render.Faint, "Previewing the edit… "+render.Span(m.now().Sub(m.entered)))
	case confirmRisk:
		return append(t.Hang("", render.Danger, m.risk()), m.keys("y approve anyway", "n back")...)
	case confirmAlways:
		return m.keys("y approve and always allow", "n back")
	case confirmEdit:
		return m.keys("y approve the edit", "e edit again", "n back")
	case rejecting:
		return append(t.Hang(t.Paint(render.Strong, "Reason for the agent: "), render.Plain, m.reason+"█"),
			m.keys("enter reject", "esc back")...)
	case lingering, interrupted:
		return m.keys("enter go on")
	default:
		return []string{t.Paint(render.Faint, "Sending… "+render.Span(m.now().Sub(m.entered)))}
	}
}

// keys lays out hints that each start with their key. They are faint while keys are ignored.
func (m *model) keys(hints ...string) []string {
	t := m.terminal
	keyTone, textTone := render.Strong, render.Plain
	if m.deaf() && (m.stage == reading || m.stage.confirms()) {
		keyTone, textTone = render.Faint, render.Faint
	}
	lines := []string{""}
	for _, hint := range hints {
		if last := lines[len(lines)-1]; last != "" && ansi.StringWidth(last)+len(hint) > t.Width {
			lines = append(lines, "")
		}
		key, does, _ := strings.Cut(hint, " ")
		lines[len(lines)-1] += t.Paint(keyTone, key) + " " + t.Paint(textTone, does) + "   "
	}
	return lines
}
