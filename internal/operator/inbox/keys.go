package inbox

import (
	"slices"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"

	"writegate/internal/operator/control"
	"writegate/internal/operator/render"
	"writegate/internal/visible"
)

// reasonLimit keeps a stray paste from becoming an error message of any size.
const reasonLimit = 1000

func (m *model) press(key tea.KeyPressMsg) tea.Cmd {
	name := key.String()
	switch {
	case name == "ctrl+c":
		return tea.Quit
	case m.stage == rejecting:
		return m.pressRejecting(key)
	case m.pane.scroll(name):
		return nil
	case m.stage == idle:
		return m.pressAnywhere(name)
	case m.ended():
		return m.pressEnded(name)
	case m.deaf() || key.IsRepeat || m.stage == deciding || m.stage == editing:
		// Each ignored key restarts the wait, so a held key or a run of typing is ignored to its end.
		m.deafen()
		return nil
	case m.stage == reading:
		return m.pressReading(name)
	default:
		return m.pressConfirming(name)
	}
}

func (m *model) pressAnywhere(name string) tea.Cmd {
	switch name {
	case "q":
		return tea.Quit
	case "L":
		return func() tea.Msg {
			_, err := m.proxy.LockAll(m.ctx)
			return answered{done: "Locked every connection.", err: err}
		}
	default:
		// A key that means nothing here is probably typing meant for somewhere else.
		m.deafen()
		return nil
	}
}

func (m *model) pressEnded(name string) tea.Cmd {
	switch {
	case name == "enter" || name == "esc":
		m.showOldest()
	case m.stage == lingering:
		m.leaveAt = m.now().Add(linger)
		return m.pressAnywhere(name)
	}
	return nil
}

func (m *model) pressReading(name string) tea.Cmd {
	m.notice = render.Cell{}
	switch name {
	case "a":
		if m.pane.unseenSQL() == 0 {
			return m.approve(control.Approval{}, "Approved ")
		}
		m.enter(confirmUnseen)
	case "A":
		if len(m.card.Rules) == 0 {
			m.notice = render.Cell{Text: "This request cannot be always-allowed.", Tone: render.Caution}
			return nil
		}
		m.enter(confirmAlways)
	case "e":
		return m.edit()
	case "r":
		m.enter(rejecting)
	case "l":
		connection := m.card.Connection
		return m.decide("Locked "+connection+", which denied ", func(string) error {
			_, err := m.proxy.Lock(m.ctx, connection)
			return err
		})
	case "n", "tab", "right":
		m.step(1)
	case "p", "shift+tab", "left":
		m.step(-1)
	default:
		return m.pressAnywhere(name)
	}
	return nil
}

func (m *model) pressConfirming(name string) tea.Cmd {
	switch {
	case name == "n" || name == "esc":
		m.enter(reading)
	case name == "e" && m.stage == confirmEdit:
		return m.edit()
	case name != "y":
	case m.stage == confirmAlways:
		return m.approve(control.Approval{Always: true}, "Approved and always allowed ")
	case m.stage == confirmEdit:
		draft := m.draft
		return m.approve(control.Approval{SQL: &draft}, "Approved an edit of ")
	default:
		return m.approve(control.Approval{}, "Approved ")
	}
	return nil
}

func (m *model) pressRejecting(key tea.KeyPressMsg) tea.Cmd {
	switch key.String() {
	case "enter":
		reason := m.reason
		return m.decide("Rejected ", func(id string) error { return m.proxy.Reject(m.ctx, id, reason) })
	case "esc":
		m.enter(reading)
	case "backspace":
		_, size := utf8.DecodeLastRuneInString(m.reason)
		m.reason = m.reason[:len(m.reason)-size]
	case "ctrl+u":
		m.reason = ""
	case "space":
		m.reason += " "
	default:
		m.typeReason(key.Text)
	}
	return nil
}

func (m *model) typeReason(text string) {
	if len(m.reason)+len(text) <= reasonLimit {
		m.reason += visible.Line(text)
	}
}

// step moves to a neighbouring card, at the operator's wish.
func (m *model) step(by int) {
	if n := len(m.queue); n > 1 {
		at := slices.Index(m.queue, m.card.ID)
		m.show(m.cards[m.queue[(at+by+n)%n]])
	}
}

func (m *model) approve(approval control.Approval, done string) tea.Cmd {
	return m.decide(done, func(id string) error { return m.proxy.Approve(m.ctx, id, approval) })
}

// decide sends a decision for the card that is on screen now, whatever is there when it arrives.
func (m *model) decide(done string, send func(id string) error) tea.Cmd {
	id := m.card.ID
	m.enter(deciding)
	return func() tea.Msg { return answered{id, done + id + ".", send(id)} }
}
