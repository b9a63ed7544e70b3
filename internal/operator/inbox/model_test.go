package inbox

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/activity"
	"writegate/internal/operator/control"
	"writegate/internal/operator/render"
	"writegate/internal/operator/roles"
)

// desk is an inbox with a scripted proxy and a clock that only the test moves.
type desk struct {
	*model
	clock    time.Time
	pending  []string
	sent     []string
	refusal  error
	approval control.Approval
}

func newDesk(t *testing.T, ids ...string) *desk {
	d := &desk{clock: time.Now()}
	d.model = newModel(t.Context(), d, roles.Grant{}.To("ops"), render.Terminal{})
	d.nextTick = nil
	d.now = func() time.Time { return d.clock }
	d.send(tea.WindowSizeMsg{Width: 80, Height: 24})
	for _, id := range ids {
		d.arrive(id, "DELETE FROM "+id)
	}
	d.wait(settle)
	return d
}

func (d *desk) Request(_ context.Context, id string) (activity.Entry, error) {
	return activity.Entry{ID: id, Status: activity.Expired}, nil
}

func (d *desk) Approve(_ context.Context, id string, approval control.Approval) error {
	if d.approval = approval; approval.Always {
		return d.record(id, "always")
	}
	if approval.SQL != nil {
		return d.record(id, "edit "+*approval.SQL)
	}
	return d.record(id, "approve")
}

func (d *desk) Preview(_ context.Context, id, sql string) (activity.Entry, error) {
	return activity.Entry{ID: id, Statements: []activity.Statement{{SQL: sql}}, Warnings: []string{"a warning of the edit"}}, nil
}

func (d *desk) Reject(_ context.Context, id, reason string) error {
	return d.record(id, "reject "+reason)
}

func (d *desk) Lock(_ context.Context, name string) (control.Connection, error) {
	return control.Connection{}, d.record(name, "lock")
}

func (d *desk) LockAll(context.Context) ([]control.Connection, error) {
	return nil, d.record("all", "lock")
}

func (d *desk) record(id, what string) error {
	if d.refusal == nil {
		d.sent = append(d.sent, id+" "+what)
		d.pending = slices.DeleteFunc(d.pending, func(other string) bool { return other == id })
	}
	return d.refusal
}

func (d *desk) send(msg tea.Msg) {
	if _, cmd := d.Update(msg); cmd != nil {
		d.send(cmd())
	}
}

func (d *desk) arrive(id, sql string) {
	d.pending = append(d.pending, id)
	d.send(control.Event{Name: control.CardEvent, Entry: &activity.Entry{
		ID: id, Connection: "shop", Status: activity.Pending, Deadline: new(d.clock.Add(time.Minute)),
		Statements: []activity.Statement{{SQL: sql}}, Editable: sql, Rules: []string{"rule of " + id},
	}})
	d.leave("")
}

func (d *desk) leave(id string) {
	d.pending = slices.DeleteFunc(d.pending, func(other string) bool { return other == id })
	d.send(control.Event{Name: control.PendingEvent, Pending: slices.Clone(d.pending)})
}

func (d *desk) wait(pause time.Duration) {
	d.clock = d.clock.Add(pause)
	d.send(tick{})
}

// typed presses keys at a brisk pace. A newline is the enter key.
func (d *desk) typed(keys string) {
	for _, r := range keys {
		key := tea.KeyPressMsg{Code: r, Text: string(r)}
		if r == '\n' {
			key = tea.KeyPressMsg{Code: tea.KeyEnter}
		}
		d.send(key)
		d.wait(100 * time.Millisecond)
	}
}

// deliberately presses keys with a pause after each.
func (d *desk) deliberately(keys string) {
	for _, key := range keys {
		d.typed(string(key))
		d.wait(settle)
	}
}

func (d *desk) screen() string { return d.View().Content }

func TestOneKeyDecides(t *testing.T) {
	for keys, want := range map[string]string{
		"a": "one approve", "Ay": "one always", "rwrong table\n": "one reject wrong table",
		"l": "shop lock", "L": "all lock", "Anr\n": "one reject ",
	} {
		d := newDesk(t, "one", "two")
		d.deliberately(keys)
		assert.Equal(t, []string{want}, d.sent, keys)
	}
}

func TestAlwaysAllowShowsTheRuleFirst(t *testing.T) {
	d := newDesk(t, "one")
	d.typed("AAAA")
	assert.Contains(t, d.screen(), "rule of one")
	assert.Empty(t, d.sent)
}

func TestHeldKeyDecidesOneCard(t *testing.T) {
	d := newDesk(t, "one", "two")
	d.typed("a")
	d.wait(560 * time.Millisecond) // X11 starts repeating after 660 ms
	d.typed(strings.Repeat("a", 100))
	assert.Equal(t, []string{"one approve"}, d.sent)

	d.wait(settle)
	d.deliberately("a")
	assert.Equal(t, []string{"one approve", "two approve"}, d.sent)
}

func TestKeyIsIgnoredAsACardAppears(t *testing.T) {
	d := newDesk(t)
	d.arrive("one", "DROP TABLE t")
	d.typed("a")
	assert.Contains(t, d.screen(), "DROP TABLE t")
	assert.Empty(t, d.sent)
}

func TestCardStaysWhileOthersComeAndGo(t *testing.T) {
	d := newDesk(t, "one", "two")
	d.typed("n")
	d.wait(settle)
	d.arrive("three", "DROP TABLE t")
	d.leave("one")
	d.deliberately("a")
	assert.Equal(t, []string{"two approve"}, d.sent)
}

