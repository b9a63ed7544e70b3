package approvals

import (
	"slices"
	"sync"
	"time"

	"writegate/internal/activity"
	"writegate/internal/engine"
)

// Memory is a Queue in this process.
type Memory struct {
	changed func()

	mu sync.Mutex
	// holds has those that have not ended, oldest first.
	holds []*hold
	// stale says that List has changed since changed was last called.
	stale bool
}

// NewMemory makes an empty queue. changed is called, with no lock held, whenever List may give another
// answer. It must not block.
func NewMemory(changed func()) *Memory { return &Memory{changed: changed} }

// locked runs one step of the state machine. Cards past their deadline expire first, so that a late
// timer lets nothing through.
func (m *Memory) locked(step func()) {
	m.mu.Lock()
	defer func() {
		stale := m.stale
		m.stale = false
		m.mu.Unlock()
		if stale {
			m.changed()
		}
	}()
	now := time.Now()
	for _, h := range slices.Backward(m.holds) {
		if !now.Before(h.deadline) {
			h.move(Expired)
		}
	}
	step()
}

// Reserve implements Queue.
func (m *Memory) Reserve(card activity.Entry, limit int) (Hold, error) {
	h := &hold{queue: m, outcome: Outcome{Card: card}, done: make(chan struct{}), confirmed: make(chan struct{})}
	if card.Deadline != nil {
		// Measured from here, the wait is on the monotonic clock, as its timer is.
		h.deadline = time.Now().Add(time.Until(*card.Deadline))
	}
	m.locked(func() {
		for _, other := range m.holds {
			if other.outcome.Card.Agent == card.Agent {
				limit--
			}
		}
		if limit > 0 {
			m.holds = append(m.holds, h)
			h.timer = time.AfterFunc(time.Until(h.deadline), func() { m.locked(func() { h.move(Expired) }) })
		}
	})
	if limit <= 0 {
		return nil, ErrFull
	}
	return h, nil
}

// List implements Queue.
func (m *Memory) List() []activity.Entry {
	cards := []activity.Entry{}
	m.locked(func() {
		for _, h := range m.holds {
			if h.outcome.State == Pending {
				cards = append(cards, h.outcome.Card)
			}
		}
	})
	return cards
}

// Get implements Queue.
func (m *Memory) Get(id string) (card activity.Entry, ok bool) {
	m.locked(func() {
		if h := m.pending(id); h != nil {
			card, ok = h.outcome.Card, true
		}
	})
	return card, ok
}

func (m *Memory) pending(id string) *hold {
	for _, h := range m.holds {
		if h.outcome.State == Pending && h.outcome.Card.ID == id {
			return h
		}
	}
	return nil
}

// Decide implements Queue.
func (m *Memory) Decide(id string, decision Decision) error {
	var h *hold
	m.locked(func() { h = m.pending(id) })
	if h == nil {
		return ErrNotPending
	}
	if h.validate != nil {
		if err := h.validate(decision); err != nil {
			return err
		}
	}
	var won bool
	m.locked(func() {
		if won = h.move(Decided); won {
			h.outcome.Decision = decision
		}
	})
	if !won {
		return ErrNotPending
	}
	<-h.confirmed
	return h.result
}

// WithdrawAll implements Queue.
func (m *Memory) WithdrawAll(connection string, cause *engine.Denial) (count int) {
	m.locked(func() {
		for _, h := range slices.Backward(m.holds) {
			if h.outcome.Card.Connection == connection && h.withdraw(cause) {
				count++
			}
		}
	})
	return count
}
