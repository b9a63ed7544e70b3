package proxy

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
func (brokenPeer) Revoke()               { panic("revoke") }
func (brokenPeer) End(*engine.Denial)    { panic("end") }

func (brokenPeer) Query(context.Context, string, int, []int) (*engine.Table, error) { panic("query") }

func (brokenPeer) Serve(context.Context, net.Conn, engine.Gate) { panic("serve") }

func TestFaultPanicEndsOnlyItsSession(t *testing.T) {
	b := newBench(t, func(cfg *config.Config) {
		for name, c := range cfg.Connections {
			c.StatementTimeout = time.Millisecond
			cfg.Connections[name] = c
		}
	})
	bystander := b.open(t)
	for name, provoke := range map[string]func(s engine.Session){
		"in a cancel": func(s engine.Session) { s.Mark(engine.Running) },
		"in an end":   func(s engine.Session) { s.(*session).end(errEnded) },
		"in a preview": func(s engine.Session) {
			request := newRequest(s, "DELETE FROM notes WHERE id = 1")
			request.Database = brokenPeer{}
			_, denial := s.Admit(t.Context(), request)
			assert.Equal(t, errFailed, denial)
		},
		"in a rollback": func(s engine.Session) {
			require.NoError(t, b.SetMode("ops", b.name, locks.FullAccess))
			permit, _ := s.Admit(t.Context(), newRequest(s, insertNote))
			require.Nil(t, permit.Check(0, 0, true))
			require.NoError(t, b.Lock("ops", b.name))
			assert.NotNil(t, s.MayCommit())
		},
	} {
		t.Log(name)
		require.NoError(t, b.Unlock("ops", b.name, locks.Supervised, time.Hour))
		s, client := b.openWith(t, brokenPeer{})
		provoke(s)
		requireClosed(t, client)
	}

	c, err := b.find(b.name)
	require.NoError(t, err)
	c.protocol = brokenPeer{}
	inner, client := net.Pipe()
	c.newEntrance(inner).serve()
	requireClosed(t, client)
	assert.Zero(t, b.lobby.waiting.Len())

	require.NoError(t, b.Unlock("ops", b.name, locks.FullAccess, time.Hour))
	permit, _ := bystander.Admit(t.Context(), newRequest(bystander, insertNote))
	assert.NotNil(t, permit)
}

func TestFaultLockIsCheckedAgainAtApproval(t *testing.T) {
	b := newBench(t, func(*config.Config) {})
	s := b.open(t)
	require.NoError(t, b.Unlock("ops", b.name, locks.Supervised, time.Hour))
	// With the sweep kept out, nothing withdraws the card, and only the approval can notice.
	c := s.(*session).connection
	c.accessMu.Lock()
	defer c.accessMu.Unlock()

	decided := make(chan error)
	request := newRequest(s, insertNote)
	request.OnHold = func(id string, _ time.Time) {
		require.NoError(t, b.locks.Lock(b.name))
		go func() { decided <- b.Decide(id, approvals.Decision{Approve: true, Operator: "ops"}) }()
	}
	_, denial := s.Admit(t.Context(), request)
	assert.Equal(t, errRelocked, denial)
	assert.ErrorContains(t, <-decided, "did not run")
}

func TestFaultPermitDoesNotOutliveALock(t *testing.T) {
	b := newBench(t, func(*config.Config) {})
	s := b.open(t)
	require.NoError(t, b.Unlock("ops", b.name, locks.FullAccess, time.Hour))
	permit, _ := s.Admit(t.Context(), newRequest(s, insertNote+"; COMMIT; SELECT pg_sleep(60); DELETE FROM notes"))
	require.Nil(t, permit.Check(0, 0, true))
	s.Settle(engine.Committed)

	require.NoError(t, b.Lock("ops", b.name))
	require.NoError(t, b.Unlock("ops", b.name, locks.Supervised, time.Hour))
	assert.NotNil(t, permit.Check(0, 0, true))
}

// The race detector is what fails here, if a losing edit is validated against what the winner changes.
func TestFaultEditsRace(t *testing.T) {
	b := newBench(t, func(*config.Config) {})
	s := b.open(t)
	require.NoError(t, b.Unlock("ops", b.name, locks.Supervised, time.Hour))
	for range 20 {
		var operators sync.WaitGroup
		won := make(chan string, 4)
		request := newRequest(s, insertNote)
		request.OnHold = func(id string, _ time.Time) {
			for i := range cap(won) {
				sql := insertNote + strings.Repeat(", ('y')", 200*i)
				operators.Go(func() {
					if b.Decide(id, approvals.Decision{Approve: true, Operator: "ops", SQL: sql}) == nil {
						won <- sql
					}
				})
			}
		}
		_, denial := s.Admit(t.Context(), request)
		operators.Wait()
		require.Nil(t, denial)
		require.Len(t, won, 1)
		require.Equal(t, <-won, request.Parts[0].SQL)
	}
}

// unsyncable is a log whose disk takes writes and fails to sync them.
type unsyncable struct{ activity.Recorder }

func (u unsyncable) Append(entry activity.Entry, sync bool) error {
	if sync && entry.Status == activity.Running {
		return errors.New("input/output error")
	}
	return u.Recorder.Append(entry, sync)
}

func TestFaultWriteNeedsItsRecordSynced(t *testing.T) {
	b := newBench(t, func(*config.Config) {})
	s := b.open(t)
	c := s.(*session).connection
	c.accessMu.Lock() // the sweep uses the recorder under it
	b.recorder = unsyncable{b.recorder}
	c.accessMu.Unlock()
	for _, mode := range locks.Modes() {
		require.NoError(t, b.Unlock("ops", b.name, mode, time.Hour))
		var operator sync.WaitGroup
		request := newRequest(s, insertNote)
		request.OnHold = func(id string, _ time.Time) {
			operator.Go(func() {
				assert.ErrorContains(t, b.Decide(id, approvals.Decision{Approve: true, Operator: "ops"}), "input/output error")
			})
		}
		permit, denial := s.Admit(t.Context(), request)
		operator.Wait()
		require.Nil(t, permit, mode)
		assert.Equal(t, engine.Unrecorded, denial.Code)
	}
}

func TestLimitLongTransactionKeepsNoTexts(t *testing.T) {
	b := newBench(t, func(*config.Config) {})
	s := b.open(t)
	require.NoError(t, b.Unlock("ops", b.name, locks.FullAccess, time.Hour))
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
	s.Began()
	for range writes {
		request := newRequest(s, "INSERT INTO notes (body) VALUES ($1)")
		request.Parts[0].Params = []*string{new(strings.Repeat("x", valueBytes))}
		permit, _ := s.Admit(t.Context(), request)
		require.Nil(t, permit.Check(0, 0, true))
		permit.Finish(engine.Result{Rows: 1})
	}
	assert.Less(t, live()-before, int64(writes*valueBytes/4))
	s.Settle(engine.Committed)

	entries, err := b.Activity().Query(activity.Filter{Agent: b.agent, Limit: writes})
	require.NoError(t, err)
	require.Len(t, entries, writes)
	for _, entry := range entries {
		require.Equal(t, new(true), entry.Committed)
		require.Len(t, *entry.Statements[0].Params[0], valueBytes)
	}
}
