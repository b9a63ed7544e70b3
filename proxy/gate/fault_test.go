package gate

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/config"
	"writegate/internal/engine"
	"writegate/internal/store"
	"writegate/internal/store/accessfile"
	"writegate/internal/store/storetest"
	"writegate/locks"
)

const insertNote = "INSERT INTO notes (body) VALUES ('x')"

func requireClosed(t *testing.T, client net.Conn) {
	t.Helper()
	_ = client.SetReadDeadline(time.Now().Add(time.Minute)) // it fails on a pipe that has been closed
	_, err := client.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}

// brokenPeer is a protocol with a bug in all that the gate calls.
type brokenPeer struct{ quietPeer }

func (brokenPeer) Cancel(*engine.Denial) { panic("cancel") }
func (brokenPeer) RollBack()             { panic("revoke") }
func (brokenPeer) End(*engine.Denial)    { panic("end") }

// Query panics in a preview. The session's settings are read on the engine's own goroutine, which has its own recovery.
func (brokenPeer) Query(_ context.Context, sql string, _ int, _ []int) (*engine.Table, error) {
	if strings.Contains(sql, "pg_settings") {
		return &engine.Table{}, nil
	}
	panic("query")
}

func TestFaultPanicEndsOnlyItsSession(t *testing.T) {
	b := newBench(t, func(cfg *config.Config, _ *Parts) {
		for name, c := range cfg.Connections {
			c.StatementTimeout = time.Millisecond
			cfg.Connections[name] = c
		}
	})
	bystander := b.open(t)
	for name, provoke := range map[string]func(s *engine.Session){
		"in a cancel": func(s *engine.Session) {
			s.SetPhase(engine.Running)
			b.Inspect(time.Now())
			b.Inspect(time.Now().Add(time.Second))
		},
		"in an end": func(s *engine.Session) { s.Gate.(*Session).End(errEnded) },
		"in a preview": func(s *engine.Session) {
			request := newRequest(s, "DELETE FROM notes WHERE id = 1")
			request.Database = brokenPeer{}
			_, denial := ask(t.Context(), s, request, nil)
			assert.Equal(t, engine.ErrPanicked, denial)
		},
		"in a rollback": func(s *engine.Session) {
			require.NoError(t, b.SetMode("ops", locks.FullAccess))
			permit, _ := ask(t.Context(), s, newRequest(s, insertNote), nil)
			require.Nil(t, permit.Check(0, 0, true))
			require.NoError(t, b.Lock("ops", "locked"))
			assert.NotNil(t, s.Tx.MayCommit())
		},
	} {
		t.Log(name)
		require.NoError(t, b.Unlock("ops", locks.Supervised, time.Hour))
		s, client := b.openWith(t, brokenPeer{})
		provoke(s)
		requireClosed(t, client)
	}

	require.NoError(t, b.Unlock("ops", locks.FullAccess, time.Hour))
	permit, _ := ask(t.Context(), bystander, newRequest(bystander, insertNote), nil)
	assert.NotNil(t, permit)
}

func TestFaultLockIsCheckedAgainAtApproval(t *testing.T) {
	b := newBench(t, nil)
	s := b.open(t)
	require.NoError(t, b.Unlock("ops", locks.Supervised, time.Hour))
	// With no sweep, nothing withdraws the card, and only the approval can notice.
	decided := make(chan error)
	request := newRequest(s, insertNote)
	onHold := func(id string) {
		require.NoError(t, accessfile.Open(b.stateDir).Lock(b.Name))
		go func() { decided <- b.decide(id, approvals.Decision{Approve: true, Operator: "ops"}) }()
	}
	_, denial := ask(t.Context(), s, request, onHold)
	assert.Equal(t, errRelocked, denial)
	assert.ErrorContains(t, <-decided, "did not run")
}

func TestFaultPermitDoesNotOutliveALock(t *testing.T) {
	b := newBench(t, nil)
	s := b.open(t)
	require.NoError(t, b.Unlock("ops", locks.FullAccess, time.Hour))
	permit, _ := ask(t.Context(), s, newRequest(s, insertNote+"; COMMIT; SELECT pg_sleep(60); DELETE FROM notes"), nil)
	require.Nil(t, permit.Check(0, 0, true))
	s.Tx.Observe(engine.Ended(engine.Committed))

	require.NoError(t, b.Lock("ops", "locked"))
	require.NoError(t, b.Unlock("ops", locks.Supervised, time.Hour))
	assert.NotNil(t, permit.Check(0, 0, true))
}

