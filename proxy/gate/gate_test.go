package gate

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
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/internal/config"
	"writegate/internal/engine"
	"writegate/internal/operator/history"
	"writegate/internal/operator/notify"
	"writegate/internal/store/sqlite"
	"writegate/internal/testdb"
	"writegate/locks"
	"writegate/metrics"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// bench is a gate with no protocol in front of it: tests make the calls that one would.
type bench struct {
	*Connection
	agent, stateDir string
	history         *history.History
}

// newBench gives adjust the config and the parts before the gate has them.
func newBench(t *testing.T, adjust func(*config.Config, *Parts)) bench {
	starter, err := config.NewStarter(testdb.New(t, classify.Postgres).URL)
	require.NoError(t, err)
	starter.StateDir = t.TempDir()
	cfg, err := starter.Config()
	require.NoError(t, err)
	quiet := slog.New(slog.DiscardHandler)
	trail, err := audit.Open(cfg.StateDir, quiet)
	require.NoError(t, err)
	state, err := sqlite.Open(t.Context(), cfg.StateDir, trail.Chain, quiet)
	require.NoError(t, err)
	parts := Parts{
		Store: state, Trail: trail, Metrics: metrics.New(nil), Notifier: notify.New(quiet, nil), Log: quiet,
		Config: func() *config.Config { return cfg }, Changed: func() {},
	}
	if adjust != nil {
		adjust(cfg, &parts)
	}
	g := New(parts)
	t.Cleanup(func() {
		g.Close()
		assert.NoError(t, errors.Join(state.Close(), trail.Close()))
	})
	return bench{g.NewConnection(cfg.Connections[starter.Connection]), starter.Agent, cfg.StateDir, &history.History{Requests: state, Reads: trail}}
}

func (b bench) decide(id string, decision approvals.Decision) error {
	request, err := b.gate.Store.Head(context.Background(), id)
	if err != nil {
		return err
	}
	return b.Decide(request, decision)
}

func (b bench) entries(t *testing.T, filter activity.Filter) []activity.Entry {
	entries, err := history.Collect(b.history.Query(t.Context(), filter))
	require.NoError(t, err)
	return entries
}

// ask has the gate decide on a request, and calls onHold if it is held.
func ask(ctx context.Context, s *engine.Session, request *engine.Request, onHold func(id string)) (engine.Permit, *engine.Denial) {
	answer := s.Decide(ctx, request)
	if answer.Action == engine.Hold {
		if onHold != nil {
			onHold(answer.Held.ID())
		}
		answer = answer.Held.Wait()
	}
	return answer.Permit, answer.Denial
}

var begin = engine.TxEvent{Kind: engine.BeginTx}

// quietPeer is a session with nothing running, in a database that answers no previews.
type quietPeer struct{}

func (quietPeer) Is(uint64) bool        { return false }
func (quietPeer) Cancel(*engine.Denial) {}
func (quietPeer) RollBack()             {}
func (quietPeer) End(*engine.Denial)    {}

func (quietPeer) Scope(context.Context) (string, string, error) { return "shop", "public", nil }

func (quietPeer) Query(context.Context, string, int, []int) (*engine.Table, error) {
	return nil, errors.New("no preview")
}

func (b bench) open(t *testing.T) *engine.Session {
	peer := &undoingPeer{}
	s, _ := b.openWith(t, peer)
	peer.tx = s.Tx
	return s
}

// undoingPeer is a quietPeer that carries out a revocation.
type undoingPeer struct {
	quietPeer
	tx engine.Tx
}

func (p *undoingPeer) RollBack() {
	if engine.StateOf(p.tx) == engine.TxRevoked {
		p.tx.Observe(engine.TxEvent{Kind: engine.UndoTx})
	}
}

// openWith also gives the client's end of the session.
func (b bench) openWith(t *testing.T, peer engine.Peer) (*engine.Session, net.Conn) {
	client, other := net.Pipe()
	s, denial := b.Open(Client{Agent: b.agent, Password: b.gate.Config().Agents[b.agent].Password, Conn: client, Writes: new(atomic.Uint64)}, peer)
	require.Nil(t, denial)
	t.Cleanup(func() {
		s.Close()
		_ = other.Close()
	})
	return s, other
}

func newRequest(s *engine.Session, sql string) *engine.Request {
	return &engine.Request{Parts: []engine.Part{{SQL: sql, Verdict: s.Classify([]byte(sql), classify.Env{})}}, Database: quietPeer{}}
}

