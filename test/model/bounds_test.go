package model

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/operator/control"
	"writegate/locks"
	"writegate/test/lab"
)

const (
	configuredRows = 8
	boundSteps     = 40
	// historiesPerBoundHistory scales the number of histories down, since these wait for holds to end.
	historiesPerBoundHistory = 5
)

// TestBounds runs histories in which an agent sends a few writes again and again, an operator approves
// them early or late, and the application changes the rows meanwhile. The rows that change must never
// exceed what a card, a rule or the mode allowed, and no approval may be used twice.
func TestBounds(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, lab.Set("approvals.hold", "500ms"), lab.Set("approvals.max_rows", configuredRows),
			lab.Set("approvals.max_pending_per_agent", 100))
		seen, count := tally{}, max(historyCount()/historiesPerBoundHistory, 1)
		for seed := *firstSeed; seed < *firstSeed+count && !t.Failed(); seed++ {
			t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
				(&boundHistory{
					t: t, proxy: p, operator: control.NewClient(p.Socket, lab.Token), random: rand.New(rand.NewPCG(seed, 1)), seen: seen,
					family: family{t: t, db: p.DB, name: fmt.Sprint("h", seed)},
				}).run()
			})
		}
		t.Log(seen)
		if historyCount() >= quickHistories && !t.Failed() {
			for _, event := range []string{"ran by an approval", "ran late", "ran without a card", "stopped by its bound", "cascaded"} {
				assert.Positive(t, seen[event], "no history reached %q", event)
			}
		}
	})
}

// boundHistory is one seeded run. A write can run only within a step that sends or approves it, so each
// such step compares the rows before and after.
type boundHistory struct {
	t        *testing.T
	proxy    *lab.Proxy
	operator *control.Client
	random   *rand.Rand
	seen     tally
	family   family

	mode    locks.Mode
	repeats []*repeat
	// rules has the bound of the always-allow rule for each form.
	rules map[string]int64
	story []string
}

// repeat is a write that the agent keeps sending.
type repeat struct {
	form  string
	group int
	// call and session are nil unless it has been sent and its answer not yet looked at.
	call    *lab.Call
	session *lab.Session
	// matched has the parents that it matched whenever its present card may have counted them.
	matched map[int]bool
	// grant is an approval that has not been used.
	grant *grant
}

func (r *repeat) sql() string { return fmt.Sprintf(r.form, r.group) }

// grant is what an operator was shown, and approved.
type grant struct {
	rows int64
	// counted, if not nil, has the parents to which an exact count ties it.
	counted map[int]bool
}

func (h *boundHistory) run() {
	defer func() {
		if h.t.Failed() {
			h.t.Logf("the history:\n%s", strings.Join(h.story, "\n"))
		}
	}()
	h.family.create(h.random)
	h.rules = map[string]int64{}
	forms := h.family.forms()
	for _, i := range h.random.Perm(len(forms))[:2] {
		for group := range 2 {
			h.repeats = append(h.repeats, &repeat{form: forms[i], group: group})
		}
	}
	h.relock()
	type boundStep struct {
		weight int
		take   func()
	}
	steps := []boundStep{{8, h.send}, {9, h.approve}, {6, h.change}, {3, h.outlastHolds}, {1, h.reject}, {1, h.relock}}
	for range boundSteps {
		weighted(h.random, steps, func(s boundStep) int { return s.weight }).take()
	}
	h.relock()
}

func (h *boundHistory) tell(format string, args ...any) {
	h.story = append(h.story, fmt.Sprintf(format, args...))
}

func (h *boundHistory) change() { h.tell("the application %s", h.family.change(h.random)) }

// card gives a write's pending card, or nil.
func (h *boundHistory) card(r *repeat) *activity.Entry {
	cards := slices.DeleteFunc(h.proxy.Pending(h.t), func(card activity.Entry) bool { return card.Statements[0].SQL != r.sql() })
	require.LessOrEqual(h.t, len(cards), 1, "one request has several cards")
	if len(cards) == 0 {
		return nil
	}
	return &cards[0]
}

// waiting gives one of the writes that have a card, or nil.
func (h *boundHistory) waiting() (*repeat, *activity.Entry) {
	for _, i := range h.random.Perm(len(h.repeats)) {
		if card := h.card(h.repeats[i]); card != nil {
			return h.repeats[i], card
		}
	}
	return nil, nil
}

// send sends a write from a new session. A call that is still held on its card must give way.
func (h *boundHistory) send() {
	r := h.repeats[h.random.IntN(len(h.repeats))]
	if approved := slices.IndexFunc(h.repeats, func(r *repeat) bool { return r.grant != nil }); approved >= 0 && h.random.IntN(3) > 0 {
		r = h.repeats[approved]
	}
	before, earlier, late := h.family.read(), *r, r.grant != nil
	if h.card(r) == nil {
		r.matched = map[int]bool{}
	}
	for id := range before.inGroup(r.group) {
		r.matched[id] = true
	}
	h.tell("the agent sends %s", r.sql())
	r.session = h.proxy.Connect(h.t)
	r.call = r.session.Go(r.sql())
	if earlier.call != nil {
		h.requireDenied(&earlier)
	}
	held := false
	lab.Until(h.t, "an answer or a counted card", func() bool {
		card := h.card(r)
		held = card != nil && card.HeldUntil != nil && !card.Counting
		return held || r.call.Done()
	})
	if held {
		require.Zero(h.t, before.changedIn(h.family.read()).rows, "a held write has changed rows")
	} else if h.settle(r, before) && late {
		h.seen["ran late"]++
	}
}

