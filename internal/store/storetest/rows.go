package storetest

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/activity"
	"writegate/internal/impact/capture"
	"writegate/internal/store"
)

// Kept makes the rows of a statement that changed shop.orders, whose first column is its key.
func Kept(id string, step int, at time.Time, changes ...capture.Change) *store.Kept {
	return &store.Kept{Request: id, Step: step, Statement: step, Time: at.UTC(), Write: capture.Write{Tables: []*capture.Table{{
		Schema: "shop", Name: "orders", Label: "orders", Key: []int{0}, Changes: changes,
		Columns: []capture.Column{{Name: "id", Form: capture.MySQLText}, {Name: "body", Form: capture.MySQLBytes}},
	}}}}
}

func keptRows(t *testing.T, open func() store.Store) {
	s, ctx, now := open(), t.Context(), time.Now()
	older := Put(t, s, Request("UPDATE orders", activity.Succeeded)).ID
	newer := Put(t, s, Request("DELETE FROM orders", activity.Succeeded)).ID
	long := strings.Repeat("k", 9000)
	first := Kept(older, 0, now.Add(-time.Hour), capture.Change{Before: capture.Row{[]byte("1"), nil}, After: capture.Row{[]byte("2"), {}}})
	second := Kept(older, 3, now.Add(-time.Hour), capture.Change{After: capture.Row{[]byte(long), {0, 0xff}}}, capture.Change{After: capture.Row{{0}, nil}})
	third := Kept(newer, 0, now, capture.Change{Before: capture.Row{[]byte("2"), {}}})
	require.NoError(t, s.Keep(ctx, second, store.Stored))
	for _, kept := range []*store.Kept{first, third, third} {
		require.NoError(t, s.Keep(ctx, kept, store.Synced))
	}

	s = open()
	keptBy := func(id string) []*store.Kept {
		kept, err := s.KeptBy(ctx, id)
		require.NoError(t, err)
		return kept
	}
	assert.Equal(t, []*store.Kept{first, second}, keptBy(older))
	require.NoError(t, s.ForgetRows(ctx, now.Add(-time.Minute)))
	assert.Empty(t, keptBy(older))
	assert.Equal(t, []*store.Kept{third}, keptBy(newer))

	for row, want := range map[[2]string][]string{
		{"orders", "1"}: {older}, {"orders", "2"}: {newer, older}, {"shop.orders", "2"}: {newer, older}, {"orders", long}: {older},
		{"orders", "0x00"}: {older}, {"other.orders", "2"}: nil, {"orders", "3"}: nil, {"ORDERS", ""}: {newer, older},
	} {
		ids := Found(t, s, activity.Filter{Table: row[0], Key: row[1], Limit: 10})
		assert.Equal(t, want, ids, "%.20s", row)
	}
}

func transactions(t *testing.T, open func() store.Store) {
	s := open()
	first := Put(t, s, Request("UPDATE t", activity.Succeeded)).ID
	var later []string
	for range 3 {
		request := Request("UPDATE t", activity.Succeeded)
		request.TransactionID = first
		later = append(later, Put(t, s, request).ID)
	}
	ids, err := s.InTransaction(t.Context(), first)
	require.NoError(t, err)
	assert.Equal(t, later, ids)
}
