// Package storetest is the conformance suite that every store must pass.
package storetest

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/store"
	"writegate/locks"
)

// Fresh makes empty state for one test. Each call of open gives a store of that state, after closing the
// one before, as a restart would.
type Fresh func(t *testing.T) (open func() store.Store)

// Run holds an implementation to the contract.
func Run(t *testing.T, fresh Fresh) {
	for name, test := range map[string]func(*testing.T, func() store.Store){
		"access": access, "liftings": liftings, "compare and swap": compareAndSwap, "one winner": oneWinner, "epochs": epochs,
		"long text": longText, "card": card, "lists": lists, "find": find, "pages": pages, "keys": keys, "watch": watch,
		"kept rows": keptRows, "transactions": transactions, "takes": planTakes, "waiting": waitingIsFresh, "at once": atOnce,
	} {
		t.Run(name, func(t *testing.T) { test(t, fresh(t)) })
	}
}

// Request makes a request that is not stored yet.
func Request(sql string, status activity.Status) *approvals.Request {
	return &approvals.Request{Owner: "proxy", Entry: activity.Entry{
		ID: activity.NewID(), Time: time.Now().UTC().Truncate(time.Microsecond), Connection: "shop", Agent: "coder", Kind: classify.Edit,
		Tool: "UPDATE", Status: status, Statements: []activity.Statement{{SQL: sql, Params: []*string{}}},
	}}
}

// Put stores a request and its record.
func Put(t testing.TB, s store.Requests, request *approvals.Request) *approvals.Request {
	t.Helper()
	require.NoError(t, s.Put(t.Context(), request, store.Logged))
	return request
}

// Get gives a request that must be there.
func Get(t testing.TB, s store.Requests, id string) *approvals.Request {
	t.Helper()
	request, err := store.Get(t.Context(), s, id)
	require.NoError(t, err)
	return request
}

func access(t *testing.T, open func() store.Store) {
	s, ctx := open(), t.Context()
	require.True(t, s.Access("shop").Locked)
	rule := locks.Rule{Mode: locks.Supervised, Agent: "coder", Statement: "DELETE FROM t WHERE id = ?"}.Identified()
	require.NoError(t, s.Unlock(ctx, "shop", locks.FullAccess, time.Now().Add(time.Hour)))
	require.NoError(t, s.SetMode(ctx, "shop", locks.Supervised))
	require.NoError(t, s.AddRules(ctx, "shop", rule, rule))

	s = open()
	got := s.Access("shop")
	assert.False(t, got.Locked)
	assert.Equal(t, locks.Supervised, got.Mode)
	assert.Equal(t, []locks.Rule{rule}, got.Rules)
	assert.True(t, s.Access("blog").Locked)

	removed, err := s.RemoveRule(ctx, "shop", rule.ID)
	require.NoError(t, err)
	assert.Equal(t, rule, removed)
	_, err = s.RemoveRule(ctx, "shop", rule.ID)
	require.ErrorIs(t, err, locks.ErrNoRule)

	require.NoError(t, s.Lock(ctx, "shop"))
	assert.True(t, s.Access("shop").Locked)
	require.NoError(t, s.Unlock(ctx, "shop", locks.Supervised, time.Now().Add(-time.Second)))
	assert.True(t, s.Access("shop").Expired && s.Access("shop").Locked)
	assert.NoError(t, s.Check(ctx))
}

func liftings(t *testing.T, open func() store.Store) {
	s, ctx, until := open(), t.Context(), time.Now().Add(time.Hour)
	lift := func(agent string) {
		require.NoError(t, s.UnlockAgent(ctx, "shop", locks.Lifting{Agent: agent, Mode: locks.FullAccess, Until: until}))
	}
	lift("coder")
	lift("other")
	require.NoError(t, s.LockAgent(ctx, "shop", "other"))
	require.NoError(t, s.SetMode(ctx, "shop", locks.AutoAcceptEdits))

	s = open()
	got := s.Access("shop")
	assert.True(t, got.Locked && got.For("other").Locked && !got.For("coder").Locked)
	assert.Equal(t, locks.AutoAcceptEdits, got.For("coder").Mode)

	require.NoError(t, s.Lock(ctx, "shop"))
	assert.True(t, s.Access("shop").Shut())
	lift("coder")
	require.NoError(t, s.Unlock(ctx, "shop", locks.Supervised, until))
	assert.Equal(t, locks.Supervised, s.Access("shop").For("coder").Mode)
}

