package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/operator/control"
	"writegate/internal/store"
	"writegate/locks"
)

// Proxies that share a store ask each other for what only a session's own proxy knows or can do.

const (
	// peerTime is how long a question to all proxies waits for one that does not answer.
	peerTime = 2 * time.Second
	// errandTime is how long one proxy may take to end a session or count an edit.
	errandTime = 30 * time.Second
)

// question is what one proxy asks of another. One of its fields is set.
type question struct {
	Sessions   bool             `json:",omitempty"`
	EndSession *endQuestion     `json:",omitempty"`
	Revoke     *revokeQuestion  `json:",omitempty"`
	Preview    *previewQuestion `json:",omitempty"`
	Cancel     *cancelQuestion  `json:",omitempty"`
	Sibling    *siblingQuestion `json:",omitempty"`
}

type endQuestion struct {
	Operator string
	ID       uint64
}

type revokeQuestion struct{ Operator, Connection, ID string }

type previewQuestion struct{ Operator, ID, SQL string }

// reply is a proxy's answer.
type reply struct {
	Sessions []control.Session `json:",omitempty"`
	// Grants come with Sessions, by connection.
	Grants map[string][]locks.Grant `json:",omitempty"`
	Card   activity.Entry           `json:",omitzero"`
	Found  bool                     `json:",omitempty"`
	// Error is the text of an error, and Is that of the one among knownErrors that it wraps.
	Error, Is string

	from string
}

var knownErrors = []error{control.ErrNotFound, approvals.ErrNotPending}

// peerError is another proxy's error.
type peerError struct{ text, is string }

func (e peerError) Error() string { return e.text }

func (e peerError) Is(target error) bool { return target.Error() == e.is }

// attend starts to serve the other proxies, if there can be any.
func (s *Server) attend() {
	if cluster := s.gate.Cluster(); cluster != nil {
		cluster.Attend(store.Duties{Enforce: s.enforce, Answer: s.answer})
	}
}

func (s *Server) enforce() {
	var enforcing sync.WaitGroup
	for _, c := range s.state.Load().connections {
		enforcing.Go(c.Enforce)
	}
	enforcing.Wait()
}

func (s *Server) answer(_ context.Context, text []byte) []byte {
	var q question
	var r reply
	err := json.Unmarshal(text, &q)
	switch {
	case err != nil:
	case q.Sessions:
		r.Sessions, r.Grants = s.ownSessions(), map[string][]locks.Grant{}
		for _, c := range s.state.Load().connections {
			r.Grants[c.Name] = c.SessionGrants()
		}
	case q.Revoke != nil:
		c, err := s.find(q.Revoke.Connection)
		r.Found = err == nil && c.Revoke(q.Revoke.Operator, q.Revoke.ID) == nil
	case q.EndSession != nil:
		err = s.endOwnSession(q.EndSession.Operator, q.EndSession.ID)
	case q.Preview != nil:
		r.Card, err = s.Preview(q.Preview.Operator, q.Preview.ID, q.Preview.SQL)
	case q.Cancel != nil:
		r.Found = s.cancelHere(q.Cancel)
	case q.Sibling != nil:
		r.Found = s.reachSibling(q.Sibling)
	default:
		err = errors.New("the other proxy is of an older release")
	}
	if err != nil {
		r.Error = err.Error()
		if i := slices.IndexFunc(knownErrors, func(known error) bool { return errors.Is(err, known) }); i >= 0 {
			r.Is = knownErrors[i].Error()
		}
	}
	text, _ = json.Marshal(r) // the asker reports an empty answer
	return text
}

func (s *Server) ask(owner string, limit time.Duration, q question) (r reply, _ error) {
	ctx, done := context.WithTimeout(context.Background(), limit)
	defer done()
	text, err := json.Marshal(q)
	if err == nil {
		text, err = s.gate.Cluster().Ask(ctx, owner, text)
	}
	if err == nil {
		err = json.Unmarshal(text, &r)
	}
	switch r.from = owner; {
	case err != nil:
		return r, fmt.Errorf("the proxy that has the session did not answer: %w", err)
	case r.Error != "":
		return r, peerError{r.Error, r.Is}
	}
	return r, nil
}

// peers lists the other proxies that are likely to answer.
func (s *Server) peers() []store.Member {
	cluster := s.gate.Cluster()
	if cluster == nil {
		return nil
	}
	ctx, done := context.WithTimeout(context.Background(), peerTime)
	defer done()
	members, _ := cluster.Members(ctx) // without the store there are none, and the status says why
	return slices.DeleteFunc(members, func(m store.Member) bool { return m.Owner == cluster.Self().Owner || m.Quiet || m.Departed })
}

// askAll gives the answers of the other proxies. It does not wait for the rest once one has Found what was sought.
func (s *Server) askAll(q question) (replies []reply) {
	peers := s.peers()
	answers := make(chan reply, len(peers))
	for _, peer := range peers {
		go func() {
			r, _ := s.ask(peer.Owner, peerTime, q)
			answers <- r
		}()
	}
	for range peers {
		r := <-answers
		if r.Found {
			return []reply{r}
		}
		replies = append(replies, r)
	}
	return replies
}

// Logins is where the console keeps its logins, or nil if they are this process's alone.
func (s *Server) Logins() store.Logins {
	if cluster := s.gate.Cluster(); cluster != nil {
		return cluster
	}
	return nil
}
