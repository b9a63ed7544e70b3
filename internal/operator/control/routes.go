package control

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"writegate/approvals"
	"writegate/internal/operator/roles"
	"writegate/locks"
)

// DefaultUnlock is how long a lock is lifted for unless an operator says otherwise.
const DefaultUnlock = time.Hour

// Approval is how a card is approved. The zero value approves it once, as it is.
type Approval struct {
	Always bool `json:"always,omitempty"`
	// SQL replaces the card's editable text.
	SQL *string `json:"sql,omitempty"`
	// MaxRows replaces the card's bound.
	MaxRows locks.Limit `json:"max_rows,omitzero"`
	// Revision is that of the card which the operator saw. The approval fails if the bound has grown since.
	Revision int `json:"revision,omitempty"`
	// Session lets the card's session go on as in full-access.
	Session bool `json:"session,omitempty"`
	// For is how long the approval of a request for access lasts, such as "15m".
	For    string `json:"for,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// The other bodies.
type (
	unlockBody struct {
		timely
		// Extend says that the lifting is meant to prolong one in the same mode.
		Extend   bool   `json:"extend,omitempty"`
		Mode     string `json:"mode"`
		Duration string `json:"duration"`
		Agent    string `json:"agent,omitempty"`
		Reason   string `json:"reason,omitempty"`
	}
	modeBody struct {
		timely
		Mode string `json:"mode"`
	}
	rejectBody struct {
		Reason string `json:"reason"`
	}
	sqlTextBody struct {
		SQL string `json:"sql"`
	}
)

func (a *api) routes() []route {
	return []route{
		{"GET /v1/operator", roles.Look, whoAmI},
		{"GET /v1/connections", roles.Look, func(call) (any, error) { return a.connections(), nil }},
		{"POST /v1/connections/{name}/unlock", roles.Lift, a.unlock},
		{"POST /v1/connections/{name}/mode", roles.Administer, a.setMode},
		{"POST /v1/connections/{name}/lock", roles.Stop, a.lock},
		{"POST /v1/lock", roles.Stop, a.lockAll},
		{"DELETE /v1/connections/{name}/rules/{id}", roles.Remove, a.removeRule},
		{"DELETE /v1/connections/{name}/grants/{id}", roles.Stop, a.revoke},
		{"POST /v1/connections/{name}/classify", roles.Look, a.classify},
		{"GET /v1/sessions", roles.Look, func(call) (any, error) { return array(a.backend.Sessions()), nil }},
		{"DELETE /v1/sessions/{id}", roles.Remove, a.endSession},
		{"GET /v1/pending", roles.Look, func(call) (any, error) { return array(a.backend.Pending()), nil }},
		{"GET /v1/requests/{id}", roles.Look, a.request},
		{"GET /v1/requests/{id}/rows", roles.SeeRows, a.changes},
		{"POST /v1/requests/{id}/approve", roles.Approve, a.approve},
		{"POST /v1/requests/{id}/preview", roles.Approve, a.preview},
		{"POST /v1/requests/{id}/undo", roles.Approve, a.undo},
		{"POST /v1/requests/{id}/reject", roles.Stop, a.reject},
		{"GET /v1/activity", roles.Look, a.activity},
		{"GET /v1/events", roles.Look, a.events},
	}
}

func whoAmI(c call) (any, error) {
	if c.operator == "" {
		return nil, ErrNoToken
	}
	return c.caller, nil
}

// array makes an empty list encode as [] rather than null.
func array[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

func (a *api) connections() []Connection {
	connections := []Connection{}
	for _, connection := range a.backend.Connections() {
		connection.Rules, connection.Grants = array(connection.Rules), array(connection.Grants)
		connections = append(connections, connection)
	}
	return connections
}

// Find picks a connection by name. Its error lists the names there are.
func Find(connections []Connection, name string) (Connection, error) {
	var names []string
	for _, connection := range connections {
		if connection.Name == name {
			return connection, nil
		}
		names = append(names, connection.Name)
	}
	return Connection{}, fmt.Errorf("connection %q %w; the proxy has %s", name, ErrNotFound, strings.Join(names, ", "))
}

// change applies a change to the connection in the path, and answers with its new state.
func (a *api) change(c call, apply func(name string) error) (any, error) {
	name := c.PathValue("name")
	if _, err := Find(a.connections(), name); err != nil {
		return nil, err
	}
	if err := apply(name); err != nil {
		return nil, err
	}
	return Find(a.connections(), name)
}

func parseMode(text string) (locks.Mode, error) {
	mode, err := locks.ParseMode(text)
	if err != nil {
		return "", failure(http.StatusBadRequest, "%v", err)
	}
	return mode, nil
}

func (a *api) unlock(c call) (any, error) {
	var body unlockBody
	if err := c.decode(smallBody, &body); err != nil {
		return nil, err
	}
	mode, err := parseMode(cmp.Or(body.Mode, string(locks.Supervised)))
	if err != nil {
		return nil, err
	}
	duration, err := time.ParseDuration(cmp.Or(body.Duration, DefaultUnlock.String()))
	if err != nil || duration <= 0 {
		return nil, failure(http.StatusBadRequest, "duration %q is not a positive length of time, such as 15m or 2h", body.Duration)
	}
	if err := c.mayLift(mode, duration); err != nil {
		return nil, err
	}
	if err := body.check(); err != nil {
		return nil, err
	}
	if now, err := Find(a.connections(), c.PathValue("name")); err == nil && body.Extend && (now.Locked || now.Mode != mode) {
		return nil, failure(http.StatusConflict, "%s is no longer lifted in %s mode, so there is nothing to extend", now.Name, mode)
	}
	if now, err := Find(a.connections(), c.PathValue("name")); err == nil && body.Extend {
		for _, grant := range now.Grants {
			if grant.Kind == locks.AgentGrant && grant.Mode != mode {
				return nil, failure(http.StatusConflict, "an extension would replace the %s mode that %s has to itself; to do that, use writegate unlock", grant.Mode, grant.Agent)
			}
		}
	}
	how := Unlocking{Agent: body.Agent, Mode: mode, Duration: duration, Reason: body.Reason}
	return a.change(c, func(name string) error { return a.backend.Unlock(c.operator, name, how) })
}

func (a *api) revoke(c call) (any, error) {
	return a.change(c, func(name string) error { return a.backend.Revoke(c.operator, name, c.PathValue("id")) })
}

func (a *api) setMode(c call) (any, error) {
	var body modeBody
	if err := c.decode(smallBody, &body); err != nil {
		return nil, err
	}
	mode, err := parseMode(body.Mode)
	if err != nil {
		return nil, err
	}
	if err := body.check(); err != nil {
		return nil, err
	}
	return a.change(c, func(name string) error { return a.backend.SetMode(c.operator, name, mode) })
}

func (a *api) lock(c call) (any, error) {
	return a.change(c, func(name string) error { return a.backend.Lock(c.operator, name) })
}

func (a *api) lockAll(c call) (any, error) {
	names := c.caller.Connections
	if names == nil {
		names = []string{""}
	}
	var locking errgroup.Group
	for _, name := range names {
		locking.Go(func() error { return a.backend.Lock(c.operator, name) })
	}
	if err := locking.Wait(); err != nil {
		return nil, err
	}
	return a.connections(), nil
}

func (a *api) removeRule(c call) (any, error) {
	return nil, a.backend.RemoveRule(c.operator, c.PathValue("name"), c.PathValue("id"))
}

func (a *api) classify(c call) (any, error) {
	var body sqlTextBody
	if err := c.decode(sqlBody, &body); err != nil {
		return nil, err
	}
	verdict, err := a.backend.Classify(c.PathValue("name"), body.SQL)
	if err != nil {
		return nil, err
	}
	return Explain(body.SQL, verdict), nil
}

func (a *api) endSession(c call) (any, error) {
	id, err := strconv.ParseUint(c.PathValue("id"), 10, 64)
	if err != nil {
		return nil, failure(http.StatusBadRequest, "%q is not a session's number", c.PathValue("id"))
	}
	return nil, a.backend.EndSession(c.operator, id)
}

func (a *api) approve(c call) (any, error) {
	var body Approval
	if err := c.decode(sqlBody, &body); err != nil {
		return nil, err
	}
	decision := approvals.Decision{Approve: true, Operator: c.operator, Always: body.Always, Revision: body.Revision}
	decision.Session, decision.Reason = body.Session, body.Reason
	if body.For != "" {
		var err error
		if decision.For, err = time.ParseDuration(body.For); err != nil || decision.For <= 0 {
			return nil, failure(http.StatusBadRequest, "for %q is not a positive length of time, such as 15m or 2h", body.For)
		}
	}
	if body.SQL != nil {
		// To the Backend an empty edit is no edit, which would run the original.
		if decision.SQL = *body.SQL; strings.TrimSpace(decision.SQL) == "" {
			return nil, failure(http.StatusBadRequest, "the edited SQL is empty; to run nothing, reject the request")
		}
	}
	if body.MaxRows.Given {
		decision.MaxRows = &body.MaxRows.Rows
	}
	return nil, a.decide(c, decision)
}

func (a *api) preview(c call) (any, error) {
	var body sqlTextBody
	if err := c.decode(sqlBody, &body); err != nil {
		return nil, err
	}
	if strings.TrimSpace(body.SQL) == "" {
		return nil, failure(http.StatusBadRequest, "the edited SQL is empty")
	}
	return a.backend.Preview(c.operator, c.PathValue("id"), body.SQL)
}

func (a *api) reject(c call) (any, error) {
	var body rejectBody
	if err := c.decode(smallBody, &body); err != nil {
		return nil, err
	}
	return nil, a.decide(c, approvals.Decision{Operator: c.operator, Reason: body.Reason})
}
