package gate

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/internal/catalog"
	"writegate/internal/engine"
	"writegate/internal/impact"
	"writegate/locks"
	"writegate/metrics"
)

// Client is an agent that has logged in.
type Client struct {
	Agent string
	// Password is the one that the agent had at login.
	Password string
	Conn     net.Conn
	// Writes counts the starts and ends of calls to Conn.Write, so it is odd during one.
	Writes *atomic.Uint64
}

// Session is the gate's side of one session. It implements engine.Gate.
type Session struct {
	ID      uint64
	Client  Client
	Address string
	Started time.Time

	connection *Connection
	account    *account
	peer       recoveringPeer
	meter      *metrics.Agent
	reads      *audit.ReadRecorder
	memory     *engine.Budget
	tx         Tx

	// key is Classify's buffer.
	key []byte
	// temporary says that a permitted request may have made a temporary table.
	temporary bool
	// known is what its writes have learnt of their tables.
	known impact.Known
	state sessionState

	// upstream is set once the session has logged in to the database.
	upstream atomic.Pointer[upstream]
	// allowance is set once a card has been approved for the whole session.
	allowance atomic.Pointer[allowance]
	// admission is the request that can be withdrawn, if there is one.
	admission atomic.Pointer[admission]
	// phase holds an engine.Phase in its low byte, and above it a count of calls to SetPhase.
	phase atomic.Uint64
	// inTransaction says whether the session was in a transaction when it last waited for its client.
	inTransaction atomic.Bool
	backend       atomic.Uint64
	doing         doing
	obstruction   obstruction
	// watch belongs to the sweep, but for entered.
	watch watch
	// cancelling has room for one cancel under way.
	cancelling chan struct{}
	ending     sync.Once
	closed     chan struct{}
}

type upstream struct {
	server string
	// conn is nil if the engine notices by itself that the database has gone.
	conn net.Conn
}

// Open starts a session. The gate may call peer from now until the session is closed.
func (c *Connection) Open(client Client, peer engine.Peer) (*engine.Session, *engine.Denial) {
	s := &Session{
		ID: c.gate.newSessionID(), Client: client, Address: client.Conn.RemoteAddr().String(), Started: time.Now(),
		connection: c, account: c.accountOf(client.Agent), meter: c.Meter.Agent(client.Agent), memory: c.gate.memory.NewBudget(),
		cancelling: make(chan struct{}, 1), closed: make(chan struct{}),
	}
	s.peer, s.tx.session = recoveringPeer{peer, s}, s
	s.watch.entered.Store(&entered{at: s.Started})
	s.reads = c.gate.Trail.Reads(audit.Source{
		Connection: c.Name, Agent: client.Agent, Dialect: c.Upstream.Dialect, Session: s.ID, Client: s.Address, Database: c.Upstream.Database,
	})
	if denial := c.enrol(s); denial != nil {
		return nil, denial
	}
	c.makeRoom()
	c.gate.Changed()
	captureRows := func() int { return c.gate.Config().Activity.CaptureRows }
	return &engine.Session{Gate: s, Spares: s, Upstream: s.account.upstream, Tx: &s.tx, Withdraw: s.peer.Withdraw, Memory: s.memory, CaptureRows: captureRows}, nil
}

func (s *Session) gate() *Gate { return s.connection.gate }

func (s *Session) log() *slog.Logger { return s.connection.Log }

// stillValid reports whether the session's login would succeed under today's config.
func (s *Session) stillValid() bool {
	agent, ok := s.gate().Config().Agents[s.Client.Agent]
	return ok && agent.MayUse(s.connection.Name) && agent.Password == s.Client.Password &&
		s.account == s.connection.accountOf(s.Client.Agent)
}

func (s *Session) readOnlyAgent() bool {
	agent, ok := s.gate().Config().Agents[s.Client.Agent]
	return !ok || agent.ReadOnly || !agent.MayUse(s.connection.Name)
}

func (s *Session) mayWrite(access locks.Access) bool { return !access.Locked && !s.readOnlyAgent() }

// whyNotWriting is the denial of a request that was waiting when the session lost its right to write.
func (s *Session) whyNotWriting(access locks.Access) *engine.Denial {
	if access.StoreLost {
		return unrecordedDenial(errors.New(access.Problem))
	}
	if access.Locked {
		return errRelocked
	}
	return readOnlyAgentDenial(s.Client.Agent, "writes")
}

// Connected implements engine.Gate.
func (s *Session) Connected(server string, watch net.Conn) {
	s.upstream.Store(&upstream{server, watch})
	s.keepFromStore(server)
	s.account.catalog.Load().Follow(server)
	// A pooler's backend may have written for its last client.
	if !s.account.upstream.Logins.Pooled.Load() {
		s.known.Unwritten()
	}
}

// server identifies the server that the session is on.
func (s *Session) server() string {
	if u := s.upstream.Load(); u != nil {
		return u.server
	}
	return catalog.Latest
}

