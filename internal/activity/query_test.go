package activity

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
)

func texts(entries []Entry) (sql []string) {
	for _, e := range entries {
		sql = append(sql, strings.TrimSpace(e.Statements[0].SQL))
	}
	return sql
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// history fills a log with reads that end out of order and writes that change state later. It gives
// their latest states, oldest first.
func history(t *testing.T, l *Log, random *rand.Rand, start time.Time) (entries []Entry) {
	for i := range 300 {
		e := write(fmt.Sprint(i)+strings.Repeat(" ", pick(random, 0, 0, 3000, 9000)), Succeeded)
		e.Time = start.Add(time.Duration(i)*time.Microsecond - time.Duration(random.IntN(50))*time.Millisecond)
		e.Connection, e.Agent = pick(random, "shop", "blog"), pick(random, "coder", `o"dd`)
		switch earlier := random.IntN(i + 1); {
		case random.IntN(2) == 0:
			r := read(e.Statements[0].SQL)
			e.Kind, r.Started = classify.Read, e.Time
			l.Reads(Source{Connection: e.Connection, Agent: e.Agent}).Record(r, 0)
		case earlier < i && entries[earlier].Kind != classify.Read:
			entries[earlier] = advance(t, l, entries[earlier], pick(random, Statuses()...))
			fallthrough
		default:
			e = advance(t, l, e, pick(random, Statuses()...))
		}
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b Entry) int { return a.Time.Compare(b.Time) })
	return entries
}

func TestQueryAgreesWithAPlainSearch(t *testing.T) {
	random, start := rand.New(rand.NewPCG(1, 2)), time.Now().Truncate(time.Second).Add(time.Hour)
	l := open(t, t.TempDir())
	entries := history(t, l, random, start)
	for range 100 {
		f := Filter{
			Connection: pick(random, "", "", "shop"), Agent: pick(random, "", "", "coder", `o"dd`),
			Kind:   pick(random, nil, nil, new(classify.Read), new(classify.Edit)),
			Status: pick(random, "", "", "", Pending, Succeeded), Limit: pick(random, 1, 3, 20, 1000),
			Since: pick(random, time.Time{}, pick(random, entries...).Time), Until: pick(random, time.Time{}, pick(random, entries...).Time),
		}
		want := slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return !f.Matches(&e) })
		got, err := l.Query(f)
		require.NoError(t, err)
		require.Equal(t, texts(want[max(len(want)-f.Limit, 0):]), texts(got), "%+v", f)
	}
}

func TestGetByPrefix(t *testing.T) {
	l := open(t, t.TempDir())
	for _, id := range []string{"uu1aaaaaaaaa", "uu2aaaaaaaaa"} {
		e := write(id, "")
		e.ID = id
		advance(t, l, e, Pending, Rejected)
	}
	assert.Equal(t, Rejected, get(t, l, "UU1").Status)
	_, err := l.Get("uu")
	require.ErrorIs(t, err, ErrAmbiguous)
	_, err = l.Get("uu3")
	require.ErrorIs(t, err, ErrNotFound)

	l.Reads(coder).Record(read("SELECT 1"), 0)
	reads, err := l.Query(Filter{Kind: new(classify.Read)})
	require.NoError(t, err)
	assert.Equal(t, reads[0], get(t, l, reads[0].ID[:8]))
}

func TestDamagedLineHidesNoOther(t *testing.T) {
	dir, lines := fiveRecords(t)
	replace(t, dir, ChainFile, slices.Concat(lines[0], lines[1][:300], []byte("\njunk\n\n"), lines[2], lines[3][:200]))
	entries, err := Query(dir, Filter{})
	require.NoError(t, err)
	assert.Len(t, entries, 2)
}

func TestFollowGivesEachMatchingChange(t *testing.T) {
	l := open(t, t.TempDir())
	l.Reads(coder).Record(read("before"), 0)
	ctx, cancel := context.WithCancel(t.Context())
	entries := l.Follow(ctx, Filter{Agent: "coder"})
	l.Reads(Source{Agent: "other"}).Record(read("other"), 0)
	advance(t, l, write("write", ""), Pending, Rejected)
	l.Reads(coder).Record(read("read"), 0)

	assert.Equal(t, Pending, (<-entries).Status)
	assert.Equal(t, Rejected, (<-entries).Status)
	assert.Equal(t, "read", (<-entries).Statements[0].SQL)
	cancel()
	_, more := <-entries
	assert.False(t, more)
}

func TestFollowerThatFallsBehindIsDropped(t *testing.T) {
	l := open(t, t.TempDir())
	entries, e := l.Follow(t.Context(), Filter{}), write("x", Refused)
	for range maxBacklog + 2 {
		l.followers.entry(newDraft(&e))
	}
	delivered := 0
	for range entries {
		delivered++
	}
	assert.Less(t, delivered, maxBacklog)
}