func keys(t *testing.T, open func() store.Store) {
	s := open()
	var stored []*approvals.Request
	for _, key := range []string{"a", "a", "b", "", "a"} {
		request := Request("DELETE FROM t", activity.Pending)
		request.Key = key
		stored = append(stored, Put(t, s, request))
	}
	stored[1].Status = activity.Rejected
	Put(t, s, stored[1])

	s = open()
	found, err := s.WithKey(t.Context(), "a", 2)
	require.NoError(t, err)
	assert.Equal(t, []*approvals.Request{stored[4], stored[1]}, found)
	found, err = s.WithKey(t.Context(), "", 2)
	require.NoError(t, err)
	assert.Empty(t, found)
}

func compareAndSwap(t *testing.T, open func() store.Store) {
	s := open()
	request := Request("UPDATE t SET a = $1", activity.Pending)
	request.Statements[0].Params = []*string{nil, new("\x00é")}
	request.Revision, request.Votes = 2, []activity.Vote{{Operator: "ops", Time: request.Time, Revision: 2}}
	request.Terms = &approvals.Terms{Reaches: []approvals.Reach{approvals.Measurable}, Edit: &approvals.EditTerms{Params: 1}}
	again := *request
	Put(t, s, request)
	require.ErrorIs(t, s.Put(t.Context(), &again, store.Logged), store.ErrChanged, "the id is taken")

	s = open()
	first, second := Get(t, s, request.ID), Get(t, s, request.ID)
	require.Equal(t, request, first)
	first.Status, second.Status = activity.Rejected, activity.Approved
	require.NoError(t, s.Put(t.Context(), first, store.Synced))
	require.ErrorIs(t, s.Put(t.Context(), second, store.Synced), store.ErrChanged)
	assert.Equal(t, first, Get(t, s, request.ID))

	_, err := s.Head(t.Context(), "nothing")
	assert.ErrorIs(t, err, store.ErrNotFound)
}

func oneWinner(t *testing.T, open func() store.Store) {
	s := open()
	for range 10 {
		request := Put(t, s, Request("x", activity.Approved))
		var callers sync.WaitGroup
		var won atomic.Int32
		for range 8 {
			callers.Go(func() {
				if _, err := store.Update(t.Context(), s, request.ID, store.Logged, func(r *approvals.Request) error { return r.Move(activity.Running) }); err == nil {
					won.Add(1)
				}
			})
		}
		callers.Wait()
		require.EqualValues(t, 1, won.Load())
	}
}

func epochs(t *testing.T, open func() store.Store) {
	s, ctx := open(), t.Context()
	request := Put(t, s, Request("x", activity.Approved))
	require.NoError(t, s.Lock(ctx, "shop"))
	require.NoError(t, s.Unlock(ctx, "shop", locks.Supervised, time.Now().Add(-time.Second)))
	require.NoError(t, s.RaiseEpoch(ctx, "shop"))
	require.NoError(t, s.Unlock(ctx, "shop", locks.Supervised, time.Now().Add(time.Hour)))

	s = open()
	assert.EqualValues(t, 2, s.Access("shop").Epoch)
	assert.Zero(t, s.Access("blog").Epoch)
	request.Status = activity.Running
	require.ErrorIs(t, s.Put(ctx, request, store.Synced), store.ErrLocked)
	require.ErrorIs(t, s.Put(ctx, Request("late", activity.Running), store.Synced), store.ErrLocked)
	request.Status = activity.Withdrawn
	Put(t, s, request)

	current := Request("current", activity.Running)
	current.Epoch = 2
	Put(t, s, current)
}