// Record implements engine.Gate.
func (s *Session) Record(read *engine.Read) {
	took := time.Since(read.Started)
	if call := callIn(read.Verdict); call != nil && call.Function == classify.RequestFunction {
		return // the request has a record of its own, without its plan's secrets
	}
	s.reads.Record(maskedRead(read), took)
	s.noteRead(read)
	s.meter.Ran(classify.Read, activity.StatusOf(&read.Result), took)
}

// SetPhase implements engine.Gate.
func (s *Session) SetPhase(phase engine.Phase) {
	switch phase {
	case engine.IdleInTransaction:
		s.inTransaction.Store(true)
		s.tx.idle()
	case engine.Idle:
		s.inTransaction.Store(false)
		s.doing.rested.Store(true)
	default:
	}
	s.phase.Store((s.phase.Load()>>8+1)<<8 | uint64(phase))
}

func phaseOf(count uint64) engine.Phase { return engine.Phase(count & 0xff) }

// Phase says what the session is doing, and since when.
func (s *Session) Phase() (engine.Phase, time.Time) {
	count := s.phase.Load()
	if seen := s.watch.entered.Load(); seen.count == count {
		return phaseOf(count), seen.at
	}
	return phaseOf(count), time.Now()
}

// Uncommitted counts the writes of the session's open transaction.
func (s *Session) Uncommitted() int { return s.tx.size() }

// withdraw denies the request that the session has held, and reports whether there was one.
func (s *Session) withdraw(cause *engine.Denial) bool {
	a := s.admission.Load()
	if a != nil {
		a.cancel(cause)
	}
	return a != nil
}

// Sibling implements engine.Gate.
func (s *Session) Sibling(id uint64) engine.Sibling {
	found := s.connection.SessionOf(s.Client.Agent, id)
	if found == nil && s.gate().cluster != nil {
		return s.gate().Elsewhere(s.connection.Name, s.Client.Agent, id)
	}
	return found
}

// SessionOf finds the session of an agent on this proxy that clients know by id, or gives nil.
func (c *Connection) SessionOf(agent string, id uint64) engine.Sibling {
	for _, other := range c.open() {
		if other.Client.Agent == agent && other.peer.Is(id) {
			return other.peer
		}
	}
	return nil
}

// cancelInBackground cancels what is running if it is still wanted by then, unless a cancel is under way.
func (s *Session) cancelInBackground(cause *engine.Denial, wanted func() bool) {
	select {
	case s.cancelling <- struct{}{}:
		s.gate().background.Go(func() {
			defer func() { <-s.cancelling }()
			if wanted() {
				s.peer.Cancel(cause)
			}
		})
	default:
	}
}

// Status implements engine.Gate.
func (s *Session) Status() (columns, values []string) {
	access := s.access()
	plans, allowedUntil := s.describeGrants()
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
	return []string{"connection", "agent", "lock", "mode", "until", "writes", "plans", "session_until"},
		[]string{s.connection.Name, s.Client.Agent, lock, string(access.Mode), until, writes, plans, allowedUntil}
}

var modeSummaries = map[locks.Mode]string{
	locks.Supervised:      "wait for approval",
	locks.AutoAcceptEdits: "edits run; the rest wait for approval",
	locks.FullAccess:      "run; admin statements wait for approval",
}

// End has the session end, without waiting for it to.
func (s *Session) End(cause *engine.Denial) {
	s.withdraw(cause)
	s.ending.Do(func() { s.gate().background.Go(func() { s.peer.End(cause) }) })
}

// EndFor ends the session for an operator, and reports whether it has closed within a few seconds.
func (s *Session) EndFor(operator string) bool {
	s.End(errEnded)
	s.connection.RecordAction(operator, "sessions end", fmt.Sprintf("ended session %d of %s from %s", s.ID, s.Client.Agent, s.Address))
	return s.awaitClose()
}

// Close implements engine.Gate.
func (s *Session) Close() {
	s.tx.end(engine.RolledBack)
	s.memory.Give(s.memory.Used())
	c := s.connection
	c.mu.Lock()
	delete(c.sessions, s.ID)
	c.mu.Unlock()
	c.gate.sessions.Delete(s.ID)
	close(s.closed)
	c.gate.Changed()
}

// abort ends a session whose engine has panicked. Closing the client's socket needs nothing of that engine.
func (s *Session) abort(cause *engine.Denial) {
	s.withdraw(cause)
	_ = s.Client.Conn.Close()
}

// recoveringPeer is a Peer whose panic ends its own session, whichever goroutine called it.
type recoveringPeer struct {
	engine.Peer
	session *Session
}

func (p recoveringPeer) Cancel(cause *engine.Denial) {
	defer engine.RecoverPanic(p.session.log, p.session.abort)
	p.Peer.Cancel(cause)
}

func (p recoveringPeer) RollBack() {
	defer engine.RecoverPanic(p.session.log, p.session.abort)
	p.Peer.RollBack()
}

func (p recoveringPeer) End(cause *engine.Denial) {
	defer engine.RecoverPanic(p.session.log, p.session.abort)
	p.Peer.End(cause)
}

// Withdraw implements engine.Sibling.
func (p recoveringPeer) Withdraw() bool { return p.session.withdraw(engine.ErrCancelled) }
