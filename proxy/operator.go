package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/config"
	"writegate/internal/engine"
	"writegate/internal/operator/control"
	"writegate/internal/operator/history"
	"writegate/internal/store"
	"writegate/locks"
	"writegate/proxy/gate"
)

var _ control.Backend = (*Server)(nil)

// Config implements control.Backend.
func (s *Server) Config() *config.Config { return s.config() }

func (s *Server) find(name string) (*connection, error) {
	for _, c := range s.state.Load().connections {
		if c.Name == name {
			return c, nil
		}
	}
	return nil, fmt.Errorf("connection %q: %w; the proxy has %s", name, control.ErrNotFound, strings.Join(s.config().ConnectionNames(), ", "))
}

// Connections implements control.Backend.
func (s *Server) Connections() []control.Connection {
	pending := map[string]int{}
	for _, card := range s.Pending() {
		pending[card.Connection]++
	}
	list, connections := []control.Connection{}, s.state.Load().connections
	health, sessions := healthOf(connections), map[string]int{}
	grants := map[string][]locks.Grant{}
	for _, r := range s.askAll(question{Sessions: true}) {
		for _, session := range r.Sessions {
			sessions[session.Connection]++
		}
		for name, held := range r.Grants {
			grants[name] = append(grants[name], held...)
		}
	}
	for i, c := range connections {
		access := c.Access()
		if err := s.gate.Failure(); err != nil && access.Problem == "" {
			access.Problem = "writes cannot be recorded: " + err.Error()
		}
		list = append(list, control.Connection{
			Name: c.Name, Dialect: c.Upstream.Dialect, Listen: c.Settings().Listen,
			Locked: access.Locked, Until: access.Until, Mode: access.Mode, Problem: access.Problem,
			Approvers:  c.Settings().Approvers,
			UpstreamUp: health[i].Problem == "", UpstreamProblem: health[i].Problem,
			Rules: append([]locks.Rule{}, access.Rules...), Sessions: len(c.Sessions()) + sessions[c.Name], Pending: pending[c.Name],
			Grants: append(c.Grants(), grants[c.Name]...),
		})
	}
	return list
}

// Unlock implements control.Backend.
func (s *Server) Unlock(operator, name string, how control.Unlocking) error {
	c, err := s.find(name)
	if err != nil {
		return err
	}
	return c.UnlockFor(operator, how.Agent, how.Mode, how.Duration, how.Reason)
}

// Revoke implements control.Backend.
func (s *Server) Revoke(operator, name, id string) error {
	c, err := s.find(name)
	if err != nil {
		return err
	}
	if err = c.Revoke(operator, id); errors.Is(err, locks.ErrNoGrant) {
		if slices.ContainsFunc(s.askAll(question{Revoke: &revokeQuestion{operator, name, id}}), func(r reply) bool { return r.Found }) {
			return nil
		}
		return fmt.Errorf("grant %q of %s: %w; it may have ended", id, name, control.ErrNotFound)
	}
	return err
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
		locking.Go(func() error { return c.Lock(operator, "locked") })
	}
	return locking.Wait()
}

// SetMode implements control.Backend.
func (s *Server) SetMode(operator, name string, mode locks.Mode) error {
	c, err := s.find(name)
	if err != nil {
		return err
	}
	return c.SetMode(operator, mode)
}

// RemoveRule implements control.Backend.
func (s *Server) RemoveRule(operator, name, id string) error {
	c, err := s.find(name)
	if err != nil {
		return err
	}
	if err = c.RemoveRule(operator, id); errors.Is(err, locks.ErrNoRule) {
		return fmt.Errorf("rule %q of %s: %w", id, name, control.ErrNotFound)
	}
	return err
}

var phaseNames = map[engine.Phase]string{
	engine.Idle: "idle", engine.IdleInTransaction: "idle in transaction", engine.Running: "running", engine.Waiting: "held",
}

