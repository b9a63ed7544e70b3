package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/catalog"
	"writegate/internal/operator/control"
	"writegate/locks"
)

var _ control.Backend = (*Server)(nil)

// Operator implements control.Backend.
func (s *Server) Operator(token string) (string, bool) { return s.config().Operator(token) }

func (s *Server) find(name string) (*connection, error) {
	for _, c := range s.state.Load().connections {
		if c.name == name {
			return c, nil
		}
	}
	return nil, fmt.Errorf("connection %q: %w; the proxy has %s", name, control.ErrNotFound, strings.Join(s.config().ConnectionNames(), ", "))
}

// Connections implements control.Backend.
func (s *Server) Connections() []control.Connection {
	pending := map[string]int{}
	for _, card := range s.queue.List() {
		pending[card.Connection]++
	}
	list := []control.Connection{}
	for _, c := range s.state.Load().connections {
		access := c.access()
		if err := s.activity.Health().Err; err != nil && access.Problem == "" {
			access.Problem = "writes cannot be recorded: " + err.Error()
		}
		list = append(list, control.Connection{
			Name: c.name, Dialect: c.upstream.Dialect, Listen: c.settings.Load().Listen,
			Locked: access.Locked, Until: access.Until, Mode: access.Mode, Problem: access.Problem,
			Rules: append([]locks.Rule{}, access.Rules...), Sessions: len(c.open()), Pending: pending[c.name],
		})
	}
	return list
}

// Unlock implements control.Backend.
func (s *Server) Unlock(operator, name string, mode locks.Mode, duration time.Duration) error {
	c, err := s.find(name)
	if err != nil {
		return err
	}
	if duration <= 0 {
		return errors.New("a lock is lifted for a time, which must be more than zero")
	}
	until := time.Now().Add(duration).UTC()
	reason := fmt.Sprintf("lifted for %s in %s mode", duration, mode)
	return c.widen(operator, "unlock", reason, func() error { return s.locks.Unlock(name, mode, until) })
}

// Lock implements control.Backend.
func (s *Server) Lock(operator, name string) error {
	connections := s.state.Load().connections
	if name != "" {
		c, err := s.find(name)
		if err != nil {
			return err
		}
		connections = []*connection{c}
	}
	// No connection waits for another's rollbacks.
	var locking errgroup.Group
	for _, c := range connections {
		locking.Go(func() error { return c.lock(operator, "locked") })
	}
	return locking.Wait()
}

func (c *connection) lock(operator, reason string) error {
	defer c.recordAction(operator, "lock", reason)
	return c.change(operator, func() error { return c.server.locks.Lock(c.name) })
}

// SetMode implements control.Backend.
func (s *Server) SetMode(operator, name string, mode locks.Mode) error {
	c, err := s.find(name)
	if err != nil {
		return err
	}
	return c.widen(operator, "mode", "set the mode to "+string(mode), func() error { return s.locks.SetMode(name, mode) })
}

// RemoveRule implements control.Backend.
func (s *Server) RemoveRule(operator, name, id string) error {
	c, err := s.find(name)
	if err != nil {
		return err
	}
	return c.change(operator, func() error {
		rule, err := s.locks.RemoveRule(name, id)
		if errors.Is(err, locks.ErrNoRule) {
			return fmt.Errorf("rule %q of %s: %w", id, name, control.ErrNotFound)
		}
		if err == nil {
			c.recordAction(operator, "allow remove", fmt.Sprintf("no longer allows [%s, %s] %s", rule.Agent, rule.Mode, rule.Statement))
		}
		return err
	})
}

func (s *Server) sessions() (all []*session) {
	for _, c := range s.state.Load().connections {
		all = append(all, c.open()...)
	}
	slices.SortFunc(all, func(a, b *session) int { return cmp.Compare(a.id, b.id) })
	return all
}

// Sessions implements control.Backend.
func (s *Server) Sessions() []control.Session {
	list := []control.Session{}
	for _, session := range s.sessions() {
		list = append(list, session.describe())
	}
	return list
}

// EndSession implements control.Backend.
func (s *Server) EndSession(operator string, id uint64) error {
	for _, session := range s.sessions() {
		if session.id != id {
			continue
		}
		session.end(errEnded)
		session.connection.recordAction(operator, "sessions end", fmt.Sprintf("ended session %d of %s from %s", id, session.agent, session.address))
		select {
		case <-session.closed:
			return nil
		case <-time.After(rollbackTime):
			return fmt.Errorf("session %d is still ending; the database is slow to answer", id)
		}
	}
	return fmt.Errorf("session %d: %w", id, control.ErrNotFound)
}

// Pending implements control.Backend.
func (s *Server) Pending() []activity.Entry { return s.queue.List() }

// Decide implements control.Backend.
func (s *Server) Decide(id string, decision approvals.Decision) error {
	return s.queue.Decide(id, decision)
}

// Classify implements control.Backend.
func (s *Server) Classify(name, sql string) (*classify.Verdict, error) {
	c, err := s.find(name)
	if err != nil {
		return nil, err
	}
	ctx, done := context.WithTimeout(c.server.ctx, refreshTime)
	defer done()
	c.catalog.Load().Locate(ctx)
	verdict, _ := c.classify(catalog.Latest, sql, classify.Env{Database: c.upstream.Database, Charset: "utf8mb4"})
	if verdict == unproven {
		return nil, errNoCatalog
	}
	return verdict, nil
}

// Activity implements control.Backend.
func (s *Server) Activity() *activity.Log { return s.activity }

// Changes implements control.Backend.
func (s *Server) Changes() (<-chan struct{}, func()) { return s.changes.subscribe() }
