package inbox

import (
	"context"
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"writegate/internal/activity"
	"writegate/internal/operator/control"
	"writegate/internal/operator/render"
)

const (
	// settle is how long the keyboard must be quiet after a card appears. It is longer than the
	// usual delays before a held key repeats, so a held key never leaves such a gap.
	settle = 800 * time.Millisecond
	// linger is how long a card that ended by itself stays up, to catch keys that were meant for it.
	linger = 3 * time.Second

	tickEvery = 200 * time.Millisecond
)

// proxy is what the inbox asks of the control API.
type proxy interface {
	Request(ctx context.Context, id string) (activity.Entry, error)
	Approve(ctx context.Context, id string, approval control.Approval) error
	Reject(ctx context.Context, id, reason string) error
	Lock(ctx context.Context, connection string) (control.Connection, error)
	LockAll(ctx context.Context) ([]control.Connection, error)
}

// stage is where the operator is with the card on screen.
type stage uint8

const (
	idle          stage = iota // no card
	reading                    // one key decides
	confirmUnseen              // approving, with SQL that has not been on screen
	confirmAlways              // approving, with the rule shown
	editing                    // the editor has the terminal
	confirmEdit                // approving, with the edit shown
	rejecting                  // typing a reason
	deciding                   // waiting for the proxy's answer
	lingering                  // ended while being read; the next follows by itself
	interrupted                // ended in the middle of a decision; the next waits for a key
)

// The messages, beside control.Event and the terminal's own.
type (
	tick         struct{}
	disconnected struct{ err error }
	// answered is the proxy's answer to a decision on a card, or to a lock if id is empty.
	answered struct {
		id, done string
		err      error
	}
	// ending is the last state of a card that ended without this operator.
	ending activity.Entry
)

type model struct {
	ctx      context.Context
	proxy    proxy
	operator string
	now      func() time.Time
	terminal render.Terminal
	height   int

	connections []control.Connection
	cards       map[string]*activity.Entry
	// queue is the pending cards' ids, oldest first.
	queue []string
	// offline is why there are no events, or nil.
	offline error

	// card is on screen, and is the only one that a key can decide on. Only show replaces it.
	card  *activity.Entry
	stage stage
	// deafUntil is when keys count again.
	deafUntil time.Time
	// leaveAt is when a lingering card gives way.
	leaveAt       time.Time
	reason, draft string
	notice        render.Cell
	pane          pane
}

func newModel(ctx context.Context, proxy proxy, operator string, terminal render.Terminal) *model {
	return &model{ctx: ctx, proxy: proxy, operator: operator, now: time.Now, terminal: terminal, cards: map[string]*activity.Entry{}}
}

func (m *model) Init() tea.Cmd { return nextTick() }

func nextTick() tea.Cmd {
	return tea.Tick(tickEvery, func(time.Time) tea.Msg { return tick{} })
}

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case tea.KeyPressMsg:
		cmd = m.press(msg)
	case tea.PasteMsg:
		if m.stage == rejecting {
			m.typeReason(msg.Content)
		}
	case tea.WindowSizeMsg:
		m.terminal.Width, m.height = msg.Width, msg.Height
		m.layOut()
	case tick:
		if m.stage == lingering && !m.now().Before(m.leaveAt) {
			m.showOldest()
		}
		cmd = nextTick()
	case control.Event:
		cmd = m.observe(msg)
	case disconnected:
		m.offline = msg.err
	case answered:
		m.answer(msg)
	case edited:
		m.reviewEdit(msg)
	case ending:
		m.tellEnding(activity.Entry(msg))
	}
	m.pane.fit(m.paneHeight())
	return m, cmd
}

func (m *model) observe(event control.Event) tea.Cmd {
	m.offline = nil
	switch event.Name {
	case control.ConnectionsEvent:
		m.connections = event.Connections
	case control.CardEvent:
		m.cards[event.Entry.ID] = event.Entry
		if m.showing(event.Entry.ID) {
			m.card = event.Entry
			m.layOut()
		}
	case control.PendingEvent:
		return m.requeue(event.Pending)
	default:
	}
	return nil
}

func (m *model) showing(id string) bool { return m.card != nil && m.card.ID == id }

func (m *model) ended() bool { return m.stage == lingering || m.stage == interrupted }

// requeue takes a new list of pending cards. The card on screen stays, even if it has ended.
func (m *model) requeue(ids []string) tea.Cmd {
	cards := make(map[string]*activity.Entry, len(ids))
	m.queue = nil
	for _, id := range ids {
		if card := m.cards[id]; card != nil {
			cards[id], m.queue = card, append(m.queue, id)
		}
	}
	m.cards = cards
	switch {
	case m.stage == idle:
		m.showOldest()
	case m.cards[m.card.ID] == nil && m.stage != deciding && !m.ended():
		return m.end()
	}
	return nil
}

// end marks the card on screen as over, and asks how it ended.
func (m *model) end() tea.Cmd {
	if m.stage == reading {
		m.enter(lingering)
		m.leaveAt = m.now().Add(linger)
	} else {
		m.enter(interrupted)
	}
	id := m.card.ID
	m.notice = render.Cell{Text: id + " has ended.", Tone: render.Caution}
	return func() tea.Msg {
		entry, err := m.proxy.Request(m.ctx, id)
		if err != nil {
			return nil
		}
		return ending(entry)
	}
}

func (m *model) tellEnding(entry activity.Entry) {
	if !m.showing(entry.ID) || entry.Status == activity.Pending {
		return
	}
	m.notice.Text = entry.ID + " has ended: " + render.Standing(&entry).Text
	if entry.DecidedBy != "" {
		m.notice.Text += ", decided by " + entry.DecidedBy
	}
}

func (m *model) answer(answer answered) {
	m.notice = render.Cell{Text: answer.done, Tone: render.Good}
	if answer.err != nil {
		m.notice = render.Cell{Text: answer.err.Error(), Tone: render.Danger}
	}
	if !m.showing(answer.id) {
		return
	}
	switch {
	case answer.err == nil:
		delete(m.cards, answer.id)
		m.queue = slices.DeleteFunc(m.queue, func(id string) bool { return id == answer.id })
		m.showOldest()
	case m.cards[answer.id] == nil:
		m.enter(interrupted)
	default:
		m.enter(reading)
		m.deafen()
	}
}

func (m *model) showOldest() {
	if len(m.queue) == 0 {
		m.show(nil)
	} else {
		m.show(m.cards[m.queue[0]])
	}
}

// show puts a card on screen, or none, and forgets all that was begun for the one before.
func (m *model) show(card *activity.Entry) {
	m.card, m.reason, m.draft, m.pane = card, "", "", pane{}
	if card == nil {
		m.enter(idle)
		return
	}
	m.enter(reading)
	m.deafen()
}

func (m *model) enter(next stage) {
	if next.ownsPane() || m.stage.ownsPane() {
		m.pane = pane{}
	}
	m.stage = next
	m.layOut()
}

// ownsPane reports whether a stage shows something else in place of the card.
func (s stage) ownsPane() bool { return s == confirmAlways || s == confirmEdit }

func (m *model) deafen() { m.deafUntil = m.now().Add(settle) }

func (m *model) deaf() bool { return m.now().Before(m.deafUntil) }
