package gate

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"writegate/classify"
	"writegate/internal/contention"
	"writegate/internal/engine"
)

const (
	// lookInterval spaces the looks at a database's lock waits. InnoDB refreshes its list only if nobody has
	// read it for 100 ms.
	lookInterval = 250 * time.Millisecond
	// lookRetryTime is the pause after a look has failed.
	lookRetryTime = 5 * time.Second
	// monitorTime bounds a question on a side connection, with its login.
	monitorTime = 3 * time.Second
	// monitorLinger is how long a side connection outlasts its last use.
	monitorLinger = 5 * time.Second
)

// lookout watches who waits for a connection's sessions. It looks only while one of them could be in the way.
type lookout struct {
	// due is when the sweep may next start a look. busy is set during one.
	due  atomic.Int64
	busy atomic.Bool
	// connected says that there may be a monitor to close.
	connected atomic.Bool

	// mu is held during a look.
	mu sync.Mutex
	// monitors has a side connection for each server that is being watched.
	monitors map[string]*contention.Monitor
	used     time.Time
	// trouble is the last that was logged.
	trouble string
}

// obstruction is what the looks have seen of one session. Only waiters is read outside a look.
type obstruction struct {
	// waiters are the sessions from outside the proxy that wait for it.
	waiters atomic.Pointer[[]contention.Wait]
	seen    time.Time
	// blocked is how long it has been idle or held, with some waiter all along.
	blocked time.Duration
	// queued is when its statement was first seen waiting for a lock that queues others.
	queued    time.Time
	statement uint64
}

// resting reports whether the session is idle or held, and may have locks.
func (s *Session) resting() bool {
	switch phaseOf(s.phase.Load()) {
	case engine.IdleInTransaction:
		return true
	case engine.Waiting:
		return s.inTransaction.Load() || s.tx.size() > 0 || s.tx.mayHoldState()
	case engine.Idle:
		return s.tx.mayHoldState()
	default:
		return false
	}
}

func (s *Session) mayObstruct() bool {
	return s.Backend() != 0 && (s.resting() || s.doing.running() != classify.Read)
}

func (t *Tx) mayHoldState() (holds bool) {
	t.locked(func() { holds = t.holdsState })
	return holds
}

// lookOut starts a look if one is due and wanted. The sweep calls it.
func (c *Connection) lookOut(sessions []*Session, now time.Time) {
	l := &c.lookout
	if l.busy.Load() || now.UnixNano() < l.due.Load() {
		return
	}
	wanted := c.Settings().MaxBlocking > 0 && slices.ContainsFunc(sessions, (*Session).mayObstruct)
	if !wanted && !l.connected.Load() {
		return
	}
	l.busy.Store(true)
	c.gate.background.Go(func() {
		defer l.busy.Store(false)
		pause := lookInterval
		if !c.look(sessions) {
			pause = lookRetryTime
		}
		l.due.Store(time.Now().Add(pause).UnixNano())
	})
}

// look asks each server who waits, and has the sessions yield. It reports whether all of them answered.
func (c *Connection) look(sessions []*Session) (answered bool) {
	l := &c.lookout
	l.mu.Lock()
	defer l.mu.Unlock()
	limit := c.Settings().MaxBlocking
	waiters, queued, looked := map[*Session][]contention.Wait{}, map[*Session]bool{}, map[string]bool{}
	answered = true
	for _, s := range sessions {
		if server := s.server(); limit > 0 && !looked[server] && s.mayObstruct() {
			looked[server] = true
			answered = c.monitor(server, func(ctx context.Context, m *contention.Monitor) error {
				waits, unseen, err := m.Waits(ctx)
				c.noteTrouble("max_blocking cannot see all who wait for an agent's locks", unseen)
				c.attribute(server, waits, waiters, queued)
				return err
			}) && answered
		}
	}
	now := time.Now()
	for _, s := range sessions {
		s.yield(waiters[s], queued[s], limit, now)
	}
	if now.Sub(l.used) > monitorLinger {
		l.closeMonitors()
	}
	return answered
}

// monitor runs work on a server's side connection, and reports whether it could. The caller holds the lookout's mutex.
func (c *Connection) monitor(server string, work func(context.Context, *contention.Monitor) error) bool {
	l := &c.lookout
	ctx, done := context.WithTimeout(c.gate.admitting, monitorTime)
	defer done()
	var err error
	m := l.monitors[server]
	if m == nil {
		m, err = contention.Open(ctx, c.Upstream, server)
	}
	if err == nil {
		if err = work(ctx, m); err != nil {
			m.Close()
		}
	}
	if err != nil {
		delete(l.monitors, server)
		c.noteTrouble("max_blocking cannot ask the database who waits for an agent's locks", err)
		return false
	}
	l.monitors[server], l.used = m, time.Now()
	l.connected.Store(true)
	return true
}

func (c *Connection) noteTrouble(message string, err error) {
	if l := &c.lookout; err != nil && l.trouble != message && c.gate.admitting.Err() == nil {
		l.trouble = message
		c.Log.Warn(message, "error", err)
	}
}

func (l *lookout) closeMonitors() {
	for server, m := range l.monitors {
		m.Close()
		delete(l.monitors, server)
	}
	l.connected.Store(false)
}

func (l *lookout) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closeMonitors()
}

