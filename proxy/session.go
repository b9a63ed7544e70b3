package proxy

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/operator/control"
	"writegate/locks"
	"writegate/metrics"
)

// session is the gate's side of one session. It implements engine.Session.
type session struct {
	connection *connection
	id         uint64
	agent      string
	// password is the one that the agent had at login.
	password string
	client   net.Conn
	address  string
	started  time.Time
	peer     engine.Peer
	meter    *metrics.Agent
	reads    *activity.ReadRecorder

	// reached identifies the server that the session is on, once it has logged in there.
	reached atomic.Pointer[string]
	// key is Classify's buffer.
	key []byte

	// temporary says that a permitted request may have made a temporary table.
	temporary bool

	tx tx
	// holdsState says that a permitted statement may have left a lock, a role or a setting in the session.
	holdsState atomic.Bool
	// answering is phase as it was when the last permitted request finished.
	answering atomic.Uint64
	// phase holds a engine.Phase in its low byte, and above it a count of calls to Mark.
	phase  atomic.Uint64
	ending atomic.Bool
	closed chan struct{}

	mu       sync.Mutex
	withdraw context.CancelCauseFunc
	upstream net.Conn
	watch    watch
	// takingBack is closed once the work that a lock started for the cause takenBack is done.
	takingBack chan struct{}
	takenBack  *engine.Denial
}

func (s *session) server() *Server { return s.connection.server }

func (s *session) readOnlyAgent() bool {
	agent, ok := s.server().config().Agents[s.agent]
	return !ok || agent.ReadOnly || !agent.MayUse(s.connection.name)
}

func (s *session) mayWrite(access locks.Access) bool { return !access.Locked && !s.readOnlyAgent() }

// Lifted implements engine.Session.
func (s *session) Lifted() bool { return s.mayWrite(s.connection.access()) }

// Reserve implements engine.Session.
func (s *session) Reserve(n int) (func(), *engine.Denial) {
	memory := s.server().memory
	if !memory.TryAcquire(int64(n)) {
		return nil, errOverloaded
	}
	return sync.OnceFunc(func() { memory.Release(int64(n)) }), nil
}

// CaptureRows implements engine.Session.
func (s *session) CaptureRows() int { return s.server().config().Activity.CaptureRows }

// Record implements engine.Session.
func (s *session) Record(read *engine.Read) {
	took := time.Since(read.Started)
	s.reads.Record(read, took)
	s.meter.Ran(classify.Read, activity.StatusOf(&read.Result), took)
}

// Mark implements engine.Session.
func (s *session) Mark(phase engine.Phase) {
	if phase == engine.IdleInTransaction {
		s.tx.requestEnded()
	}
	s.phase.Store((s.phase.Load()>>8+1)<<8 | uint64(phase))
}

func phaseOf(mark uint64) engine.Phase { return engine.Phase(mark & 0xff) }

// Watch implements engine.Session.
func (s *session) Watch(upstream net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.upstream = upstream
}

func (s *session) setWithdraw(withdraw context.CancelCauseFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.withdraw = withdraw
}

// Withdraw implements engine.Session.
func (s *session) Withdraw(cause *engine.Denial) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.withdraw != nil {
		s.withdraw(cause)
	}
	return s.withdraw != nil
}

// Sibling implements engine.Session.
func (s *session) Sibling(id uint64) (engine.Session, engine.Peer, bool) {
	for _, other := range s.connection.open() {
		if other.agent == s.agent && other.peer.Is(id) {
			return other, other.peer, true
		}
	}
	return nil, nil, false
}

// Status implements engine.Session.
func (s *session) Status() (columns, values []string) {
	access := s.connection.access()
	lock, until, writes := "locked", "", "refused"
	if !access.Locked {
		lock = "lifted"
	}
	if access.Until != nil {
		until = access.Until.UTC().Format(time.RFC3339)
	}
	switch {
	case s.readOnlyAgent():
		writes = "refused: this agent is read-only"
	case !access.Locked:
		writes = modeSummaries[access.Mode]
	}
	return []string{"connection", "agent", "lock", "mode", "until", "writes"},
		[]string{s.connection.name, s.agent, lock, string(access.Mode), until, writes}
}

var modeSummaries = map[locks.Mode]string{
	locks.Supervised:      "wait for approval",
	locks.AutoAcceptEdits: "edits run; the rest wait for approval",
	locks.FullAccess:      "run; admin statements wait for approval",
}

// end has the session end, without waiting for it to.
func (s *session) end(cause *engine.Denial) {
	s.Withdraw(cause)
	if !s.ending.Swap(true) {
		s.server().background.Go(func() { s.peer.End(cause) })
	}
}

// Close implements engine.Session.
func (s *session) Close() {
	s.Settle(engine.RolledBack)
	c := s.connection
	c.mu.Lock()
	delete(c.sessions, s.id)
	c.mu.Unlock()
	close(s.closed)
	s.server().changes.signal()
}

var phaseNames = map[engine.Phase]string{
	engine.Idle: "idle", engine.IdleInTransaction: "idle in transaction", engine.Running: "running", engine.Held: "held",
}

func (s *session) describe() control.Session {
	mark := s.phase.Load()
	since := time.Now()
	s.mu.Lock()
	if s.watch.mark == mark {
		since = s.watch.since
	}
	s.mu.Unlock()
	return control.Session{
		ID: s.id, Connection: s.connection.name, Agent: s.agent, Client: s.address, Started: s.started.UTC(),
		State: phaseNames[phaseOf(mark)], Since: since.UTC(), Uncommitted: s.tx.size(),
	}
}
