package inbox

import (
	"fmt"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"writegate/internal/operator/render"
)

// noticeHeight is the most lines that a notice takes from the card.
const noticeHeight = 4

// layOut renders what the pane scrolls through. A long card makes that costly, so it is done on
// changes and not for every frame.
func (m *model) layOut() {
	t := m.terminal
	var lines []string
	switch m.stage {
	case idle:
		lines = t.Hang("  ", render.Faint, "Nothing is waiting. Held writes appear here as they arrive.")
	case confirmAlways:
		lines = t.Hang("  ", render.Strong, fmt.Sprintf(
			"From now on %s may run this on %s without asking, whenever its lock is lifted in the present mode:",
			m.card.Agent, m.card.Connection))
		for _, rule := range m.card.Rules {
			lines = append(append(lines, ""), t.SQL(m.card.Dialect, rule)...)
		}
		lines = slices.Concat(lines, []string{""}, t.Hang("  ", render.Strong, "The request:"), t.Card(m.card))
	case confirmEdit:
		lines = slices.Concat(
			t.Hang("  ", render.Strong, "Run this:"), t.SQL(m.card.Dialect, m.draft), []string{""},
			t.Hang("  ", render.Strong, "In place of this:"), t.SQL(m.card.Dialect, m.card.Editable))
	default:
		lines = t.Card(m.card)
	}
	if len(lines) != len(m.pane.lines) {
		// Lines have moved, so what was seen is no longer known.
		m.pane.seen = 0
	}
	m.pane.lines = lines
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
	bar := []render.Cell{{Text: " writegate ", Tone: render.Inverse}, {Text: m.operator}}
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
		title = t.Headline(m.card, m.now())
		if at := slices.Index(m.queue, m.card.ID); at >= 0 && len(m.queue) > 1 {
			title += fmt.Sprintf("  (%d of %d)", at+1, len(m.queue))
		}
	}
	return []string{t.Row(&render.Columns{}, bar), m.rule(m.pane.top, "above"), title}
}

func (m *model) footer() []string {
	lines := []string{m.rule(len(m.pane.lines)-m.pane.bottom(), "below")}
	notice := m.terminal.Hang("", m.notice.Tone, m.notice.Text)
	return slices.Concat(lines, notice[:min(len(notice), noticeHeight)], m.prompt())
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
		if m.card.Editable != "" {
			keys = append(keys, "e edit")
		}
		keys = append(keys, "r reject", "l lock")
		if len(m.queue) > 1 {
			keys = append(keys, "n next")
		}
		return m.keys(append(keys, "q quit")...)
	case confirmUnseen:
		return append(t.Hang("", render.Danger, "Some of the SQL or its values has not been on screen."),
			m.keys("y approve anyway", "n back")...)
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
		return []string{t.Paint(render.Faint, "Sending…")}
	}
}

// keys lays out hints that each start with their key. They are faint while keys are ignored.
func (m *model) keys(hints ...string) []string {
	t := m.terminal
	keyTone, textTone := render.Strong, render.Plain
	if m.deaf() && (m.stage == reading || m.stage == confirmEdit) {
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