// Sessions implements control.Backend.
func (s *Server) Sessions() []control.Session {
	list := s.ownSessions()
	for _, r := range s.askAll(question{Sessions: true}) {
		list = append(list, r.Sessions...)
	}
	slices.SortFunc(list, func(a, b control.Session) int { return cmp.Compare(a.ID, b.ID) })
	return list
}

func (s *Server) ownSessions() []control.Session {
	list, proxy := []control.Session{}, ""
	if cluster := s.gate.Cluster(); cluster != nil {
		proxy = cluster.Self().Name
	}
	for _, c := range s.state.Load().connections {
		for _, session := range c.Sessions() {
			phase, since := session.Phase()
			list = append(list, control.Session{
				ID: session.ID, Connection: c.Name, Agent: session.Client.Agent, Client: session.Address, Started: session.Started.UTC(),
				State: phaseNames[phase], Since: since.UTC(), Uncommitted: session.Uncommitted(),
				Backend: session.Backend(), SQL: session.SQL(), Proxy: proxy,
			})
		}
	}
	return list
}

// EndSession implements control.Backend.
func (s *Server) EndSession(operator string, id uint64) error {
	for _, peer := range s.peers() {
		if peer.Number == gate.ProxyOf(id) {
			_, err := s.ask(peer.Owner, errandTime, question{EndSession: &endQuestion{operator, id}})
			return err
		}
	}
	return s.endOwnSession(operator, id)
}

func (s *Server) endOwnSession(operator string, id uint64) error {
	for _, session := range s.sessions() {
		switch {
		case session.ID != id:
		case session.EndFor(operator):
			return nil
		default:
			return fmt.Errorf("session %d is still ending; the database is slow to answer", id)
		}
	}
	return fmt.Errorf("session %d: %w", id, control.ErrNotFound)
}

// Pending implements control.Backend. While the store cannot be read there are none to decide on, and
// Connections says why.
func (s *Server) Pending() []activity.Entry {
	cards := s.gate.Cards()
	for _, c := range s.state.Load().connections {
		// A lock ends every card of its connection.
		access := c.Access()
		for i := range cards {
			card := &cards[i]
			until := access.For(card.Agent).Until
			if card.Connection == c.Name && (card.Access == nil || !card.Access.Lifts) && until != nil && card.Deadline != nil && until.Before(*card.Deadline) {
				card.Deadline, card.EndsWithLock = until, true
			}
		}
	}
	return cards
}

// Decide implements control.Backend.
func (s *Server) Decide(id string, decision approvals.Decision) error {
	c, request, err := s.findRequest(id)
	if err != nil {
		return err
	}
	return c.Decide(request, decision)
}

// Preview implements control.Backend.
func (s *Server) Preview(operator, id, sql string) (activity.Entry, error) {
	c, request, err := s.findRequest(id)
	if err != nil {
		return activity.Entry{}, err
	}
	if s.gate.HeldElsewhere(request) {
		r, err := s.ask(request.Owner, errandTime, question{Preview: &previewQuestion{operator, id, sql}})
		return r.Card, err
	}
	return c.PreviewEdit(request, operator, sql)
}

// Undo implements control.Backend.
func (s *Server) Undo(ctx context.Context, connection string, asked activity.Undo) (activity.Entry, error) {
	c, err := s.find(connection)
	if err != nil {
		return activity.Entry{}, err
	}
	return c.AskUndo(ctx, asked)
}

func (s *Server) findRequest(id string) (*connection, *approvals.Request, error) {
	request, err := s.parts.Store.Head(context.Background(), id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil, approvals.ErrNotPending
	}
	if err != nil {
		return nil, nil, err
	}
	c, err := s.find(request.Connection)
	if err != nil {
		return nil, nil, approvals.ErrNotPending
	}
	return c, request, nil
}

// Classify implements control.Backend.
func (s *Server) Classify(name, sql string) (*classify.Verdict, error) {
	c, err := s.find(name)
	if err != nil {
		return nil, err
	}
	return c.Classify(sql)
}

// History implements control.Backend.
func (s *Server) History() *history.History { return s.history }

// Changes implements control.Backend.
func (s *Server) Changes() (<-chan struct{}, func()) { return s.changes.subscribe() }
