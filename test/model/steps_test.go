package model

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"writegate/internal/activity"
	"writegate/internal/operator/control"
	"writegate/locks"
	"writegate/test/lab"
)

// step is one thing that an agent, an operator or the clock can do next.
type step struct {
	weight   int
	possible func(*history) bool
	take     func(*history)
}

var steps = []step{
	{100, anyIdle, (*history).send},
	{120, anyHeld, (*history).approve},
	{15, anyHeld, (*history).reject},
	{3, canExpire, (*history).expire},
	{6, always, (*history).disconnect},
	{5, lifted, (*history).lock},
	{1, lifted, (*history).passDeadline},
	{100, locked, (*history).unlock},
	{12, anyHeld, racing((*history).lock)},
	{3, anyHeld, racing((*history).passDeadline)},
	{6, anyHeld, (*history).approveAndDisconnect},
}

func always(*history) bool      { return true }
func locked(h *history) bool    { return h.mode == "" }
func lifted(h *history) bool    { return h.mode != "" }
func canExpire(h *history) bool { return h.mode == locks.Supervised && anyIdle(h) }

func anyIdle(h *history) bool {
	return slices.ContainsFunc(h.sessions, func(s *session) bool { return s.card == nil })
}

func anyHeld(h *history) bool {
	return slices.ContainsFunc(h.sessions, func(s *session) bool { return s.card != nil })
}

func (h *history) send() {
	s := h.pick(false)
	h.start(s, h.newRequest(&s.tx))
	h.awaitCardOrReply(s)
}

func (h *history) approve() {
	s := h.pick(true)
	h.permit(s)
	h.awaitCardOrReply(s)
}

// permit approves the session's card, which permits the writes that the card shows and no others.
func (h *history) permit(s *session) {
	h.tell("the operator approves %s", s.card.ID)
	require.NoError(h.t, h.operator.Approve(h.t.Context(), s.card.ID, control.Approval{}))
	for _, w := range h.writesOf(*s.card) {
		w.permitted = true
	}
	s.card = nil
}

func (h *history) reject() {
	s := h.pick(true)
	h.tell("the operator rejects %s", s.card.ID)
	require.NoError(h.t, h.operator.Reject(h.t.Context(), s.card.ID, "no"))
	h.deny(s, activity.Rejected)
	h.awaitCardOrReply(s)
}

// deny notes how the session's card, if it has one, must end.
func (h *history) deny(s *session, status activity.Status) {
	if s.card != nil {
		for _, w := range h.writesOf(*s.card) {
			w.permitted, w.status = false, status
		}
	}
}

// expire shortens the timeout for one request, so that no other card depends on the machine's speed.
func (h *history) expire() {
	setTimeout := func(timeout string) {
		h.proxy.Reload(h.t, lab.Set("approvals.timeout", timeout), lab.Set("approvals.timeout_holding_locks", timeout))
	}
	setTimeout("30ms")
	defer setTimeout("5m")
	h.tell("nobody answers the next request")
	s := h.pick(false)
	h.start(s, h.newRequest(&s.tx))
	h.awaitReply(s)
}

func (h *history) disconnect() {
	s := h.sessions[h.random.IntN(len(h.sessions))]
	h.deny(s, activity.Withdrawn)
	h.hangUp(s)
	h.awaitSessions()
}

func (h *history) unlock() {
	h.mode = []locks.Mode{locks.Supervised, locks.Supervised, locks.Supervised, locks.AutoAcceptEdits, locks.FullAccess}[h.random.IntN(5)]
	h.tell("the operator unlocks, in the mode %s", h.mode)
	_, err := h.operator.Unlock(h.t.Context(), lab.Connection, h.mode, time.Hour)
	require.NoError(h.t, err)
}

func (h *history) lock() {
	h.tell("the operator locks")
	_, err := h.operator.Lock(h.t.Context(), lab.Connection)
	require.NoError(h.t, err)
	h.afterLock()
}

func (h *history) passDeadline() {
	h.tell("the unlock reaches its deadline")
	_, err := h.operator.Unlock(h.t.Context(), lab.Connection, h.mode, time.Millisecond)
	require.NoError(h.t, err)
	lab.Until(h.t, "the deadline to lock the connection", func() bool {
		connection, err := h.operator.Connection(h.t.Context(), lab.Connection)
		require.NoError(h.t, err)
		return connection.Locked
	})
	h.afterLock()
}

// afterLock expects every card to be denied and every transaction to be undone, with no word from
// the clients.
func (h *history) afterLock() {
	h.mode = ""
	for _, s := range h.sessions {
		h.deny(s, activity.Withdrawn)
		h.awaitReply(s)
		for _, w := range s.tx.open {
			w.lockedOut = w.belief == uncommitted
		}
	}
	h.checkRecord()
}

// racing takes a step while an approved request runs.
func racing(take func(*history)) func(*history) {
	return func(h *history) {
		h.startRace(h.pick(true))
		take(h)
	}
}

func (h *history) approveAndDisconnect() {
	s := h.pick(true)
	h.startRace(s)
	h.hangUp(s)
	h.awaitSessions()
}

func (h *history) startRace(s *session) {
	h.permit(s)
	pause := []time.Duration{0, time.Millisecond, 3 * time.Millisecond, 10 * time.Millisecond}[h.random.IntN(4)]
	h.tell("%s later, without waiting for %s:", pause, s.name)
	time.Sleep(pause)
}
