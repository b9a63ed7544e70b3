// Package proxy runs the listeners, the logins, reloads and the sweep. It decides nothing: package gate does.
package proxy

import (
	"context"
	"crypto/tls"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"writegate/classify"
	"writegate/internal/audit"
	"writegate/internal/config"
	"writegate/internal/engine"
	"writegate/internal/operator/history"
	"writegate/internal/operator/notify"
	"writegate/internal/store"
	"writegate/metrics"
	"writegate/proxy/gate"
)

// Parts is what a server is given to work with. The caller closes them after the server.
type Parts struct {
	Store store.Store
	Trail *audit.Trail
	// Engines makes the protocol for an upstream of each dialect.
	Engines map[classify.Dialect]func(config.Upstream, engine.Catalog) engine.Protocol
	Log     *slog.Logger
}

// Server is a running proxy.
type Server struct {
	parts    Parts
	gate     *gate.Gate
	history  *history.History
	metrics  *metrics.Metrics
	notifier *notify.Notifier
	changes  changes

	state atomic.Pointer[state]
	// reloading orders reloads and shutdown, and guards listeners.
	reloading sync.Mutex
	listeners map[string]*listener
	listening atomic.Bool

	stopSweeping                 context.CancelFunc
	accepting, clients, sweeping sync.WaitGroup

	// cancels has a place for each cancel that is being passed on to other proxies.
	cancels chan struct{}

	pendingLogins *pendingLogins
	guesses       *lru.Cache[string, guesses]
}

// New makes a server. The caller must then Close it, once.
func New(cfg *config.Config, parts Parts) (*Server, error) {
	certificate, err := cfg.Certificate()
	if err != nil {
		return nil, err
	}
	s := &Server{
		parts: parts, history: &history.History{Requests: parts.Store, Rows: parts.Store, Reads: parts.Trail},
		listeners: map[string]*listener{}, pendingLogins: newPendingLogins(), cancels: make(chan struct{}, maxCancels),
	}
	s.guesses, _ = lru.New[string, guesses](guessingHosts)
	s.observe()
	s.gate = gate.New(gate.Parts{
		Store: parts.Store, Trail: parts.Trail, Metrics: s.metrics, Notifier: s.notifier, Log: parts.Log,
		Config: s.config, Changed: s.changes.signal, Elsewhere: s.siblingElsewhere,
	})
	s.adopt(cfg, certificate, nil)
	s.attend()
	s.lockMovedSinceLastRun()
	s.noteDatabases()
	var ctx context.Context
	ctx, s.stopSweeping = context.WithCancel(context.Background())
	s.sweeping.Go(func() { s.sweep(ctx) })
	return s, nil
}

// Certificate is a TLS config that follows reloads of the listeners' certificate.
func (s *Server) Certificate() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &s.state.Load().tls.Certificates[0], nil },
	}
}

// Listen opens every connection's listener and starts to serve agents.
func (s *Server) Listen() error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	if err := s.bind(s.config()); err != nil {
		return err
	}
	s.serveListeners()
	s.listening.Store(true)
	return nil
}

// Close shuts down. Held calls are told to send their requests again. Running statements and open
// transactions have the grace period to finish, and are then rolled back.
func (s *Server) Close() {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	s.gate.StopAdmitting()
	s.closeListeners(func(string, *listener) bool { return true })
	s.accepting.Wait()
	for deadline := time.Now().Add(s.config().ShutdownGrace); ; time.Sleep(10 * time.Millisecond) {
		for _, session := range s.sessions() {
			if time.Now().Before(deadline) {
				session.Drain()
			} else {
				session.End(gate.ErrShutdown)
			}
		}
		if len(s.sessions()) == 0 {
			break
		}
	}
	s.clients.Wait()
	s.stopSweeping()
	s.sweeping.Wait()
	s.gate.Close()
	sending, done := context.WithTimeout(context.Background(), time.Second)
	defer done()
	s.notifier.Close(sending)
}

func (s *Server) sessions() (all []*gate.Session) {
	for _, c := range s.state.Load().connections {
		all = append(all, c.Sessions()...)
	}
	return all
}
