package proxy

import (
	"errors"
	"net/http"
	"sync"

	"writegate/internal/config"
	"writegate/internal/operator/notify"
	"writegate/locks"
	"writegate/metrics"
	"writegate/proxy/gate"
)

// observe sets up what watches the proxy from outside.
func (s *Server) observe() {
	s.metrics = metrics.New(s.gauges)
	s.notifier = notify.New(s.parts.Log, func(name string) {
		if c, err := s.find(name); err == nil {
			c.Meter.NotificationFailures.Inc()
		}
	})
}

// Metrics serves /metrics, /healthz and /readyz.
func (s *Server) Metrics() http.Handler { return s.metrics.Handler(s.ready) }

// ready holds while reads can be served from some database. A failing log or one lost database is
// for alerts: taking the proxy out of service for those would stop the reads that still work.
func (s *Server) ready() error {
	if !s.listening.Load() || s.gate.Admitting().Err() != nil {
		return errors.New("the proxy is starting or stopping")
	}
	for _, health := range healthOf(s.state.Load().connections) {
		if health.Serving {
			return nil
		}
	}
	return errors.New("no database can be reached and logged in to; writegate status says why")
}

// healthOf asks all connections at once, since each may wait a moment for its database.
func healthOf(connections []*connection) []gate.Health {
	all := make([]gate.Health, len(connections))
	var asking sync.WaitGroup
	for i, c := range connections {
		asking.Go(func() { all[i] = c.Health() })
	}
	asking.Wait()
	return all
}

func (s *Server) gauges() (states []metrics.State) {
	current, cards, dropped := s.state.Load(), s.Pending(), s.parts.Trail.DroppedReads()
	agents := agentsByConnection(current.config)
	health := healthOf(current.connections)
	for i, c := range current.connections {
		access := c.Access()
		state := metrics.State{
			Connection: c.Name, Locked: access.Locked, Until: access.Until, Problem: access.Problem != "", Sessions: map[string]int{},
			UpstreamUp: health[i].Problem == "", LogFailing: s.gate.Failure() != nil, DroppedReads: dropped[c.Name],
		}
		state.Grants = map[metrics.Grant]int{}
		for _, agent := range agents[c.Name] {
			state.Sessions[agent] = 0
			for _, kind := range []locks.GrantKind{locks.AgentGrant, locks.PlanGrant, locks.SessionGrant} {
				state.Grants[metrics.Grant{Agent: agent, Kind: string(kind)}] = 0
			}
		}
		for _, grant := range c.Grants() {
			state.Grants[metrics.Grant{Agent: grant.Agent, Kind: string(grant.Kind)}]++
		}
		for _, session := range c.Sessions() {
			state.Sessions[session.Client.Agent]++
		}
		for _, card := range cards {
			if card.Connection != c.Name {
				continue
			}
			if state.Pending++; state.Pending == 1 {
				state.OldestPending = card.Time
			}
		}
		states = append(states, state)
	}
	return states
}

func agentsByConnection(cfg *config.Config) map[string][]string {
	agents := map[string][]string{}
	for name := range cfg.Connections {
		agents[name] = nil
		for _, agent := range cfg.Agents {
			if agent.MayUse(name) {
				agents[name] = append(agents[name], agent.Name)
			}
		}
	}
	return agents
}