func (h *boundHistory) approve() {
	r, card := h.waiting()
	if r == nil {
		h.send()
		return
	}
	require.NotNil(h.t, card.MaxRows, "the card has no bound")
	approval, given := control.Approval{Revision: card.Revision}, &grant{rows: *card.MaxRows}
	switch h.random.IntN(8) {
	case 0:
		given.rows = h.random.Int64N(20)
		approval.MaxRows = locks.LimitOf(given.rows)
	case 1, 2:
		approval.SQL = new(fmt.Sprintf(r.form, 1-r.group))
		if h.random.IntN(2) == 0 {
			if preview, err := h.operator.Preview(h.t.Context(), card.ID, *approval.SQL); err == nil {
				given.rows = *preview.MaxRows
			}
		}
	case 3:
		approval.Always = true
	default:
		if found := card.Statements[0].Impact; found != nil && found.Exact {
			given.counted = r.matched
		}
	}
	before := h.family.read()
	err := h.operator.Approve(h.t.Context(), card.ID, approval)
	h.tell("the operator approves %s for %d rows (always %t, edited %t, tied %t): %v",
		r.sql(), given.rows, approval.Always, approval.SQL != nil, given.counted != nil, err)
	require.NoError(h.t, err)
	if r.grant = given; approval.Always {
		h.rules[string(h.mode)+r.form] = given.rows
	}
	if r.call != nil {
		h.settle(r, before)
	} else {
		require.Zero(h.t, before.changedIn(h.family.read()).rows, "an approval ran a write that nobody was sending")
	}
}

// settle waits for a write's answer, holds what has changed to what was allowed, and reports whether it ran.
func (h *boundHistory) settle(r *repeat, before rows) bool {
	_, err := r.call.Wait(h.t)
	r.session.Close()
	r.call, r.session = nil, nil
	changed := before.changedIn(h.family.read())
	h.tell("it changes %d rows, and is told %v", changed.rows, err)
	unasked, automatic := h.rules[string(h.mode)+r.form]
	if h.mode == locks.AutoAcceptEdits {
		unasked, automatic = configuredRows, true
	}
	if err != nil {
		require.ErrorContains(h.t, err, "writegate:")
		require.Zero(h.t, changed.rows, "a write that was denied has changed rows")
		if strings.Contains(err.Error(), "rolled back") {
			h.seen["stopped by its bound"]++
			r.grant = nil
		}
		return false
	}
	if changed.rows > int64(len(changed.parents)) {
		h.seen["cascaded"]++
	}
	if r.grant == nil {
		require.True(h.t, automatic, "the write ran with no approval, or with one that was used")
		require.LessOrEqual(h.t, changed.rows, unasked, "the write passed the bound of its rule or mode")
		h.seen["ran without a card"]++
		return true
	}
	require.LessOrEqual(h.t, changed.rows, r.grant.rows, "the write passed its bound")
	if r.grant.counted != nil {
		strangers := slices.DeleteFunc(changed.parents, func(id int) bool { return r.grant.counted[id] })
		require.LessOrEqual(h.t, int64(len(strangers)), r.grant.rows/10, "the write changed rows that its card did not count")
	}
	h.seen["ran by an approval"]++
	r.grant = nil
	return true
}

func (h *boundHistory) requireDenied(r *repeat) {
	require.ErrorContains(h.t, r.call.Fails(h.t), "writegate:")
	r.session.Close()
	r.call, r.session = nil, nil
}

// outlastHolds waits until no call is held.
func (h *boundHistory) outlastHolds() {
	h.tell("the holds end")
	for _, r := range h.repeats {
		if r.call != nil {
			h.requireDenied(r)
		}
	}
}

func (h *boundHistory) reject() {
	r, card := h.waiting()
	if r == nil {
		return
	}
	h.tell("the operator rejects %s", r.sql())
	require.NoError(h.t, h.operator.Reject(h.t.Context(), card.ID, "no"))
	if r.call != nil {
		h.requireDenied(r)
	}
}

// relock locks the connection, which ends every card and approval, and lifts the lock again.
func (h *boundHistory) relock() {
	h.proxy.Lock(h.t)
	h.outlastHolds()
	for _, r := range h.repeats {
		r.grant = nil
	}
	h.mode = []locks.Mode{locks.Supervised, locks.Supervised, locks.AutoAcceptEdits}[h.random.IntN(3)]
	h.tell("the operator locks, and lifts the lock in %s", h.mode)
	_, err := h.operator.Unlock(h.t.Context(), "shop", h.mode, control.DefaultUnlock)
	require.NoError(h.t, err)
}