func TestCardThatEndsCatchesKeysMeantForIt(t *testing.T) {
	d := newDesk(t, "one", "two")
	d.leave("one")
	d.wait(2 * time.Second)
	d.typed("a")
	d.wait(2 * time.Second)
	assert.Contains(t, d.screen(), "one expired")
	assert.Empty(t, d.sent)

	d.wait(linger)
	assert.Contains(t, d.screen(), "DELETE FROM two")
}

func TestReasonForACardThatEndsGoesNowhere(t *testing.T) {
	d := newDesk(t, "one", "two")
	d.typed("rnot ")
	d.leave("one")
	d.wait(time.Minute)
	d.typed("at all\n")
	assert.Empty(t, d.sent)
	assert.Contains(t, d.screen(), "DELETE FROM two")
}

func TestPastesDecideNothing(t *testing.T) {
	d := newDesk(t, "one")
	d.send(tea.PasteMsg{Content: "a"})
	d.typed("select a, Ay, r\n") // as a terminal without bracketed paste sends it
	d.wait(settle)
	d.typed("r")
	d.send(tea.PasteMsg{Content: "two\nlines\x1b"})
	assert.Empty(t, d.sent)
	d.typed("\n")
	assert.Equal(t, []string{"one reject two lines<U+001B>"}, d.sent)
}

func TestUnseenSQLNeedsASecondKey(t *testing.T) {
	sql := "SELECT 1;" + strings.Repeat("\n", 50) + "DROP TABLE t"
	d := newDesk(t)
	d.arrive("one", sql)
	d.wait(settle)
	d.typed("aa")
	assert.Contains(t, d.screen(), "has not been on screen")
	assert.Empty(t, d.sent)
	d.deliberately("nG")
	assert.Contains(t, d.screen(), "DROP TABLE t")
	assert.Len(t, strings.Split(d.screen(), "\n"), 24)
	d.deliberately("a")
	assert.Empty(t, d.sent, "the middle was skipped")
	d.deliberately("ng   a")
	assert.Equal(t, []string{"one approve"}, d.sent)
}

func TestEditIsConfirmedAndSurvivesARefusal(t *testing.T) {
	d := newDesk(t, "one")
	d.refusal = errors.New("syntax error")
	d.enter(editing)
	d.send(edited{id: "one", original: "DELETE FROM one", sql: "DELETE FORM one"})
	d.wait(settle)
	assert.Contains(t, d.screen(), "DELETE FORM one")
	d.typed("y")
	assert.Contains(t, d.screen(), "syntax error")
	assert.Equal(t, "DELETE FORM one", d.drafts["DELETE FROM one"])

	d.refusal = nil
	d.enter(editing)
	d.send(edited{id: "one", sql: "DELETE FROM one WHERE x"})
	d.wait(settle)
	d.typed("y")
	assert.Equal(t, []string{"one edit DELETE FROM one WHERE x"}, d.sent)
}

func TestEditOfACardThatEndedIsNotAppliedToTheNext(t *testing.T) {
	d := newDesk(t, "one", "two")
	d.enter(editing)
	d.leave("one")
	d.send(edited{id: "one", sql: "DROP TABLE t"})
	d.wait(time.Minute)
	d.typed("y\n")
	d.wait(settle)
	d.typed("y")
	assert.Empty(t, d.sent)
}

func TestCountdownAndImpactUpdateInPlace(t *testing.T) {
	d := newDesk(t, "one")
	d.wait(10*time.Second - settle)
	assert.Contains(t, d.screen(), "50s left")
	card := *d.card
	card.Statements = []activity.Statement{{SQL: "DELETE FROM one", Impact: &activity.Impact{Rows: new(int64(3)), Exact: true}}}
	d.send(control.Event{Name: control.CardEvent, Entry: &card})
	assert.Contains(t, d.screen(), "3 rows (exact)")
}

func TestRestartOfTheProxy(t *testing.T) {
	d := newDesk(t, "one")
	d.send(disconnected{errors.New("EOF")})
	assert.Contains(t, d.screen(), "not answering")
	d.leave("one")
	d.wait(linger)
	assert.NotContains(t, d.screen(), "not answering")
	assert.Contains(t, d.screen(), "Nothing is waiting")
}

// Whatever the order of keys, arrivals and endings, a decision is for the card on screen, and that
// card has been there for the settling time.
func TestDecisionsLandOnlyOnASettledCard(t *testing.T) {
	decisions := 0
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		d := newDesk(t)
		var onScreen string
		var since time.Time
		for step := range 200 {
			before := len(d.sent)
			switch choice := random.IntN(10); {
			case choice == 0:
				d.arrive(fmt.Sprint("card", step), "DELETE FROM t")
			case choice == 1 && len(d.pending) > 0:
				d.leave(d.pending[random.IntN(len(d.pending))])
			case choice < 6:
				d.wait(time.Duration(random.IntN(1200)) * time.Millisecond)
			default:
				keys := []tea.KeyPressMsg{{Text: "a"}, {Text: "A"}, {Text: "y"}, {Text: "r"}, {Text: "n"}, {Code: tea.KeyEnter}}
				d.send(keys[random.IntN(len(keys))])
			}
			if len(d.sent) > before {
				decisions++
				require.Equal(t, onScreen, strings.Fields(d.sent[before])[0], "seed %d", seed)
				require.GreaterOrEqual(t, d.clock.Sub(since), settle, "seed %d", seed)
			}
			if d.card != nil && d.card.ID != onScreen {
				onScreen, since = d.card.ID, d.clock
			}
		}
	}
	assert.Greater(t, decisions, 100)
}
