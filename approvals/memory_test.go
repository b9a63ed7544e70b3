package approvals

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/activity"
	"writegate/internal/engine"
)

var errRelocked = engine.Deny(engine.Locked, "locked")

func card(id, connection, agent string, wait time.Duration) activity.Entry {
	return activity.Entry{
		ID: id, Connection: connection, Agent: agent, Deadline: new(time.Now().Add(wait)),
		Statements: []activity.Statement{{SQL: "DELETE FROM t"}},
	}
}

func shown(t *testing.T, q Queue, validate func(Decision) error) Hold {
	h, err := q.Reserve(card("a", "shop", "coder", time.Minute), 1)
	require.NoError(t, err)
	h.Show(validate)
	return h
}

func TestDecideWaitsForTheHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewMemory(func() {})
		h := shown(t, q, nil)
		answer := make(chan error, 1)
		go func() { answer <- q.Decide("a", Decision{Approve: true, Operator: "ops"}) }()
		assert.Equal(t, Decision{Approve: true, Operator: "ops"}, h.Wait().Decision)
		synctest.Wait()
		assert.Empty(t, answer)

		h.Confirm(errRelocked)
		h.Confirm(nil)
		assert.ErrorIs(t, <-answer, errRelocked)
	})
}

func TestRefusedDecisionLeavesTheCard(t *testing.T) {
	q, bad := NewMemory(func() {}), errors.New("the edit does not parse")
	shown(t, q, func(Decision) error { return bad })
	require.ErrorIs(t, q.Decide("a", Decision{Approve: true}), bad)
	assert.Len(t, q.List(), 1)
}

func TestDecisionLosesToADeadlineDuringValidation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewMemory(func() {})
		h := shown(t, q, func(Decision) error { time.Sleep(time.Minute); return nil })
		require.ErrorIs(t, q.Decide("a", Decision{Approve: true}), ErrNotPending)
		assert.Equal(t, Expired, h.Wait().State)
	})
}

func TestUpdateLeavesEarlierCopiesAlone(t *testing.T) {
	var changes int
	q := NewMemory(func() { changes++ })
	h := shown(t, q, nil)
	before, _ := q.Get("a")
	count := func(rows int64) bool {
		return h.Update(func(card *activity.Entry) { card.Statements[0].Impact = &activity.Impact{Rows: &rows} })
	}
	require.True(t, count(3))
	h.Confirm(nil)
	require.False(t, count(4))

	assert.Nil(t, before.Statements[0].Impact)
	assert.Equal(t, Withdrawn, h.Wait().State)
	assert.EqualValues(t, 3, *h.Wait().Card.Statements[0].Impact.Rows)
	assert.Equal(t, 3, changes, "shown, updated, ended")
}

func TestRacesHaveOneWinner(t *testing.T) {
	for range 300 {
		q := NewMemory(func() {})
		h := shown(t, q, nil)
		var winners atomic.Int32
		var racers sync.WaitGroup
		for _, race := range []func() bool{
			func() bool { return q.Decide("a", Decision{Approve: true}) == nil },
			func() bool { return q.Decide("a", Decision{}) == nil },
			func() bool { return h.Withdraw(engine.ErrCancelled) },
			func() bool { return q.WithdrawAll("shop", errRelocked) == 1 },
		} {
			racers.Go(func() {
				if race() {
					winners.Add(1)
				}
			})
		}
		h.Wait()
		h.Confirm(nil)
		racers.Wait()
		require.EqualValues(t, 1, winners.Load())
	}
}

// model is what a card should be, kept without the queue's table of transitions.
type model struct {
	Hold
	card  activity.Entry
	shown bool
	ended State
}

func (m *model) live() bool { return m.ended == 0 }

func (m *model) end(state State) bool {
	if !m.live() {
		return false
	}
	m.ended = state
	return true
}

type simulation struct {
	*testing.T
	*rand.Rand
	queue *Memory
	cards []*model
}

func (s *simulation) pick(a, b string) string { return []string{a, b}[s.IntN(2)] }

func (s *simulation) reserve() {
	const limit = 3
	c := card(fmt.Sprint(len(s.cards)), s.pick("shop", "blog"), s.pick("coder", "tester"), time.Duration(1+s.IntN(5))*time.Second)
	waiting := 0
	for _, m := range s.cards {
		if m.live() && m.card.Agent == c.Agent {
			waiting++
		}
	}
	h, err := s.queue.Reserve(c, limit)
	if waiting >= limit {
		require.ErrorIs(s, err, ErrFull)
		return
	}
	require.NoError(s, err)
	s.cards = append(s.cards, &model{Hold: h, card: c})
	go func() { h.Wait(); h.Confirm(nil) }()
}

func (s *simulation) step() {
	m := s.cards[len(s.cards)-1-s.IntN(min(len(s.cards), 4))]
	switch s.IntN(10) {
	case 0, 1, 2:
		s.reserve()
	case 3, 4:
		m.Show(nil)
		m.shown = true
	case 5, 6:
		require.Equal(s, m.shown && m.end(Decided), s.queue.Decide(m.card.ID, Decision{Approve: true}) == nil)
	case 7:
		require.Equal(s, m.end(Withdrawn), m.Withdraw(engine.ErrCancelled))
	case 8:
		want := 0
		for _, other := range s.cards {
			if other.card.Connection == m.card.Connection && other.end(Withdrawn) {
				want++
			}
		}
		require.Equal(s, want, s.queue.WithdrawAll(m.card.Connection, errRelocked))
	default:
		s.pass(time.Second)
	}
}

func (s *simulation) pass(d time.Duration) {
	time.Sleep(d)
	for _, m := range s.cards {
		if !time.Now().Before(*m.card.Deadline) {
			m.end(Expired)
		}
	}
}

func TestAnyOrderOfEventsFollowsTheModel(t *testing.T) {
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			s := simulation{T: t, Rand: rand.New(rand.NewPCG(seed, 0)), queue: NewMemory(func() {})}
			s.reserve()
			for range 80 {
				s.step()
				pending := []activity.Entry{}
				for _, m := range s.cards {
					if m.live() && m.shown {
						pending = append(pending, m.card)
					}
				}
				require.Equal(t, pending, s.queue.List(), "seed %d", seed)
			}
			s.pass(time.Minute)
			for _, m := range s.cards {
				outcome := m.Wait()
				require.Equal(t, m.ended, outcome.State, "seed %d", seed)
				require.Equal(t, m.ended == Decided, outcome.Decision.Approve, "seed %d", seed)
			}
		})
	}
}
