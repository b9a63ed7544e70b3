package history

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/internal/engine"
	"writegate/internal/store"
	"writegate/internal/store/sqlite"
	"writegate/internal/store/storetest"
)

func open(t testing.TB) (*History, *audit.Trail) {
	dir, quiet := t.TempDir(), slog.New(slog.DiscardHandler)
	trail, err := audit.Open(dir, quiet)
	require.NoError(t, err)
	requests, err := sqlite.Open(t.Context(), dir, trail.Chain, quiet)
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = requests.Close(), trail.Close() })
	return &History{requests, requests, trail}, trail
}

func read(trail *audit.Trail, e *activity.Entry) {
	verdict := &classify.Verdict{Statements: []classify.Statement{{Reached: e.Tables}}}
	trail.Reads(audit.Source{Connection: e.Connection, Agent: e.Agent}).Record(&engine.Read{SQL: []byte(e.Statements[0].SQL), Verdict: verdict, Started: e.Time}, 0)
}

func texts(entries []activity.Entry) (sql []string) {
	for _, e := range entries {
		sql = append(sql, strings.TrimSpace(e.Statements[0].SQL))
	}
	return sql
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// Reads end out of order, and lie between the requests.
func TestQueryAgreesWithAPlainSearch(t *testing.T) {
	random, start := rand.New(rand.NewPCG(1, 2)), time.Now().Truncate(time.Second).Add(time.Hour)
	h, trail := open(t)
	var entries []activity.Entry
	for i := range 300 {
		r := storetest.Request(fmt.Sprint(i)+strings.Repeat(" ", pick(random, 0, 0, 3000, 9000)), activity.Succeeded)
		r.Time = start.Add(time.Duration(i)*time.Microsecond - time.Duration(random.IntN(50))*time.Millisecond)
		r.Connection, r.Agent = pick(random, "shop", "blog"), pick(random, "coder", `o"dd`)
		r.Tables = pick(random, nil, []string{"orders"}, []string{"items", `shop."Orders"`}, []string{`"a]""b"`})
		if random.IntN(2) == 0 {
			r.Kind = classify.Read
			read(trail, &r.Entry)
		} else {
			r.Status = pick(random, activity.Statuses()...)
			storetest.Put(t, h.Requests, r)
		}
		entries = append(entries, r.Entry)
	}
	slices.SortFunc(entries, func(a, b activity.Entry) int { return a.Time.Compare(b.Time) })
	for range 150 {
		f := activity.Filter{
			Connection: pick(random, "", "", "shop"), Agent: pick(random, "", "", "coder", `o"dd`),
			Kind:   pick(random, nil, nil, new(classify.Read), new(classify.Edit)),
			Status: pick(random, "", "", "", activity.Pending, activity.Succeeded), Limit: pick(random, 1, 3, 20, 1000),
			Since: pick(random, time.Time{}, pick(random, entries...).Time), Until: pick(random, time.Time{}, pick(random, entries...).Time),
			Table: pick(random, "", "", "", "orders", "other.orders", `"a]""b"`), Text: pick(random, "", "", "", "1"), Writes: random.IntN(6) == 0,
		}
		want := slices.DeleteFunc(slices.Clone(entries), func(e activity.Entry) bool { return !f.Matches(&e) })
		got, err := Collect(h.Query(t.Context(), f))
		require.NoError(t, err)
		require.Equal(t, texts(want[max(len(want)-f.Limit, 0):]), texts(got), "%+v", f)
	}
}

func TestGetByPrefix(t *testing.T) {
	h, trail := open(t)
	for _, id := range []string{"uu1aaaaaaaaa", "uu2aaaaaaaaa"} {
		r := storetest.Request(id, activity.Rejected)
		r.ID = id
		storetest.Put(t, h.Requests, r)
	}
	found, err := h.Get(t.Context(), "UU1")
	require.NoError(t, err)
	assert.Equal(t, "uu1aaaaaaaaa", found.ID)
	_, err = h.Get(t.Context(), "uu")
	require.ErrorIs(t, err, ErrAmbiguous)
	_, err = h.Get(t.Context(), "uu3")
	require.ErrorIs(t, err, store.ErrNotFound)

	read(trail, &storetest.Request("SELECT 1", "").Entry)
	reads, err := Collect(h.Query(t.Context(), activity.Filter{Kind: new(classify.Read)}))
	require.NoError(t, err)
	found, err = h.Get(t.Context(), reads[0].ID[:8])
	require.NoError(t, err)
	assert.Equal(t, reads[0], found)
}

func TestFollowGivesEachMatchingChange(t *testing.T) {
	h, trail := open(t)
	read(trail, &storetest.Request("before", "").Entry)
	ctx, cancel := context.WithCancel(t.Context())
	entries := h.Follow(ctx, activity.Filter{Agent: "coder"})
	other := storetest.Request("other", activity.Refused)
	other.Agent = "other"
	read(trail, &storetest.Put(t, h.Requests, other).Entry)
	long := strings.Repeat("x", 5000)
	r := storetest.Put(t, h.Requests, storetest.Request(long, activity.Pending))
	require.NoError(t, h.Requests.Put(ctx, r, store.Stored))
	_, err := store.Update(ctx, h.Requests, r.ID, store.Logged, func(r *approvals.Request) error { return r.Move(activity.Rejected) })
	require.NoError(t, err)

	assert.Equal(t, activity.Pending, (<-entries).Status)
	rejected := <-entries
	assert.Equal(t, []any{activity.Rejected, long}, []any{rejected.Status, rejected.Statements[0].SQL})
	read(trail, &storetest.Request("read", "").Entry)
	assert.Equal(t, "read", (<-entries).Statements[0].SQL)
	cancel()
	_, more := <-entries
	assert.False(t, more)
}