// attribute notes which of the proxy's sessions each outsider waits for, directly or behind other waiters,
// and which of them wait for a lock that queues others.
func (c *Connection) attribute(server string, waits []contention.Wait, waiters map[*Session][]contention.Wait, queued map[*Session]bool) {
	if len(waits) == 0 {
		return
	}
	own, writing := map[uint64]*Session{}, 0
	for s := range c.gate.allSessions {
		if id := s.Backend(); id != 0 && s.server() == server {
			own[id] = s
			if s.doing.running() != classify.Read {
				writing++
			}
		}
	}
	blockers := map[uint64][]uint64{}
	var outsiders []contention.Wait
	for _, wait := range waits {
		if wait.Backend == 0 && writing > 0 {
			writing-- // this nameless waiter may be the proxy's own
			continue
		}
		if s := own[wait.Backend]; s != nil {
			queued[s] = queued[s] || wait.Queues
		} else if _, listed := blockers[wait.Backend]; !listed {
			outsiders = append(outsiders, wait)
		}
		blockers[wait.Backend] = slices.Concat(blockers[wait.Backend], wait.Blockers, suspects(wait, own))
	}
	for _, wait := range outsiders {
		reached := map[uint64]bool{wait.Backend: true}
		for next := slices.Clone(blockers[wait.Backend]); len(next) > 0; next = next[1:] {
			if id := next[0]; id != 0 && !reached[id] {
				reached[id], next = true, append(next, blockers[id]...)
				if s := own[id]; s != nil {
					waiters[s] = append(waiters[s], wait)
				}
			}
		}
	}
}

// suspects lists the sessions that may hold a lock whose holder the server does not name.
func suspects(wait contention.Wait, own map[uint64]*Session) (backends []uint64) {
	if wait.Unnamed == contention.NoLock {
		return nil
	}
	for id, s := range own {
		switch {
		case id == wait.Backend:
		case wait.Unnamed == contention.RowLock && s.tx.size() > 0,
			wait.Unnamed == contention.NameLock && (s.tx.mayHoldState() || s.inTransaction.Load() && s.doing.mayHaveUsed(s.exclusiveTables(wait.SQL))):
			backends = append(backends, id)
		}
	}
	return backends
}

// exclusiveTables lists the tables that an outsider's statement needs for itself. A read or an edit has none: it
// waits only for a lock that was asked for outright, or behind a schema change.
func (s *Session) exclusiveTables(sql string) (tables []string) {
	snapshot := s.catalog().Current()
	if snapshot == nil {
		return nil
	}
	for _, statement := range snapshot.Classify(sql, classify.Env{Database: s.connection.Upstream.Database, Charset: "utf8mb4"}).Statements {
		if statement.Kind > classify.Edit || statement.HoldsState() {
			tables = append(tables, statement.Tables...)
		}
	}
	return tables
}

// yield takes in what a look found, and gets the session out of the way once it is past the limit.
func (s *Session) yield(waiters []contention.Wait, queued bool, limit time.Duration, now time.Time) {
	o := &s.obstruction
	before := o.waiters.Swap(&waiters)
	had := before != nil && len(*before) > 0
	if had && len(*before) != len(waiters) || !had && len(waiters) > 0 {
		s.gate().Changed()
	}
	switch {
	case len(waiters) == 0 || !had:
		o.blocked = 0
	case s.resting():
		o.blocked += min(now.Sub(o.seen), 4*lookInterval)
	}
	o.seen = now
	if len(waiters) > 0 && o.blocked >= limit {
		o.blocked = 0
		s.stepAside(limit)
	}

	statement := s.doing.statements.Load()
	switch {
	case !queued || s.doing.running() <= classify.Edit:
		o.queued = time.Time{}
	case o.queued.IsZero() || o.statement != statement:
		o.queued, o.statement = now, statement
	case now.Sub(o.queued) >= limit+cancelTime:
		s.End(engine.Deny(engine.Cancelled, "the statement waited past max_blocking (%s) for a lock and could not be cancelled, "+
			"so the session was ended; connect again", limit))
	case now.Sub(o.queued) >= limit:
		cause := engine.Deny(engine.Cancelled, "the statement waited for a lock past max_blocking (%s), and the application would queue "+
			"behind it, so it was cancelled. Send it again when the table is less busy", limit)
		s.cancelInBackground(cause, func() bool { return s.doing.statements.Load() == statement && s.doing.running() != classify.Read })
	}
}

// stepAside rolls back a session that is idle or held, and ends it if it may have a lock that would outlast that.
func (s *Session) stepAside(limit time.Duration) {
	t := &s.tx
	t.mu.Lock()
	defer t.mu.Unlock()
	state := t.state()
	if phaseOf(s.phase.Load()) == engine.Running || state == engine.TxCommitting {
		return
	}
	const kept = "this session kept the application waiting for a lock past max_blocking (%s), so "
	outcome := "its transaction was rolled back"
	if lasting := t.lasting(); lasting != "" {
		outcome = undoneText(lasting)
	}
	s.log().Warn("a session kept the application waiting, and is rolled back", "session", s.ID, "agent", s.Client.Agent)
	if t.holdsState || state >= engine.TxRevoked {
		s.End(engine.Deny(engine.IdleTooLong, kept+"it was ended and %s; connect again", limit, outcome))
		return
	}
	cause := engine.Deny(engine.Aborted, kept+"%s; end it with ROLLBACK, and keep transactions short", limit, outcome)
	t.revokeFor(cause)
	s.withdraw(cause)
	t.inBackground(s.rollBack)
}
