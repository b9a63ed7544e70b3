// Package proxy runs the listeners and the sessions' lives, and is the gate: the one place that
// decides, for both protocols, whether a request passes, is refused or is held.
package proxy

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/config"
	"writegate/internal/engine"
	"writegate/internal/operator/notify"
	"writegate/locks"
	"writegate/metrics"
)

const (
	// largeRequestBytes is the memory that all requests over engine.SmallRequestBytes share.
	largeRequestBytes = 4 * engine.MaxRequestBytes
	// drainTime is how long a shutdown lets running statements finish.
	drainTime = 3 * time.Second
)

// Server is a running proxy.
type Server struct {
	log   *slog.Logger
	owner *flock.Flock
	locks locks.Store
	queue approvals.Queue
	// activity is the log as operators read it, and recorder as the gate writes it.
	activity *activity.Log
	recorder activity.Recorder
	metrics  *metrics.Metrics
	notifier *notify.Notifier
	changes  changes

	state atomic.Pointer[state]
	// reloading orders reloads and shutdown, and guards listeners.
	reloading sync.Mutex
	listeners map[string]*listener
	listening atomic.Bool

	// admitting ends when a shutdown starts, and ctx when its sessions have ended.
	admitting, ctx                 context.Context
	stopAdmitting, stop            context.CancelFunc
	accepting, clients, background sync.WaitGroup

	lastSession atomic.Uint64
	lobby       *lobby
	memory      *semaphore.Weighted
	parsing     sync.Mutex
	guesses     *lru.Cache[string, guesses]
}

// New takes the state directory for this process alone and opens what is in it. The caller must
// then call Run or Close, once.
func New(cfg *config.Config, log *slog.Logger) (*Server, error) {
	owner, err := claim(cfg.StateDir)
	if err != nil {
		return nil, err
	}
	s := &Server{
		log: log, owner: owner, locks: locks.Open(cfg.StateDir), listeners: map[string]*listener{},
		lobby: newLobby(), memory: semaphore.NewWeighted(largeRequestBytes),
	}
	certificate, err := cfg.Certificate()
	if err == nil {
		s.activity, err = activity.Open(cfg.StateDir, log)
	}
	if err != nil {
		_ = owner.Close()
		return nil, err
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.admitting, s.stopAdmitting = context.WithCancel(s.ctx)
	s.queue, s.recorder = approvals.NewMemory(s.changes.signal), s.activity
	s.guesses, _ = lru.New[string, guesses](guessingHosts)
	s.observe()
	for _, c := range s.adopt(cfg, certificate, nil).connections {
		if c.seen.Problem != "" {
			c.log.Error("the connection is locked", "problem", c.seen.Problem)
		}
	}
	s.lockMovedSinceLastRun()
	s.noteDatabases()
	s.background.Go(func() { s.sweep(s.ctx) })
	return s, nil
}

func claim(stateDir string) (*flock.Flock, error) {
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return nil, fmt.Errorf("state_dir: %w", err)
	}
	owner := flock.New(filepath.Join(stateDir, "proxy.lock"))
	if locked, err := owner.TryLock(); err != nil {
		return nil, fmt.Errorf("state_dir: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("another writegate is already using the state directory %s; stop it, or give this one its own state_dir", stateDir)
	}
	return owner, nil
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

// Run waits for ctx to end, and then closes the server.
func (s *Server) Run(ctx context.Context) error {
	<-ctx.Done()
	return s.Close()
}

// Close shuts down: held requests are denied, running statements get a moment to finish, and
// uncommitted writes are rolled back.
func (s *Server) Close() error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	s.stopAdmitting()
	s.closeListeners(func(string, *listener) bool { return true })
	s.accepting.Wait()
	for deadline := time.Now().Add(drainTime); ; time.Sleep(10 * time.Millisecond) {
		sessions := s.sessions()
		if time.Now().Before(deadline) {
			sessions = slices.DeleteFunc(sessions, func(session *session) bool { return phaseOf(session.phase.Load()) == engine.Running })
		}
		for _, session := range sessions {
			session.end(errShutdown)
		}
		if len(s.sessions()) == 0 {
			break
		}
	}
	s.clients.Wait()
	s.stop()
	s.background.Wait()
	sending, done := context.WithTimeout(context.Background(), time.Second)
	defer done()
	s.notifier.Close(sending)
	defer s.owner.Close()
	return s.activity.Close()
}
