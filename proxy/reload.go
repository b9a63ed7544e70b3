package proxy

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"

	"writegate/internal/config"
	"writegate/internal/engine"
	"writegate/proxy/gate"
)

// connection is a database's gate, and the protocol that its clients speak.
type connection struct {
	*gate.Connection
	protocol engine.Protocol
	// shared says that a shared store has been told which database this is.
	shared atomic.Bool
}

// state is all that a reload replaces. It never changes.
type state struct {
	config *config.Config
	tls    *tls.Config
	// connections is in order of name; listening has them by address.
	connections []*connection
	listening   map[string]*connection
}

func (s *Server) config() *config.Config { return s.state.Load().config }

// Reload takes a new config, whole or not at all. Sessions end if their agent or database is no longer the same.
func (s *Server) Reload(cfg *config.Config) error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	before := s.state.Load()
	switch old := before.config; {
	case s.gate.Admitting().Err() != nil:
		return errors.New("the proxy is shutting down")
	case cfg.StateDir != old.StateDir, cfg.ConsoleListen != old.ConsoleListen, cfg.MetricsListen != old.MetricsListen:
		return errors.New("state_dir, console_listen and metrics_listen change only at a restart")
	case (cfg.Store == nil) != (old.Store == nil), cfg.Store != nil && !cfg.Store.Equal(*old.Store):
		return errors.New("store changes only at a restart")
	}
	certificate, err := cfg.Certificate()
	if err != nil {
		return err
	}
	if err := s.bind(cfg); err != nil {
		return err
	}
	for _, c := range before.connections {
		if settings, ok := cfg.Connections[c.Name]; !ok || databaseOf(settings.Upstream) != databaseOf(c.Upstream) {
			c.lockMoved("a reload changed its database")
		}
	}
	after := s.adopt(cfg, certificate, before.connections)
	s.noteDatabases()
	s.serveListeners()

	for _, c := range before.connections {
		if !slices.Contains(after.connections, c) {
			c.Retire()
		}
	}
	for _, c := range after.connections {
		c.Reconsider()
	}
	return nil
}

// adopt puts a config in force, keeping the connections whose upstream it leaves alone.
func (s *Server) adopt(cfg *config.Config, certificate tls.Certificate, existing []*connection) *state {
	next := &state{
		config: cfg, listening: map[string]*connection{},
		tls: &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12},
	}
	s.metrics.Configure(agentsByConnection(cfg))
	s.notifier.Configure(cfg)
	for _, name := range cfg.ConnectionNames() {
		settings := cfg.Connections[name]
		var c *connection
		if i := slices.IndexFunc(existing, func(c *connection) bool { return c.Name == name && c.Upstream.Equal(settings.Upstream) }); i >= 0 {
			c = existing[i]
			c.Configure(settings)
		} else {
			c = &connection{Connection: s.gate.NewConnection(settings)}
			c.protocol = s.parts.Engines[c.Upstream.Dialect](c.Upstream, c.Connection)
		}
		next.connections, next.listening[settings.Listen] = append(next.connections, c), c
	}
	s.state.Store(next)
	return next
}

// listener is a bound address. It accepts once serving.
type listener struct {
	net.Listener
	serving bool
}

// bind opens the listeners that a config adds: all of them, or none.
func (s *Server) bind(cfg *config.Config) error {
	for _, name := range cfg.ConnectionNames() {
		address := cfg.Connections[name].Listen
		if s.listeners[address] != nil {
			continue
		}
		bound, err := net.Listen("tcp", address)
		if err != nil {
			s.closeListeners(func(_ string, l *listener) bool { return !l.serving })
			return fmt.Errorf("connection %q cannot listen: %w", name, err)
		}
		s.listeners[address] = &listener{Listener: bound}
	}
	return nil
}

// serveListeners starts the listeners that the config in force names, and closes the rest.
func (s *Server) serveListeners() {
	listening := s.state.Load().listening
	s.closeListeners(func(address string, _ *listener) bool { return listening[address] == nil })
	for address, l := range s.listeners {
		if !l.serving {
			l.serving = true
			c := listening[address]
			c.Log.Info("listening", "address", address, "upstream", c.Upstream, "access", gate.DescribeAccess(c.Access()))
			s.accepting.Go(func() { s.accept(address, l) })
		}
	}
}

func (s *Server) closeListeners(which func(address string, l *listener) bool) {
	for address, l := range s.listeners {
		if which(address, l) {
			_ = l.Close()
			delete(s.listeners, address)
		}
	}
}
