package history

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/impact/capture"
	"writegate/internal/store"
	"writegate/internal/store/storetest"
)

// The reads fill several blocks, many entries share one time, and new ones arrive between pages.
func TestPagesReachEveryMatchOnce(t *testing.T) {
	h, trail := open(t)
	start := time.Now().Add(-time.Hour)
	var all, rare []string
	for i := range 3000 {
		r := storetest.Request(fmt.Sprint(i), activity.Succeeded)
		r.Time, r.Agent = start.Add(time.Duration(i/7)*time.Second), fmt.Sprint("agent", i/100)
		if all = append(all, fmt.Sprint(i)); i%499 == 0 {
			r.Tables, rare = []string{"rare"}, append(rare, fmt.Sprint(i))
		}
		if i%20 == 0 {
			storetest.Put(t, h.Requests, r)
		} else {
			read(trail, &r.Entry)
		}
	}
	for _, c := range []struct {
		filter activity.Filter
		want   []string
	}{{activity.Filter{Limit: 250}, all}, {activity.Filter{Table: "rare", Limit: 2}, rare}, {activity.Filter{Agent: "agent3", Limit: 50}, all[300:400]}} {
		var got []string
		for filter := c.filter; ; {
			page := h.Page(t.Context(), filter)
			entries, err := Collect(page.Entries)
			require.NoError(t, err)
			require.NotEmpty(t, entries, "a cursor promises more")
			got = append(got, texts(entries)...)
			if filter.Before = page.Next; page.Next.ID == "" {
				break
			}
			read(trail, &storetest.Request("new", "").Entry)
		}
		slices.Sort(got)
		assert.Equal(t, slices.Sorted(slices.Values(c.want)), got, "%+v", c.filter)
	}
}

func TestChangesShowARowBeforeAndAfter(t *testing.T) {
	h, _ := open(t)
	entries := h.Follow(t.Context(), activity.Filter{Table: "orders", Key: "7", Status: activity.Succeeded})
	storetest.Put(t, h.Requests, storetest.Request("another", activity.Succeeded))
	r := storetest.Put(t, h.Requests, storetest.Request("UPDATE", activity.Running))
	changes := []capture.Change{{Before: capture.Row{[]byte("7"), nil}, After: capture.Row{[]byte("x"), []byte(strings.Repeat("a", maxValueBytes))}}}
	for i := range maxTableRows {
		changes = append(changes, capture.Change{After: capture.Row{fmt.Append(nil, 100+i), {1}}})
	}
	require.NoError(t, h.Rows.Keep(t.Context(), storetest.Kept(r.ID, 0, time.Now(), changes...), store.Stored))
	_, err := store.Update(t.Context(), h.Requests, r.ID, store.Logged, func(r *approvals.Request) error { return r.Move(activity.Succeeded) })
	require.NoError(t, err)
	assert.Equal(t, r.ID, (<-entries).ID)

	one, err := h.Changes(t.Context(), &r.Entry, "ORDERS", "7")
	require.NoError(t, err)
	require.Len(t, one, 1)
	assert.Equal(t, []string{"x"}, one[0].Keys)
	assert.Equal(t, []*string{new("7"), nil}, one[0].Rows[0].Before)
	assert.Contains(t, *one[0].Rows[0].After[1], "… (4096 bytes")
	whole, err := h.Changes(t.Context(), &r.Entry, "", "")
	require.NoError(t, err)
	assert.Equal(t, []int{maxTableRows, 1}, []int{len(whole[0].Rows), whole[0].Omitted})
	none, err := h.Changes(t.Context(), &r.Entry, "items", "")
	require.NoError(t, err)
	assert.Empty(t, none)
}
