package storetest

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/store"
)

func planTakes(t *testing.T, open func() store.Store) {
	s, ctx := open(), t.Context()
	plan := Put(t, s, Request("x", activity.Approved))
	var all []store.Take
	for step := range 450 {
		all = append(all, store.Take{Step: step, Turn: 1, Request: "first", Slot: step})
	}
	require.NoError(t, s.Take(ctx, plan, all[449:]))
	require.ErrorIs(t, s.Take(ctx, plan, all), store.ErrChanged)
	require.NoError(t, s.Take(ctx, plan, all[:449]), "a swap that failed took nothing")

	all[7] = store.Take{Step: 7, Turn: 2, Request: "second"}
	var callers sync.WaitGroup
	var won atomic.Int32
	for range 8 {
		callers.Go(func() {
			if s.Take(ctx, plan, all[7:8]) == nil {
				won.Add(1)
			}
		})
	}
	callers.Wait()
	require.EqualValues(t, 1, won.Load())

	stale := *plan
	Put(t, s, plan)
	require.ErrorIs(t, s.Take(ctx, &stale, []store.Take{{Step: 500, Turn: 1}}), store.ErrChanged)
	require.ErrorIs(t, s.Take(ctx, &stale, nil), store.ErrChanged)

	s = open()
	found, err := s.Takes(ctx, plan.ID, 5, 9)
	require.NoError(t, err)
	assert.Equal(t, all[5:9], found)
	found, err = s.Takes(ctx, plan.ID, 450, 1000)
	require.NoError(t, err)
	assert.Empty(t, found)
}

// waitingIsFresh is for a store that remembers the list.
func waitingIsFresh(t *testing.T, open func() store.Store) {
	s := open()
	request := Request("x", activity.Pending)
	request.Card = &approvals.Card{Statements: request.Statements}
	for _, reason := range []string{"first", "second"} {
		request.Reason = reason
		Put(t, s, request)
		for range 2 {
			waiting, err := s.Waiting(t.Context())
			require.NoError(t, err)
			require.Equal(t, []*approvals.Request{request}, waiting)
			waiting[0].Reason = "the caller's own"
		}
	}
}

// atOnce is for a store that puts off writing the requests that need no card.
func atOnce(t *testing.T, open func() store.Store) {
	s, ctx := open(), t.Context()
	var stored []*approvals.Request
	for _, status := range []activity.Status{activity.Rejected, activity.Running, activity.Running} {
		request := Request("x", status)
		request.Key = "a"
		stored = append([]*approvals.Request{Put(t, s, request)}, stored...)
		for limit := 1; limit <= len(stored); limit++ {
			found, err := s.WithKey(ctx, "a", limit)
			require.NoError(t, err)
			require.Equal(t, stored[:limit], found)
		}
	}
	cards, err := s.CardsWithKey(ctx, "a", 1)
	require.NoError(t, err)
	assert.Equal(t, stored[2:], cards)

	again, stale := Request("x", activity.Running), *stored[0]
	for _, request := range stored {
		again.ID = request.ID
		require.ErrorIs(t, s.Put(ctx, again, store.Synced), store.ErrChanged, "the id is taken")
	}
	stored[0].Status = activity.Succeeded
	Put(t, s, stored[0])
	require.ErrorIs(t, s.Put(ctx, &stale, store.Logged), store.ErrChanged)
	assert.Equal(t, stored[0], Get(t, s, stored[0].ID))
	assert.Equal(t, []string{stored[0].ID}, Found(t, s, activity.Filter{Status: activity.Succeeded, Limit: 10}))

	last := Put(t, s, Request("x", activity.Running))
	assert.Equal(t, last, Get(t, open(), last.ID))
}
