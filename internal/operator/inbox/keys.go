package inbox

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/operator/control"
	"writegate/internal/operator/render"
	"writegate/internal/operator/roles"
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
	case m.stage == approving:
		m.stray()
		return nil
	case m.pane.scroll(name), name == "d" && m.jump():
		if key.Text != "" {
			// It may as well be a letter of a word, and the next one an a.
			m.deafen()
		}
		return nil
	case m.stage == idle:
		return m.pressAnywhere(name)
	case m.ended():
		return m.pressEnded(name)
	case m.stage == reading && name == "r" && !m.now().Before(m.typingUntil):
		// This never waits for the card to settle, since the keys that follow are a reason.
		return m.pressReading(name)
	case m.stage.confirms() && (name == "n" || name == "esc"):
		m.enter(reading)
		m.deafen()
		return nil
	case m.deaf() || key.IsRepeat || m.stage == deciding || m.stage == editing || m.stage == previewing:
		// Each ignored key restarts the wait, so a held key or a run of typing is ignored to its end.
		m.stray()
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
		return m.call(func(ctx context.Context) tea.Msg {
			_, err := m.proxy.LockAll(ctx)
			return answered{done: "Locked every connection.", err: err}
		})
	default:
		// A key that means nothing here is probably typing meant for somewhere else.
		m.stray()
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
	m.notice, m.revision = render.Cell{}, m.card.Revision
	if why := m.barred(name); why != "" {
		m.notice = render.Cell{Text: why, Tone: render.Caution}
		m.stray()
		return nil
	}
	switch name {
	case "a":
		if m.risk() == "" {
			m.enter(approving)
			return nil
		}
		m.enter(confirmRisk)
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
		return nil
	case "l":
		connection := m.card.Connection
		return m.decide("Locked "+connection+", which denied ", func(ctx context.Context, _ string) error {
			_, err := m.proxy.Lock(ctx, connection)
			return err
		})
	case "n", "tab", "right":
		m.step(1)
	case "p", "shift+tab", "left":
		m.step(-1)
	default:
		return m.pressAnywhere(name)
	}
	// What the key has put on screen must be read before the next key can approve.
	m.deafen()
	return nil
}

// barred says why the operator cannot use a key on this card, if they cannot.
func (m *model) barred(key string) string {
	needs, ok := map[string]roles.Right{"a": roles.Approve, "e": roles.Approve, "A": roles.Administer}[key]
	if m.card.Kind == classify.Admin {
		needs = roles.Administer
	}
	switch {
	case ok && !m.operator.May(needs):
		return "Your role, " + string(m.operator.Role) + ", does not allow that."
	case key == "a" && m.card.Approvers > 1 && slices.ContainsFunc(m.card.Votes, activity.Vote{Operator: m.operator.Name}.SamePerson):
		return "You have approved this card. It waits for someone else."
	}
	return ""
}

// risk says why an approval of the card needs a second key, if it does.
func (m *model) risk() string {
	var risks []string
	if access := m.card.Access; access != nil && access.Lifts {
		risks = append(risks, fmt.Sprintf("This lifts the lock on %s for %s, in supervised mode, for %s.",
			m.card.Connection, m.card.Agent, render.Span(approvals.DefaultGrant)))
	}
	if dangers := render.SummaryOf(m.card).Dangers; len(dangers) > 0 {
		risks = append(risks, "It is destructive. "+dangers[0].Text+".")
	}
	if m.pane.unseenSQL() > 0 {
		risks = append(risks, "Some of the SQL or its values has not been on screen.")
	}
	return strings.Join(risks, " ")
}

// jump scrolls to the next destructive statement, and reports whether there is one.
func (m *model) jump() bool {
	if len(m.starts) == 0 {
		return false
	}
	dangers := render.SummaryOf(m.card).Dangers
	if len(dangers) == 0 {
		return false
	}
	m.pane.top = m.starts[dangers[m.jumps%len(dangers)].First-1]
	m.jumps++
	return true
}

func (m *model) pressConfirming(name string) tea.Cmd {
	switch {
	case name == "e" && m.stage == confirmEdit:
		return m.edit()
	case name != "y":
		m.stray()
	case m.stage == confirmAlways:
		return m.approve(control.Approval{Always: true}, "Approved and always allowed ")
	case m.stage == confirmEdit:
		draft := m.preview.Editable
		return m.approve(control.Approval{SQL: &draft}, "Approved an edit of ")
	default:
		return m.approve(control.Approval{}, "Approved ")
	}
	return nil
}

func (m *model) pressRejecting(key tea.KeyPressMsg) tea.Cmd {
	switch key.String() {
	case "enter":
		if m.deaf() {
			return nil
		}
		reason := m.reason
		return m.decide("Rejected ", func(ctx context.Context, id string) error { return m.proxy.Reject(ctx, id, reason) })
	case "esc":
		m.enter(reading)
		m.deafen()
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
	approval.Revision = m.revision
	send := m.decide(done, func(ctx context.Context, id string) error { return m.proxy.Approve(ctx, id, approval) })
	if card := m.card; card.Approvers > 1 && (approval.SQL != nil || len(card.Votes)+1 < card.Approvers) {
		return func() tea.Msg {
			answer, _ := send().(answered) // decide gives nothing else
			answer.vote, answer.done = true, "Your approval of "+card.ID+" is counted. It waits for someone else."
			return answer
		}
	}
	return send
}

// decide sends a decision for the card that is on screen now, whatever is there when it arrives.
func (m *model) decide(done string, send func(ctx context.Context, id string) error) tea.Cmd {
	id := m.card.ID
	m.enter(deciding)
	return m.call(func(ctx context.Context) tea.Msg { return answered{id: id, done: done + id + ".", err: send(ctx, id)} })
}
