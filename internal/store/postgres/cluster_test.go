package postgres

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/store"
	"writegate/internal/store/storetest"
	"writegate/internal/testdb"
	"writegate/locks"
)

func until(t *testing.T, done func() bool) {
	t.Helper()
	require.Eventually(t, done, time.Minute, 5*time.Millisecond)
}

func unlock(t *testing.T, s *Store) {
	t.Helper()
	require.NoError(t, s.Unlock(t.Context(), "shop", locks.Supervised, time.Now().Add(time.Hour)))
}

func TestAnotherProxySeesTheChangeAndItsCard(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	a, b := join(t, db), join(t, db)
	until(t, func() bool { return string(a.Secret()) == string(b.Secret()) })
	changes := b.Watch(t.Context())
	request := storetest.Request("DELETE FROM t", activity.Pending)
	request.Key, request.Scope, request.Deadline = "key", "scope", new(time.Now().Add(time.Hour).UTC())
	impact := &activity.Impact{Rows: new(int64(0)), Keys: []byte{}, Missing: true, Sample: &activity.Sample{Rows: []activity.Change{{Before: []*string{nil, new("")}}}}}
	request.Card = &approvals.Card{
		Statements: []activity.Statement{{SQL: "DELETE FROM t", Impact: impact}}, Previews: []approvals.EditPreview{{Operator: "ops", SQL: "private"}},
	}
	twin := *request
	storetest.Put(t, a, request)
	assert.Equal(t, store.Change{Head: request, Durability: store.Logged}, <-changes)
	assert.Equal(t, "0", db.Value(t, "SELECT position('private' IN card) FROM writegate.requests"))

	twin.ID = activity.NewID()
	require.ErrorIs(t, b.Put(t.Context(), &twin, store.Logged), store.ErrChanged)
	twin.Scope = "another"
	storetest.Put(t, b, &twin)
}

func TestALockIsEnforcedEvenIfItIsLiftedAtOnce(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	a, b := join(t, db), join(t, db)
	unlock(t, a)
	require.NoError(t, a.Settle(t.Context()))
	var sawLock atomic.Bool
	b.Attend(store.Duties{Enforce: func() { sawLock.CompareAndSwap(false, b.Access("shop").Locked) }})
	require.NoError(t, a.changeAccess(t.Context(), func(d *draft) error {
		lifted := d.document
		defer func() { d.document = lifted }()
		return d.lock("shop")
	}))
	require.NoError(t, a.Settle(t.Context()))
	assert.True(t, sawLock.Load())
	assert.False(t, b.Access("shop").Locked)
}

func TestADepartedProxyPermitsNothingUntilItHasRolledBack(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	s := join(t, db)
	unlock(t, s)
	require.NoError(t, s.Settle(t.Context()))
	rollingBack, finish := context.WithCancel(t.Context())
	defer finish()
	s.Attend(store.Duties{Enforce: func() { <-rollingBack.Done() }})
	db.Exec(t, "UPDATE writegate.proxies SET departed = true")
	require.ErrorContains(t, s.Put(t.Context(), storetest.Request("x", activity.Running), store.Synced), "lease")
	until(t, func() bool { return s.Access("shop").Locked })
	assert.Contains(t, s.Access("shop").Problem, "lease")
	finish()
	until(t, func() bool { return !s.Access("shop").Locked })
}

func TestAStoreThatLostALockIsLockedAgain(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	s := join(t, db)
	unlock(t, s)
	db.Exec(t, "CREATE TABLE backup AS TABLE writegate.access")
	require.NoError(t, s.Lock(t.Context(), "shop"))
	db.Exec(t, "DELETE FROM writegate.access; INSERT INTO writegate.access TABLE backup")
	until(t, func() bool {
		assert.True(t, s.Access("shop").Locked)
		s.Retry(t.Context())
		return db.Value(t, `SELECT document LIKE '%"locked":true%' FROM writegate.access`) == "true"
	})
}

func TestAConnectionThatLeadsElsewhereIsLocked(t *testing.T) {
	s := join(t, testdb.New(t, classify.Postgres))
	unlock(t, s)
	for i, database := range []string{"first", "first", "second"} {
		moved, err := s.NoteDatabase(t.Context(), "shop", database)
		require.NoError(t, err)
		assert.Equal(t, []bool{i == 2, i == 2}, []bool{moved, s.Access("shop").Locked})
	}
}