// The race detector is what fails here, if a losing edit is validated against what the winner changes.
func TestFaultEditsRace(t *testing.T) {
	b := newBench(t, nil)
	s := b.open(t)
	require.NoError(t, b.Unlock("ops", locks.Supervised, time.Hour))
	for range 20 {
		var operators sync.WaitGroup
		won := make(chan string, 4)
		request := newRequest(s, insertNote)
		onHold := func(id string) {
			for i := range cap(won) {
				sql := insertNote + strings.Repeat(", ('y')", 200*i)
				operators.Go(func() {
					if b.decide(id, approvals.Decision{Approve: true, Operator: "ops", SQL: sql}) == nil {
						won <- sql
					}
				})
			}
		}
		_, denial := ask(t.Context(), s, request, onHold)
		operators.Wait()
		require.Nil(t, denial)
		require.Len(t, won, 1)
		require.Equal(t, <-won, request.Parts[0].SQL)
	}
}

// unsyncable is a store whose disk takes writes and fails to sync them.
type unsyncable struct{ store.Store }

func (u unsyncable) Put(ctx context.Context, request *approvals.Request, durability store.Durability) error {
	if durability == store.Synced && request.Status == activity.Running {
		return errors.Join(u.Store.Put(ctx, request, store.Logged), errors.New("input/output error"))
	}
	return u.Store.Put(ctx, request, durability)
}

func TestFaultWriteNeedsItsRecordSynced(t *testing.T) {
	b := newBench(t, func(_ *config.Config, parts *Parts) { parts.Store = unsyncable{parts.Store} })
	s := b.open(t)
	for _, mode := range locks.Modes() {
		require.NoError(t, b.Unlock("ops", mode, time.Hour))
		var operator sync.WaitGroup
		request := newRequest(s, insertNote)
		onHold := func(id string) {
			operator.Go(func() {
				assert.ErrorContains(t, b.decide(id, approvals.Decision{Approve: true, Operator: "ops"}), "input/output error")
			})
		}
		permit, denial := ask(t.Context(), s, request, onHold)
		operator.Wait()
		require.Nil(t, permit, mode)
		assert.Equal(t, engine.Unrecorded, denial.Code)
	}
	assert.Len(t, b.entries(t, activity.Filter{Status: activity.Refused}), len(locks.Modes()))
}

func TestLimitLongTransactionKeepsNoTexts(t *testing.T) {
	b := newBench(t, nil)
	s := b.open(t)
	require.NoError(t, b.Unlock("ops", locks.FullAccess, time.Hour))
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	const writes, valueBytes = 64, 128 << 10
	newRequest(s, insertNote) // loads the catalog
	before := live()
	s.Tx.Observe(begin)
	for range writes {
		request := newRequest(s, "INSERT INTO notes (body) VALUES ($1)")
		request.Parts[0].Params = []*string{new(strings.Repeat("x", valueBytes))}
		permit, _ := ask(t.Context(), s, request, nil)
		require.Nil(t, permit.Check(0, 0, true))
		permit.Finish(engine.Result{Rows: 1})
	}
	assert.Less(t, live()-before, int64(writes*valueBytes/4))
	s.Tx.Observe(engine.Ended(engine.Committed))

	entries := b.entries(t, activity.Filter{Agent: b.agent, Limit: writes})
	require.Len(t, entries, writes)
	for _, entry := range entries {
		require.Equal(t, new(true), entry.Committed)
		require.Len(t, *entry.Statements[0].Params[0], valueBytes)
	}
}

func TestRestartEndsWhatWasUnfinished(t *testing.T) {
	left := map[activity.Status]*approvals.Request{}
	b := newBench(t, func(_ *config.Config, parts *Parts) {
		for _, status := range []activity.Status{activity.Pending, activity.Approved, activity.Running, activity.Succeeded} {
			request := storetest.Request(strings.Repeat("x", 5000), status)
			if !request.Waiting() {
				request.Outcome = activity.Uncommitted
			}
			left[status] = storetest.Put(t, parts.Store, request)
		}
	})
	for was, want := range map[activity.Status][]any{
		activity.Pending: {activity.Withdrawn, activity.Outcome("")}, activity.Approved: {activity.Withdrawn, activity.Outcome("")},
		activity.Running: {activity.Unknown, activity.InDoubt}, activity.Succeeded: {activity.Succeeded, activity.InDoubt},
	} {
		now := storetest.Get(t, b.gate.Store, left[was].ID)
		assert.Equal(t, want, []any{now.Status, now.Outcome}, was)
		assert.Equal(t, left[was].Statements, now.Statements)
	}
}
