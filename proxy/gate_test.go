package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/config"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/locks"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// bench is a gate with no protocol in front of it: tests make the calls that one would.
type bench struct {
	*Server
	name, agent string
}

func newBench(t *testing.T, adjust func(*config.Config)) bench {
	starter, err := config.NewStarter(testdb.New(t, classify.Postgres).URL)
	require.NoError(t, err)
	starter.StateDir = t.TempDir()
	cfg, err := starter.Config()
	require.NoError(t, err)
	adjust(cfg)
	server, err := New(cfg, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	return bench{server, starter.Connection, starter.Agent}
}

// quietPeer is a session with nothing running, in a database that answers no previews.
type quietPeer struct{}

func (quietPeer) Is(uint64) bool        { return false }
func (quietPeer) Cancel(*engine.Denial) {}
func (quietPeer) Revoke()               {}
func (quietPeer) End(*engine.Denial)    {}

func (quietPeer) Scope(context.Context) (string, string, error) { return "shop", "public", nil }

func (quietPeer) Query(context.Context, string, int, []int) (*engine.Table, error) {
	return nil, errors.New("no preview")
}

func (b bench) open(t *testing.T) engine.Session {
	s, _ := b.openWith(t, quietPeer{})
	return s
}

// openWith also gives the client's end of the session.
func (b bench) openWith(t *testing.T, peer engine.Peer) (engine.Session, net.Conn) {
	c, err := b.find(b.name)
	require.NoError(t, err)
	client, other := net.Pipe()
	e := c.newEntrance(client)
	e.Password(b.agent)
	s, denial := e.Open(b.agent, peer)
	require.Nil(t, denial)
	t.Cleanup(func() {
		s.Close()
		_ = other.Close()
	})
	return s, other
}

func newRequest(s engine.Session, sql string) *engine.Request {
	return &engine.Request{Parts: []engine.Part{{SQL: sql, Verdict: s.Classify([]byte(sql), classify.Env{})}}, Database: quietPeer{}}
}

// Whatever the order of decisions, cancels, expiries and locks, a write is permitted exactly when one
// approval is confirmed, is on record by then, and cannot commit after a lock.
func TestAWriteRunsOnceAndOnlyIfPermitted(t *testing.T) {
	b := newBench(t, func(cfg *config.Config) { cfg.Approvals.Timeout = 40 * time.Millisecond })
	s := b.open(t)
	endings := map[activity.Status]int{}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		require.NoError(t, b.Unlock("ops", b.name, locks.Supervised, time.Hour))
		request := newRequest(s, fmt.Sprintf("DELETE FROM notes WHERE id = %d", seed))
		ctx, vanish := context.WithCancel(t.Context())

		var (
			events             sync.WaitGroup
			mu                 sync.Mutex
			id                 string
			approved, rejected int
			locked             bool
		)
		note := func(change func()) { mu.Lock(); change(); mu.Unlock() }
		decide := func(approve bool, count *int) func() {
			return func() {
				if b.Decide(id, approvals.Decision{Approve: approve, Operator: "ops"}) == nil {
					note(func() { *count++ })
				}
			}
		}
		choices := []func(){
			decide(true, &approved), decide(true, &approved), decide(false, &rejected), vanish,
			func() { s.Withdraw(engine.ErrCancelled) },
			func() { assert.NoError(t, b.Lock("ops", b.name)); note(func() { locked = true }) },
		}
		request.OnHold = func(held string, _ time.Time) {
			id = held
			for range random.IntN(5) {
				event, delay := choices[random.IntN(len(choices))], time.Duration(random.IntN(3)*random.IntN(400))*time.Microsecond
				events.Go(func() { time.Sleep(delay); event() })
			}
		}
		permit, denial := s.Admit(ctx, request)
		entry, err := b.Activity().Get(id)
		require.NoError(t, err)
		if permit != nil {
			require.Equal(t, activity.Running, entry.Status, "seed %d", seed)
			s.Began()
			denial = permit.Check(0, 0, true)
		}
		events.Wait()
		vanish()
		endings[entry.Status]++

		require.LessOrEqual(t, approved+rejected, 1, "seed %d", seed)
		require.Equal(t, approved == 1, permit != nil, "seed %d", seed)
		require.Equal(t, rejected == 1, entry.Status == activity.Rejected, "seed %d", seed)
		require.Empty(t, b.Pending())
		if permit == nil {
			require.NotNil(t, denial)
			continue
		}
		if denial == nil {
			// Lifting the lock again does not bring a write back.
			require.NoError(t, b.Unlock("ops", b.name, locks.Supervised, time.Hour))
			denial = s.MayCommit()
		}
		require.Equal(t, locked, denial != nil, "seed %d", seed)
		permit.Finish(engine.Result{})
		s.Settle(engine.RolledBack)
	}
	for _, status := range []activity.Status{activity.Running, activity.Rejected, activity.Withdrawn, activity.Expired} {
		assert.Positive(t, endings[status], status)
	}
	_, err := b.Activity().Verify()
	assert.NoError(t, err)
}