// Whatever the order of decisions, cancels, expiries and locks, a write is permitted exactly when one
// approval is confirmed, is on record by then, and cannot commit after a lock.
func TestAWriteRunsOnceAndOnlyIfPermitted(t *testing.T) {
	b := newBench(t, func(cfg *config.Config, _ *Parts) { cfg.Approvals.Timeout = 40 * time.Millisecond })
	s := b.open(t)
	endings := map[activity.Status]int{}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		require.NoError(t, b.Unlock("ops", locks.Supervised, time.Hour))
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
				if b.decide(id, approvals.Decision{Approve: approve, Operator: "ops"}) == nil {
					note(func() { *count++ })
				}
			}
		}
		choices := []func(){
			decide(true, &approved), decide(true, &approved), decide(false, &rejected), vanish,
			func() { s.Withdraw() },
			func() { assert.NoError(t, b.Lock("ops", "locked")); note(func() { locked = true }) },
		}
		onHold := func(held string) {
			id = held
			for range random.IntN(5) {
				event, delay := choices[random.IntN(len(choices))], time.Duration(random.IntN(3)*random.IntN(400))*time.Microsecond
				events.Go(func() { time.Sleep(delay); event() })
			}
		}
		permit, denial := ask(ctx, s, request, onHold)
		entry, err := b.history.Get(t.Context(), id)
		require.NoError(t, err)
		if permit != nil {
			require.Equal(t, activity.Running, entry.Status, "seed %d", seed)
			s.Tx.Observe(begin)
			denial = permit.Check(0, 0, true)
		}
		events.Wait()
		vanish()
		endings[entry.Status]++

		require.LessOrEqual(t, approved+rejected, 1, "seed %d", seed)
		require.Equal(t, approved == 1, permit != nil, "seed %d", seed)
		require.Equal(t, rejected == 1, entry.Status == activity.Rejected, "seed %d", seed)
		require.Empty(t, b.gate.Cards())
		if permit == nil {
			require.NotNil(t, denial)
			continue
		}
		if denial == nil {
			// Lifting the lock again does not bring a write back.
			require.NoError(t, b.Unlock("ops", locks.Supervised, time.Hour))
			denial = s.Tx.MayCommit()
		}
		require.Equal(t, locked, denial != nil, "seed %d", seed)
		permit.Finish(engine.Result{})
		s.Tx.Observe(engine.Ended(engine.RolledBack))
	}
	for _, status := range []activity.Status{activity.Running, activity.Rejected, activity.Withdrawn, activity.Expired} {
		assert.Positive(t, endings[status], status)
	}
	_, err := audit.Verify(b.stateDir)
	assert.NoError(t, err)
}

func TestTheLogSaysWhichWritesCommitted(t *testing.T) {
	b := newBench(t, nil)
	s := b.open(t)
	require.NoError(t, b.Unlock("ops", locks.FullAccess, time.Hour))
	s.Tx.Observe(begin)
	for _, sql := range []string{
		"INSERT INTO notes VALUES (1, 'kept')", "SAVEPOINT a", "INSERT INTO notes VALUES (2, 'undone')", "SAVEPOINT a", "RELEASE a",
		"INSERT INTO notes VALUES (3, 'undone')", "ROLLBACK TO a", "INSERT INTO notes VALUES (4, 'kept')",
	} {
		request := newRequest(s, sql)
		permit, denial := ask(t.Context(), s, request, nil)
		require.Nil(t, denial)
		if permit == nil {
			s.Tx.Observe(engine.TxEvent{Kind: engine.OnSavepoint, Statement: &request.Parts[0].Verdict.Statements[0]})
			continue
		}
		require.Nil(t, permit.Check(0, 0, true))
		permit.Finish(engine.Result{Rows: 1})
	}
	s.Tx.Observe(engine.Ended(engine.Committed))

	entries := b.entries(t, activity.Filter{Agent: b.agent, Limit: 10})
	require.Len(t, entries, 4)
	for _, entry := range entries {
		assert.Equal(t, new(strings.Contains(entry.Statements[0].SQL, "kept")), entry.Committed, entry.Statements[0].SQL)
	}
}

func TestARuleCoversOnlyWhatItsTextSays(t *testing.T) {
	b := newBench(t, func(cfg *config.Config, _ *Parts) { cfg.Approvals.Timeout = time.Millisecond })
	s := b.open(t)
	require.NoError(t, b.Unlock("ops", locks.Supervised, time.Hour))
	const allowed = "DELETE FROM notes WHERE id = 1"
	require.NoError(t, b.gate.Store.AddRules(t.Context(), b.Name,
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
		permit, _ := ask(t.Context(), s, newRequest(s, sql), nil)
		assert.Equal(t, runs, permit != nil, sql)
	}
}

func TestTheLogHidesPasswordsAndBoundsRefusals(t *testing.T) {
	b := newBench(t, nil)
	s := b.open(t)
	for _, sql := range []string{
		"SELECT 1; ALTER ROLE x PASSWORD 'hunter2'", "CREATE USER x PASSWORD 'a' PASSWORD PASSWORD 'hunter2'",
		"INSERT INTO notes VALUES (1, '" + strings.Repeat("é", maxRefusedBytes) + "hunter2')",
	} {
		_, denial := ask(t.Context(), s, newRequest(s, sql), nil)
		require.NotNil(t, denial)
	}
	entries := b.entries(t, activity.Filter{Limit: 10})
	require.Len(t, entries, 3)
	assert.False(t, slices.ContainsFunc(entries, func(e activity.Entry) bool { return strings.Contains(fmt.Sprint(e), "hunter2") }))
	assert.Equal(t, []bool{false, false, true}, []bool{entries[0].Truncated, entries[1].Truncated, entries[2].Truncated})
}
