package model

import (
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/operator/control"
	"writegate/locks"
	"writegate/test/lab"
)

const (
	sessionCount = 3
	stepCount    = 50
)

// history is one seeded run. One goroutine takes its steps, and between two steps each session is
// idle or held on a card. The steps that race on purpose are the only ones that a seed does not fix.
type history struct {
	t        *testing.T
	proxy    *lab.Proxy
	operator *control.Client
	dialect  classify.Dialect
	seed     uint64
	random   *rand.Rand
	began    time.Time
	seen     tally

	// mode is empty while the connection is locked.
	mode     locks.Mode
	sessions []*session
	writes   []*write
	// story is printed if the history fails.
	story []string
}

// session is one of an agent's connections. It connects again when it is next used after a loss.
type session struct {
	name   string
	driver driver
	socket net.Conn
	tx     transaction

	// replies is nil unless request is unanswered.
	request request
	replies chan []reply
	// card is what the request is held on.
	card *activity.Entry
}

func newHistory(t *testing.T, p *lab.Proxy, seed uint64, seen tally) *history {
	h := &history{
		t: t, proxy: p, operator: control.NewClient(p.Socket, lab.Token), dialect: p.DB.Dialect,
		seed: seed, random: rand.New(rand.NewPCG(seed, 0)), began: time.Now(), seen: seen,
	}
	for i := range sessionCount {
		h.sessions = append(h.sessions, &session{name: string(rune('A' + i)), tx: transaction{dialect: h.dialect}})
	}
	return h
}

func (h *history) run() {
	defer h.close()
	h.resetRows()
	h.lock()
	h.unlock()
	for range stepCount {
		weighted(h.random, steps, func(s step) int {
			if !s.possible(h) {
				return 0
			}
			return s.weight
		}).take(h)
		h.checkRows()
		if h.t.Failed() {
			return
		}
	}
	h.checkRecord()
	for _, s := range h.sessions {
		h.hangUp(s)
	}
	h.awaitSessions()
	h.checkRows()
	for _, entry := range h.checkRecord() {
		h.seen["status "+string(entry.Status)]++
		if entry.Outcome != "" {
			h.seen["outcome "+string(entry.Outcome)]++
		}
	}
	h.seen["histories"]++
	h.seen["writes"] += len(h.writes)
}

func (h *history) close() {
	if h.t.Failed() {
		h.t.Logf("the history:\n%s\nto repeat it: go test ./test/model -run TestModel/%s -model.seed=%d -model.histories=1",
			strings.Join(h.story, "\n"), h.dialect, h.seed)
	}
	for _, s := range h.sessions {
		if s.socket != nil {
			s.socket.Close()
		}
		s.socket = nil
	}
	h.awaitSessions()
}

func (h *history) tell(format string, args ...any) {
	h.story = append(h.story, fmt.Sprintf(format, args...))
}

// pick gives one of the sessions that are held, or of those that are not.
func (h *history) pick(held bool) *session {
	sessions := slices.DeleteFunc(slices.Clone(h.sessions), func(s *session) bool { return (s.card != nil) != held })
	return sessions[h.random.IntN(len(sessions))]
}

// start sends a request, and does not wait.
func (h *history) start(s *session, r request) {
	if s.socket == nil {
		s.driver, s.socket = connect(h.t, h.proxy)
	}
	for _, w := range r.writes() {
		w.permitted = h.mode == locks.FullAccess || h.mode == locks.AutoAcceptEdits && !w.call
	}
	h.tell("%s sends %s %q", s.name, r.form, r.batches)
	replies, d := make(chan []reply, 1), s.driver
	s.request, s.replies = r, replies
	go func() { replies <- d.send(r) }()
}

// awaitCardOrReply waits until the session is held or idle.
func (h *history) awaitCardOrReply(s *session) {
	s.card = nil
	lab.Until(h.t, "a card or a reply for "+s.name, func() bool {
		select {
		case replies := <-s.replies:
			h.receive(s, replies)
			return true
		case <-time.After(5 * time.Millisecond):
		}
		for _, card := range h.proxy.Pending(h.t) {
			if shown := h.writesOf(card); len(shown) > 0 && slices.Contains(s.request.writes(), shown[0]) {
				h.tell("%s is held on %s", s.name, card.ID)
				s.card = &card
			}
		}
		return s.card != nil
	})
}

// awaitReply waits until the session is idle.
func (h *history) awaitReply(s *session) {
	if s.replies == nil {
		return
	}
	select {
	case replies := <-s.replies:
		h.receive(s, replies)
	case <-time.After(lab.Patience):
		require.FailNow(h.t, s.name+" got no reply")
	}
}

func (h *history) receive(s *session, replies []reply) {
	s.replies, s.card = nil, nil
	lost := false
	for i, r := range replies {
		h.tell("%s is told %v", s.name, r)
		b := s.request.batches[i]
		require.LessOrEqual(h.t, len(r.tags), len(b), "more replies than statements")
		s.tx.learn(b, r)
		if lost = lost || r.lost; !lost && r.failure == "" {
			require.Len(h.t, r.tags, len(b), "a statement got no reply")
			require.Equal(h.t, s.tx.inBlock, *r.inBlock, "whether %s is in a transaction", s.name)
		}
	}
	if lost {
		s.socket.Close()
		s.socket = nil
		h.awaitSessions()
	}
}

// hangUp closes the socket with no farewell, as a client that dies does.
func (h *history) hangUp(s *session) {
	if s.socket == nil {
		return
	}
	h.tell("%s disconnects", s.name)
	s.socket.Close()
	h.awaitReply(s)
	s.socket = nil
	s.tx.end(gone)
}

// awaitSessions waits until the proxy has ended the sessions whose clients are gone.
func (h *history) awaitSessions() {
	lab.Until(h.t, "the proxy to end the closed sessions", func() bool {
		var open []control.Session
		h.proxy.Get(h.t, "/v1/sessions", &open)
		return !slices.ContainsFunc(open, func(theirs control.Session) bool {
			return !slices.ContainsFunc(h.sessions, func(s *session) bool {
				return s.socket != nil && s.socket.LocalAddr().String() == theirs.Client
			})
		})
	})
}
