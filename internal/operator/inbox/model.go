package inbox

import (
	"context"
	"errors"
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"writegate/internal/activity"
	"writegate/internal/operator/control"
	"writegate/internal/operator/render"
	"writegate/internal/operator/roles"
)

const (
	// settle is how long the keyboard must be quiet after a card appears. It is longer than the
	// usual delays before a held key repeats, so a held key never leaves such a gap.
	settle = 800 * time.Millisecond
	// linger is how long a card that ended by itself stays up, to catch keys that were meant for it.
	linger = 3 * time.Second

	// grace is how long an approval waits after its key. Any other key takes it back, so typing that
	// starts with that key approves nothing.
	grace = 600 * time.Millisecond
	// patience is how long a call to the proxy may take.
	patience = 30 * time.Second

	tickEvery = 200 * time.Millisecond
)

// proxy is what the inbox asks of the control API.
type proxy interface {
	Request(ctx context.Context, id string) (activity.Entry, error)
	Approve(ctx context.Context, id string, approval control.Approval) error
	Preview(ctx context.Context, id, sql string) (activity.Entry, error)
	Reject(ctx context.Context, id, reason string) error
	Lock(ctx context.Context, connection string) (control.Connection, error)
	LockAll(ctx context.Context) ([]control.Connection, error)
}

// stage is where the operator is with the card on screen.
type stage uint8

const (
	idle          stage = iota // no card
	reading                    // one key decides
	approving                  // the approval is about to be sent
	confirmRisk                // approving, with destructive SQL or SQL that has not been on screen
	confirmAlways              // approving, with the rule shown
	editing                    // the editor has the terminal
	previewing                 // waiting for the preview of an edit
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
		// vote says that the card stays, for someone else to approve too.
		vote bool
	}
	// ending is the last state of a card that ended without this operator.
	ending activity.Entry
)

type model struct {
	ctx      context.Context
	proxy    proxy
	operator roles.Operator
	now      func() time.Time
	nextTick tea.Cmd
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
	// typingUntil is when keys stop counting as part of a run of stray typing.
	typingUntil time.Time
	// entered is when the stage began.
	entered time.Time
	// leaveAt is when a lingering card gives way.
	leaveAt time.Time
	// revision is that of the card when the operator began to approve it.
	revision int
	reason   string
	// drafts has each unfinished edit, by the text that it replaces, so that one outlives its card.
	drafts map[string]string
	// preview is the card as it would be with the draft.
	preview *activity.Entry
	// starts has the line of each statement, and jumps counts the jumps to destructive ones.
	starts []int
	jumps  int
	notice render.Cell
	pane   pane
}

func newModel(ctx context.Context, proxy proxy, operator roles.Operator, terminal render.Terminal) *model {
	return &model{
		ctx: ctx, proxy: proxy, operator: operator, now: time.Now, nextTick: awaitTick,
		terminal: terminal, cards: map[string]*activity.Entry{}, drafts: map[string]string{},
	}
}

func (m *model) Init() tea.Cmd { return m.nextTick }

func awaitTick() tea.Msg {
	time.Sleep(tickEvery)
	return tick{}
}

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case tea.KeyPressMsg:
		cmd = m.press(msg)
	case tea.PasteMsg:
		if m.stage == rejecting {
			m.typeReason(msg.Content)
		} else {
			m.stray()
		}
	case tea.WindowSizeMsg:
		m.terminal.Width, m.height = msg.Width, msg.Height
		m.layOut()
	case tick:
		if m.stage == lingering && !m.now().Before(m.leaveAt) {
			m.showOldest()
		}
		cmd = m.nextTick
		if m.stage == approving && m.now().Sub(m.entered) >= grace {
			cmd = tea.Batch(cmd, m.approve(control.Approval{}, "Approved "))
		}
	case control.Event:
		cmd = m.observe(msg)
	case disconnected:
		m.offline = msg.err
	case answered:
		m.answer(msg)
	case edited:
		cmd = m.previewEdit(msg)
	case previewed:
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
			m.revise(event.Entry)
		}
	case control.PendingEvent:
		return m.requeue(event.Pending)
	default:
	}
	return nil
}

// revise shows a new state of the card on screen. One whose bound has grown, or whose votes have started again, must be read again.
func (m *model) revise(card *activity.Entry) {
	grown := m.card.MaxRows != nil && (card.MaxRows == nil || *card.MaxRows > *m.card.MaxRows)
	revised := (card.Approvers > 1 || m.card.Proposal != nil) && card.Revision != m.card.Revision
	m.card = card
	if grown || revised {
		m.deafen()
		if m.stage == approving || m.stage == confirmRisk || m.stage == confirmAlways {
			m.notice = render.Cell{Text: "The card has changed, so it is not approved. Read it again.", Tone: render.Caution}
			m.enter(reading)
		}
	}
	m.layOut()
}

// call gives a command that asks the proxy, and gives up if it stalls.
func (m *model) call(ask func(ctx context.Context) tea.Msg) tea.Cmd {
	return func() tea.Msg {
		ctx, cancel := context.WithTimeout(m.ctx, patience)
		defer cancel()
		return ask(ctx)
	}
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
	return m.call(func(ctx context.Context) tea.Msg {
		entry, err := m.proxy.Request(ctx, id)
		if err != nil {
			return nil
		}
		return ending(entry)
	})
}

func (m *model) tellEnding(entry activity.Entry) {
	if !m.showing(entry.ID) || entry.Status == activity.Pending {
		return
	}
	m.notice.Text = entry.ID + " " + entry.Ending() + "."
}

func (m *model) answer(answer answered) {
	m.notice = render.Cell{Text: answer.done, Tone: render.Good}
	if answer.err != nil {
		m.notice = render.Cell{Text: answer.err.Error(), Tone: render.Danger}
	}
	if errors.Is(answer.err, context.DeadlineExceeded) {
		m.notice.Text = "The proxy did not answer in " + render.Span(patience) + ". It may still act on what you sent."
	}
	if !m.showing(answer.id) {
		return
	}
	switch {
	case answer.err == nil && answer.vote && m.cards[answer.id] != nil:
		m.enter(reading)
		m.deafen()
		m.step(1)
	case answer.err == nil:
		delete(m.drafts, m.card.Editable)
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

// show puts a card on screen, or none, and forgets what was begun for the one before, except its draft.
func (m *model) show(card *activity.Entry) {
	m.card, m.reason, m.preview, m.jumps, m.pane = card, "", nil, 0, pane{}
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
	m.stage, m.entered = next, m.now()
	m.layOut()
}

// confirms reports whether y approves at this stage.
func (s stage) confirms() bool { return s == confirmRisk || s.ownsPane() }

// ownsPane reports whether a stage shows something else in place of the card.
func (s stage) ownsPane() bool { return s == confirmAlways || s == confirmEdit }

func (m *model) deafen() { m.deafUntil = m.now().Add(settle) }

// stray notes input that was probably meant for somewhere else. It takes back an approval that has not been sent.
func (m *model) stray() {
	m.deafen()
	m.typingUntil = m.deafUntil
	if m.stage == approving {
		m.notice = render.Cell{Text: "Not approved. Press a once, and no other key.", Tone: render.Caution}
		m.enter(reading)
	}
}

func (m *model) deaf() bool { return m.now().Before(m.deafUntil) }