func longText(t *testing.T, open func() store.Store) {
	s, long := open(), strings.Repeat("x\x00", 1<<19)
	request := Request(long, activity.Pending)
	request.Statements = append(request.Statements, activity.Statement{SQL: "EXECUTE p", Body: "b", Params: []*string{nil, new(""), &long}})
	Put(t, s, request)

	head, err := store.Update(t.Context(), s, request.ID, store.Logged, func(r *approvals.Request) error {
		r.Statements[1].Outcome = activity.Committed
		return nil
	})
	require.NoError(t, err)
	assert.True(t, head.TextApart && activity.TextBytes(head.Statements) == 0)
	request.Statements[1].Outcome = activity.Committed
	edited := Get(t, open(), request.ID)
	require.True(t, assert.ObjectsAreEqual(request.Statements, edited.Statements))

	s = open()
	edited.Original, edited.Statements = edited.Statements, []activity.Statement{{SQL: "short", Params: []*string{}}}
	Put(t, s, edited)
	assert.True(t, assert.ObjectsAreEqual(edited, Get(t, s, request.ID)))
}

func card(t *testing.T, open func() store.Store) {
	s := open()
	request := Request("ALTER ROLE x PASSWORD '***'", activity.Pending)
	request.Statements[0].Impact = &activity.Impact{Note: "n", Sample: &activity.Sample{Columns: []string{"private"}}}
	request.Card = &approvals.Card{Editable: "ALTER ROLE x PASSWORD 'private'"}
	Put(t, s, request)
	got := Get(t, s, request.ID)
	assert.Equal(t, request.Card, got.Card)
	assert.Equal(t, &activity.Impact{Note: "n"}, got.Statements[0].Impact)

	require.NoError(t, got.Deny(activity.Rejected, "no"))
	Put(t, s, got)
	assert.Nil(t, Get(t, s, request.ID).Card)
}

func lists(t *testing.T, open func() store.Store) {
	s, ctx := open(), t.Context()
	ids := map[activity.Status]string{}
	for _, status := range activity.Statuses() {
		request := Request("x", status)
		request.ID = "uu" + string(status)
		ids[status] = Put(t, s, request).ID
	}
	uncommitted := Request("x", activity.Succeeded)
	uncommitted.Outcome = activity.Uncommitted
	Put(t, s, uncommitted)

	waiting, err := s.Waiting(ctx)
	require.NoError(t, err)
	require.Len(t, waiting, 2)
	assert.Equal(t, []string{ids[activity.Pending], ids[activity.Approved]}, []string{waiting[0].ID, waiting[1].ID})
	unfinished, err := s.Unfinished(ctx)
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{ids[activity.Pending], ids[activity.Approved], ids[activity.Running], uncommitted.ID}, unfinished)

	for prefix, want := range map[string]int{"uup": 1, "uupending": 1, "uu": 2, "uuz": 0, "u%": 0} {
		found, err := s.WithPrefix(ctx, prefix)
		require.NoError(t, err)
		assert.Len(t, found, want, prefix)
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func watch(t *testing.T, open func() store.Store) {
	s := open()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	changes := s.Watch(ctx)
	request := Put(t, s, Request("x", activity.Pending))
	declined := errors.New("declined")
	_, err := store.Update(ctx, s, request.ID, store.Logged, func(*approvals.Request) error { return declined })
	require.ErrorIs(t, err, declined)
	request.Status = activity.Approved
	require.NoError(t, s.Put(ctx, request, store.Stored))

	first, second := <-changes, <-changes
	assert.Equal(t, []any{activity.Pending, store.Logged}, []any{first.Head.Status, first.Durability})
	assert.Equal(t, []any{request, store.Stored}, []any{second.Head, second.Durability})
	stop()
	_, more := <-changes
	assert.False(t, more)
}
