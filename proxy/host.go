package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"time"

	"writegate/internal/engine"
	"writegate/internal/socket"
	"writegate/proxy/gate"
)

const (
	// After a few wrong passwords from one host, each answer is later by a step, up to a limit.
	freeGuesses   = 3
	guessStep     = 100 * time.Millisecond
	maxGuessPause = 2 * time.Second
	guessMemory   = time.Minute
	guessingHosts = 1024
)

// host is the proxy as one client's engine sees it. It implements engine.Host.
type host struct {
	server     *Server
	connection *connection
	client     *metered
	// login ends at a shutdown, or when the client loses its place among the pending logins.
	login       context.Context
	endLogin    context.CancelFunc
	stopPending func()
	password    string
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
			s.parts.Log.Error("a client could not be accepted", "listen", address, "error", err)
			time.Sleep(sweepInterval)
			continue
		}
		c := s.state.Load().listening[address]
		if c == nil {
			_ = client.Close()
			continue
		}
		s.clients.Go(s.newHost(c, socket.Wrap(client)).serve)
	}
}

func (s *Server) newHost(c *connection, client net.Conn) *host {
	h := &host{server: s, connection: c, client: &metered{Conn: client, meter: c.Meter}}
	h.login, h.endLogin = context.WithCancel(s.gate.Admitting())
	h.stopPending = s.pendingLogins.enter(func() {
		h.endLogin()
		_ = client.Close()
	})
	return h
}

func (h *host) serve() {
	defer func() {
		h.stopPending()
		h.endLogin()
		_ = h.client.Close()
	}()
	defer engine.RecoverPanic(h.Log, func(*engine.Denial) {})
	h.connection.protocol.Serve(h.login, h.client, h)
}

// TLS implements engine.Host.
func (h *host) TLS() (*tls.Config, bool) {
	state := h.server.state.Load()
	return state.tls, state.config.RequiresTLS(h.connection.Settings().Listen)
}

// Password implements engine.Host.
func (h *host) Password(name string) (string, bool) {
	agent, ok := h.server.config().Agents[name]
	if !ok || !agent.MayUse(h.connection.Name) {
		return "", false
	}
	h.password = agent.Password
	return agent.Password, true
}

// guesses counts a client machine's recent wrong passwords.
type guesses struct {
	count int
	last  time.Time
}

// LoginFailed implements engine.Host.
func (h *host) LoginFailed(name string) {
	if _, known := h.server.config().Agents[name]; !known {
		name = "(no such agent)" // it may be a password in the wrong field
	}
	h.connection.Meter.LoginFailures.Inc()
	h.Log().Warn("login failed", "agent", name)

	machine, _, _ := net.SplitHostPort(h.client.RemoteAddr().String())
	recent, _ := h.server.guesses.Get(machine)
	if time.Since(recent.last) > guessMemory {
		recent.count = 0
	}
	h.server.guesses.Add(machine, guesses{recent.count + 1, time.Now()})
	select {
	case <-time.After(min(time.Duration(recent.count-freeGuesses)*guessStep, maxGuessPause)):
	case <-h.login.Done():
	}
}

// UpstreamFailed implements engine.Host.
func (h *host) UpstreamFailed(err error) {
	h.connection.Meter.UpstreamErrors.Inc()
	h.Log().Error("the database failed", "upstream", h.connection.Upstream, "error", err)
}

// Log implements engine.Host.
func (h *host) Log() *slog.Logger {
	return h.connection.Log.With("client", h.client.RemoteAddr().String())
}

// Open implements engine.Host.
func (h *host) Open(agent string, peer engine.Peer) (*engine.Session, *engine.Denial) {
	session, denial := h.connection.Open(gate.Client{Agent: agent, Password: h.password, Conn: h.client, Writes: &h.client.writes}, peer)
	if denial == nil {
		h.stopPending()
	}
	return session, denial
}
