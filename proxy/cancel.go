package proxy

import (
	"writegate/internal/engine"
)

// Behind a balancer, a client's cancel may come to any proxy.

// maxCancels bounds the cancels that are being passed on. They need no login, so a flood must not reach the store.
const maxCancels = 4

type cancelQuestion struct {
	Connection string
	Key        []byte
}

// PassOnCancel implements engine.Host.
func (h *host) PassOnCancel(key []byte) {
	select {
	case h.server.cancels <- struct{}{}:
		h.server.askAll(question{Cancel: &cancelQuestion{h.connection.Name, key}})
		<-h.server.cancels
	case <-h.login.Done():
	}
}

// ProxyNumber implements engine.Host.
func (h *host) ProxyNumber() uint64 {
	if cluster := h.server.gate.Cluster(); cluster != nil {
		return cluster.Self().Number
	}
	return 0
}

func (s *Server) cancelHere(q *cancelQuestion) bool {
	c, err := s.find(q.Connection)
	if err != nil {
		return false
	}
	canceller, ok := c.protocol.(engine.Canceller)
	return ok && canceller.Cancel(q.Key)
}

// siblingQuestion looks for an agent's session, and may act on it.
type siblingQuestion struct {
	Connection, Agent string
	ID                uint64
	Action            siblingAction
	Cause             *engine.Denial
}

type siblingAction uint8

const (
	findSibling siblingAction = iota
	withdrawSibling
	cancelSibling
	endSibling
)

func (s *Server) reachSibling(q *siblingQuestion) bool {
	c, err := s.find(q.Connection)
	if err != nil {
		return false
	}
	sibling := c.SessionOf(q.Agent, q.ID)
	switch {
	case sibling == nil:
		return false
	case q.Action == withdrawSibling:
		return sibling.Withdraw()
	case q.Action == cancelSibling:
		sibling.Cancel(q.Cause)
	case q.Action == endSibling && q.Cause != nil:
		sibling.End(q.Cause)
	}
	return true
}

// siblingElsewhere finds an agent's session on another proxy, or gives nil.
func (s *Server) siblingElsewhere(connection, agent string, id uint64) engine.Sibling {
	sought := siblingQuestion{Connection: connection, Agent: agent, ID: id}
	for _, r := range s.askAll(question{Sibling: &sought}) {
		if r.Found {
			return remoteSibling{s, r.from, sought}
		}
	}
	return nil
}

// remoteSibling implements engine.Sibling.
type remoteSibling struct {
	server *Server
	owner  string
	sought siblingQuestion
}

func (r remoteSibling) do(action siblingAction, cause *engine.Denial) bool {
	r.sought.Action, r.sought.Cause = action, cause
	answer, err := r.server.ask(r.owner, errandTime, question{Sibling: &r.sought})
	if err != nil {
		r.server.parts.Log.Warn("a session on another proxy could not be cancelled", "error", err)
	}
	return answer.Found
}

func (r remoteSibling) Is(id uint64) bool           { return id == r.sought.ID }
func (r remoteSibling) Withdraw() bool              { return r.do(withdrawSibling, nil) }
func (r remoteSibling) Cancel(cause *engine.Denial) { r.do(cancelSibling, cause) }
func (r remoteSibling) End(cause *engine.Denial)    { r.do(endSibling, cause) }