func TestTheLogSaysWhichWritesCommitted(t *testing.T) {
	b := newBench(t, func(*config.Config) {})
	s := b.open(t)
	require.NoError(t, b.Unlock("ops", b.name, locks.FullAccess, time.Hour))
	s.Began()
	for _, sql := range []string{
		"INSERT INTO notes VALUES (1, 'kept')", "SAVEPOINT a", "INSERT INTO notes VALUES (2, 'undone')", "SAVEPOINT a", "RELEASE a",
		"INSERT INTO notes VALUES (3, 'undone')", "ROLLBACK TO a", "INSERT INTO notes VALUES (4, 'kept')",
	} {
		request := newRequest(s, sql)
		permit, denial := s.Admit(t.Context(), request)
		require.Nil(t, denial)
		if permit == nil {
			s.Marked(&request.Parts[0].Verdict.Statements[0])
			continue
		}
		require.Nil(t, permit.Check(0, 0, true))
		permit.Finish(engine.Result{Rows: 1})
	}
	s.Settle(engine.Committed)

	entries, err := b.Activity().Query(activity.Filter{Agent: b.agent, Limit: 10})
	require.NoError(t, err)
	require.Len(t, entries, 4)
	for _, entry := range entries {
		assert.Equal(t, new(strings.Contains(entry.Statements[0].SQL, "kept")), entry.Committed, entry.Statements[0].SQL)
	}
}

func TestARuleCoversOnlyWhatItsTextSays(t *testing.T) {
	b := newBench(t, func(cfg *config.Config) { cfg.Approvals.Timeout = time.Millisecond })
	s := b.open(t)
	require.NoError(t, b.Unlock("ops", b.name, locks.Supervised, time.Hour))
	const allowed = "DELETE FROM notes WHERE id = 1"
	require.NoError(t, b.locks.AddRules(b.name,
		locks.Rule{Mode: locks.Supervised, Agent: b.agent, SearchPath: "public", Statement: allowed},
		locks.Rule{Mode: locks.Supervised, Agent: b.agent, Statement: "EXECUTE p"}))
	for sql, runs := range map[string]bool{
		"delete from notes where id = 2 -- again":              true,
		"BEGIN; SELECT 1; " + allowed + "; COMMIT":             true,
		allowed + "; DELETE FROM orders WHERE id = 1":          false,
		"SET search_path = other; " + allowed:                  false,
		"SELECT set_config('search_path','o',true);" + allowed: false,
		"PREPARE p AS DELETE FROM orders; EXECUTE p":           false,
		allowed + " OR true":                                   false,
	} {
		permit, _ := s.Admit(t.Context(), newRequest(s, sql))
		assert.Equal(t, runs, permit != nil, sql)
	}
}

func TestTheLogHidesPasswordsAndBoundsRefusals(t *testing.T) {
	b := newBench(t, func(*config.Config) {})
	s := b.open(t)
	for _, sql := range []string{
		"SELECT 1; ALTER ROLE x PASSWORD 'hunter2'", "CREATE USER x PASSWORD 'a' PASSWORD PASSWORD 'hunter2'",
		"INSERT INTO notes VALUES (1, '" + strings.Repeat("é", maxRefusedBytes) + "hunter2')",
	} {
		_, denial := s.Admit(t.Context(), newRequest(s, sql))
		require.NotNil(t, denial)
	}
	entries, err := b.Activity().Query(activity.Filter{Limit: 10})
	require.NoError(t, err)
	require.Len(t, entries, 3)
	assert.False(t, slices.ContainsFunc(entries, func(e activity.Entry) bool { return strings.Contains(fmt.Sprint(e), "hunter2") }))
	assert.Equal(t, []bool{false, false, true}, []bool{entries[0].Truncated, entries[1].Truncated, entries[2].Truncated})
}
