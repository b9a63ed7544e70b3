package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"time"

	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/socket"
)

const (
	// After a few wrong passwords from one host, each answer is later by a step, up to a limit.
	freeGuesses   = 3
	guessStep     = 100 * time.Millisecond
	maxGuessPause = 2 * time.Second
	guessMemory   = time.Minute
	guessingHosts = 1024
)

// entrance is one client's way in. It implements engine.Gate.
type entrance struct {
	connection *connection
	client     *metered
	// login ends at a shutdown, or when the client loses its place in the lobby.
	login      context.Context
	endLogin   context.CancelFunc
	leaveLobby func()
	password   string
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
		if c == nil {
			_ = client.Close()
			continue
		}
		e := c.newEntrance(socket.Wrap(client))
		s.clients.Go(e.serve)
	}
}

func (c *connection) newEntrance(client net.Conn) *entrance {
	e := &entrance{connection: c, client: &metered{Conn: client, meter: c.meter}}
	e.login, e.endLogin = context.WithCancel(c.server.admitting)
	e.leaveLobby = c.server.lobby.enter(func() {
		e.endLogin()
		_ = client.Close()
	})
	return e
}

func (e *entrance) serve() {
	defer func() {
		if failure := recover(); failure != nil {
			e.connection.reportPanic(failure)
		}
		e.leaveLobby()
		e.endLogin()
		_ = e.client.Close()
	}()
	e.connection.protocol.Serve(e.login, e.client, e)
}

// TLS implements engine.Gate.
func (e *entrance) TLS() (*tls.Config, bool) {
	state := e.connection.server.state.Load()
	return state.tls, state.config.RequiresTLS(e.connection.settings.Load().Listen)
}

// Password implements engine.Gate.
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

// LoginFailed implements engine.Gate.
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
	case <-e.login.Done():
	}
}

// UpstreamFailed implements engine.Gate.
func (e *entrance) UpstreamFailed(err error) {
	e.connection.meter.UpstreamErrors.Inc()
	e.Log().Error("the database failed", "upstream", e.connection.upstream, "error", err)
}

// Log implements engine.Gate.
func (e *entrance) Log() *slog.Logger {
	return e.connection.log.With("client", e.client.RemoteAddr().String())
}

// Open implements engine.Gate.
func (e *entrance) Open(agent string, peer engine.Peer) (engine.Session, *engine.Denial) {
	c := e.connection
	s := &session{
		connection: c, id: c.server.lastSession.Add(1), agent: agent, password: e.password,
		client: e.client, address: e.client.RemoteAddr().String(), started: time.Now(), closed: make(chan struct{}),
	}
	s.peer = containedPeer{peer, s}
	s.watch = watch{since: s.started, flow: e.client}
	s.meter = c.meter.Agent(agent)
	s.reads = c.server.recorder.Reads(activity.Source{
		Connection: c.name, Agent: agent, Dialect: c.upstream.Dialect, Session: s.id, Client: s.address, Database: c.upstream.Database,
	})
	if denial := c.enrol(s); denial != nil {
		return nil, denial
	}
	e.leaveLobby()
	c.server.changes.signal()
	return s, nil
}

func (c *connection) enrol(s *session) *engine.Denial {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch most := c.settings.Load().MaxSessions; {
	case c.server.admitting.Err() != nil:
		return errShutdown
	case c.retired || !s.stillValid():
		return errReconfigured
	case len(c.sessions) >= most:
		return engine.Deny(engine.TooManySessions, "connection %q already has its %d sessions; close one, or try again", c.name, most)
	}
	c.sessions[s.id] = s
	return nil
}

// stillValid reports whether the session's login would succeed under today's config.
func (s *session) stillValid() bool {
	agent, ok := s.server().config().Agents[s.agent]
	return ok && agent.MayUse(s.connection.name) && agent.Password == s.password
}
