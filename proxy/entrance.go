package proxy

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"writegate/internal/activity"
	"writegate/internal/socket"
	"writegate/metrics"
	"writegate/wire"
)

const (
	// maxLogins bounds the clients that are connected and have not logged in.
	maxLogins = 4096
	// After a few wrong passwords from one host, each answer is later by a step, up to a limit.
	freeGuesses   = 3
	guessStep     = 100 * time.Millisecond
	maxGuessPause = 2 * time.Second
	guessMemory   = time.Minute
	guessingHosts = 1024
)

// entrance is one client's way in. It implements wire.Gate.
type entrance struct {
	connection *connection
	client     net.Conn
	// loggedIn gives up the client's place among the logins.
	loggedIn func()
	password string
}

// accept serves a listener until it is closed. Its clients go to whichever connection has its address then.
func (s *Server) accept(address string, listener net.Listener) {
	for {
		client, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			// Most likely descriptors have run out, and will be given back.
			s.log.Error("a client could not be accepted", "listen", address, "error", err)
			time.Sleep(sweepInterval)
			continue
		}
		c := s.state.Load().listening[address]
		if c == nil || !s.logins.TryAcquire(1) {
			_ = client.Close()
			continue
		}
		s.clients.Go(func() { c.serve(socket.Wrap(client)) })
	}
}

func (c *connection) serve(client net.Conn) {
	e := &entrance{connection: c, client: client, loggedIn: sync.OnceFunc(func() { c.server.logins.Release(1) })}
	defer func() {
		if failure := recover(); failure != nil {
			c.log.Error("panic in a session", "panic", failure, "stack", string(debug.Stack()))
		}
		e.loggedIn()
		_ = client.Close()
	}()
	c.protocol.Serve(c.server.admitting, &metered{client, c.meter}, e)
}

// TLS implements wire.Gate.
func (e *entrance) TLS() (*tls.Config, bool) {
	state := e.connection.server.state.Load()
	return state.tls, state.config.RequiresTLS(e.connection.settings.Load().Listen)
}

// Password implements wire.Gate.
func (e *entrance) Password(name string) (string, bool) {
	agent, ok := e.connection.server.config().Agents[name]
	if !ok || !agent.MayUse(e.connection.name) {
		return "", false
	}
	e.password = agent.Password
	return agent.Password, true
}

// guesses counts a host's recent wrong passwords.
type guesses struct {
	count int
	last  time.Time
}

// LoginFailed implements wire.Gate.
func (e *entrance) LoginFailed(name string) {
	c := e.connection
	if _, known := c.server.config().Agents[name]; !known {
		name = "(no such agent)" // it may be a password in the wrong field
	}
	c.meter.LoginFailures.Inc()
	e.Log().Warn("login failed", "agent", name)

	host, _, _ := net.SplitHostPort(e.client.RemoteAddr().String())
	recent, _ := c.server.guesses.Get(host)
	if time.Since(recent.last) > guessMemory {
		recent.count = 0
	}
	c.server.guesses.Add(host, guesses{recent.count + 1, time.Now()})
	select {
	case <-time.After(min(time.Duration(recent.count-freeGuesses)*guessStep, maxGuessPause)):
	case <-c.server.admitting.Done():
	}
}

// UpstreamFailed implements wire.Gate.
func (e *entrance) UpstreamFailed(err error) {
	e.connection.meter.UpstreamErrors.Inc()
	e.Log().Error("the database failed", "upstream", e.connection.upstream, "error", err)
}

// Log implements wire.Gate.
func (e *entrance) Log() *slog.Logger {
	return e.connection.log.With("client", e.client.RemoteAddr().String())
}

// Open implements wire.Gate.
func (e *entrance) Open(agent string, peer wire.Peer) (wire.Session, *wire.Denial) {
	c := e.connection
	s := &session{
		connection: c, id: c.server.lastSession.Add(1), agent: agent, password: e.password,
		client: e.client, address: e.client.RemoteAddr().String(), started: time.Now(), peer: peer, closed: make(chan struct{}),
	}
	s.watch.since = s.started
	s.meter = c.meter.Agent(agent)
	s.reads = c.server.activity.Reads(activity.Source{
		Connection: c.name, Agent: agent, Dialect: c.upstream.Dialect, Session: s.id, Client: s.address, Database: c.upstream.Database,
	})
	if denial := c.enrol(s); denial != nil {
		return nil, denial
	}
	e.loggedIn()
	c.server.changes.signal()
	return s, nil
}

func (c *connection) enrol(s *session) *wire.Denial {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch most := c.settings.Load().MaxSessions; {
	case c.server.admitting.Err() != nil:
		return errShutdown
	case c.retired || !s.stillValid():
		return errReconfigured
	case len(c.sessions) >= most:
		return wire.Deny(wire.TooManySessions, "connection %q already has its %d sessions; close one, or try again", c.name, most)
	}
	c.sessions[s.id] = s
	return nil
}

// stillValid reports whether the session's login would succeed under today's config.
func (s *session) stillValid() bool {
	agent, ok := s.server().config().Agents[s.agent]
	return ok && agent.MayUse(s.connection.name) && agent.Password == s.password
}

// metered counts a client's bytes.
type metered struct {
	net.Conn
	meter *metrics.Connection
}

func (m *metered) Read(b []byte) (int, error) {
	n, err := m.Conn.Read(b)
	m.meter.BytesIn.Add(float64(n))
	return n, err
}

func (m *metered) Write(b []byte) (int, error) {
	n, err := m.Conn.Write(b)
	m.meter.BytesOut.Add(float64(n))
	return n, err
}

// NetConn lets socket.Gone see through.
func (m *metered) NetConn() net.Conn { return m.Conn }
