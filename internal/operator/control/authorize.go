package control

import (
	"cmp"
	"iter"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/operator/roles"
	"writegate/locks"
)

// Identify says who sent a request. Its error is the answer to a caller who is not let in. It is asked for
// every request, and again before each event of a stream.
type Identify func(*http.Request) (roles.Operator, error)

// ErrNoToken is the answer to a call that needs a token and has none.
var ErrNoToken = failure(http.StatusUnauthorized, "this needs an operator's token, and the one given is missing or wrong")

// BearerOf gives the operator whose token a request carries.
func BearerOf(backend Backend, r *http.Request) (roles.Operator, bool) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") || token == "" {
		return roles.Operator{}, false
	}
	return backend.Config().OperatorWith(token)
}

// need refuses a caller who lacks a right. what completes "may not".
func (c call) need(right roles.Right, what string) error {
	switch {
	case c.caller.May(right):
		return nil
	case c.caller.Name == "":
		return ErrNoToken
	}
	return failure(http.StatusForbidden, "%s has the role %s, and may not %s", c.caller.Name, c.caller.Role, what)
}

// authorize holds a call to its route's right, and to the caller's connections. What lies outside those
// connections is answered as if it did not exist.
func (a *api) authorize(c call, route route) error {
	if err := c.need(route.needs, "do this"); err != nil || c.caller.Connections == nil {
		return err
	}
	_, path, _ := strings.Cut(route.pattern, " /v1/")
	id := c.PathValue("id")
	switch {
	case strings.HasPrefix(path, "connections/{name}"):
		_, err := Find(covered(c.caller, a.connections()), c.PathValue("name"))
		return err
	case strings.HasPrefix(path, "requests/{id}"):
		entry, err := a.entry(c, id)
		if err == nil && !c.caller.Covers(entry.Connection) {
			return unknownRequest(id)
		}
		return err
	case strings.HasPrefix(path, "sessions/{id}"):
		named := func(s Session) bool { return strconv.FormatUint(s.ID, 10) == id }
		if !slices.ContainsFunc(covered(c.caller, a.backend.Sessions()), named) {
			return failure(http.StatusNotFound, "session %q: %v", id, ErrNotFound)
		}
	case strings.Contains(path, "{"), route.needs == "":
		return errNotNarrowed
	}
	return nil
}

var errNotNarrowed = failure(http.StatusForbidden, "this is only for operators who may see the rows of every connection")

// mayLift refuses a lifting that is wider or longer than the caller's role allows.
func (c call) mayLift(mode locks.Mode, duration time.Duration) error {
	switch {
	case mode != locks.Supervised:
		return c.need(roles.Administer, "lift a lock in "+string(mode)+" mode")
	case duration > roles.MaxLift:
		return c.need(roles.Administer, "lift a lock for more than 8 hours")
	}
	return c.need(roles.Lift, "lift a lock")
}

// limitApproval refuses an approval that is more than the caller's role allows. Only the gate can read an edit
// as the agent's session would, so the decision carries that limit there.
func (a *api) limitApproval(c call, decision *approvals.Decision) error {
	decision.Subject, decision.Email, decision.NoAdmin = c.caller.Subject, c.caller.Email, !c.caller.May(roles.Administer)
	if !decision.NoAdmin {
		return nil
	}
	card, pending := a.card(c.PathValue("id"))
	if card.Approvers > 1 {
		decision.Revision = cmp.Or(decision.Revision, card.Revision) // so that what is checked here is what is approved
	}
	duration := decision.For
	if card.Proposal != nil {
		duration = cmp.Or(duration, time.Duration(card.Proposal.ForSeconds*float64(time.Second)))
	}
	switch {
	case !pending:
		return approvals.ErrNotPending
	case decision.Always:
		return c.need(roles.Administer, "make a rule; approve the request once")
	case decision.Session:
		return c.need(roles.Administer, "approve a whole session; approve the request once")
	case duration > roles.MaxLift:
		return c.need(roles.Administer, "grant access for more than 8 hours")
	case card.Kind == classify.Admin:
		return c.need(roles.Administer, "approve an admin statement")
	}
	return nil
}

// ofConnection is something that belongs to one connection.
type ofConnection interface{ connection() string }

func (c Connection) connection() string { return c.Name }
func (s Session) connection() string    { return s.Connection }

func covered[T ofConnection](caller roles.Operator, list []T) []T {
	return slices.DeleteFunc(array(slices.Clone(list)), func(item T) bool { return !caller.Covers(item.connection()) })
}

// shownEntry gives what the caller may see of an entry, if anything.
func shownEntry(caller roles.Operator, entry activity.Entry) (activity.Entry, bool) {
	switch {
	case !caller.Covers(entry.Connection):
		return activity.Entry{}, false
	case caller.May(roles.SeeRows):
		return entry, true
	}
	return entry.WithoutRows(), true
}

func shownEntries(caller roles.Operator, entries []activity.Entry) []activity.Entry {
	list := []activity.Entry{}
	for _, entry := range entries {
		if entry, ok := shownEntry(caller, entry); ok {
			list = append(list, entry)
		}
	}
	return list
}

func shownStream(caller roles.Operator, entries iter.Seq2[activity.Entry, error]) iter.Seq2[activity.Entry, error] {
	return func(yield func(activity.Entry, error) bool) {
		for entry, err := range entries {
			if entry, ok := shownEntry(caller, entry); (ok || err != nil) && !yield(entry, err) {
				return
			}
		}
	}
}

// shown gives what the caller may see of a route's answer. A type that is not listed here goes only to a
// caller from whom nothing need be kept.
func shown(caller roles.Operator, answer any) (any, error) {
	switch answer := answer.(type) {
	case nil, Verdict, roles.Operator, Connection, []activity.TableChanges, stream:
		return answer, nil
	case []Connection:
		return covered(caller, answer), nil
	case []Session:
		return covered(caller, answer), nil
	case []activity.Entry:
		return shownEntries(caller, answer), nil
	case activity.Entry:
		if entry, ok := shownEntry(caller, answer); ok {
			return entry, nil
		}
		return nil, unknownRequest(answer.ID)
	}
	switch {
	case caller.SeesEverything():
		return answer, nil
	case caller.Name == "":
		return nil, ErrNoToken
	}
	return nil, errNotNarrowed
}
