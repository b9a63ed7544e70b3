// Package control is the operators' HTTP and JSON API, and its client.
package control

import (
	"context"
	"errors"
	"time"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/config"
	"writegate/internal/operator/history"
	"writegate/locks"
)

// ErrNotFound is wrapped by a Backend's error when a name or an id is not known.
var ErrNotFound = errors.New("not found")

// Backend is the running proxy as the API drives it. A method that changes something records the
// action, and has taken effect in every session when it returns. Errors are fit to show to people.
// operator is a configured name, or empty where no token is needed and none was given.
type Backend interface {
	// Config is the config in force, which says who the operators are.
	Config() *config.Config

	Connections() []Connection
	// Unlock lifts a lock for a time.
	Unlock(operator, connection string, how Unlocking) error
	// Revoke ends one of a connection's grants.
	Revoke(operator, connection, grantID string) error
	// Lock locks one connection, or all of them if connection is empty.
	Lock(operator, connection string) error
	SetMode(operator, connection string, mode locks.Mode) error
	RemoveRule(operator, connection, ruleID string) error

	Sessions() []Session
	EndSession(operator string, id uint64) error

	// Pending lists cards, oldest first.
	Pending() []activity.Entry
	// Decide decides on the card with this whole id. An edit or a rule that cannot be accepted is
	// an error, and the card stays.
	Decide(id string, decision approvals.Decision) error
	// Preview gives the card with this whole id as it would be with an edit.
	Preview(operator, id, sql string) (activity.Entry, error)
	// Undo makes the card that takes back a write. Approving that card returns when the undo has run.
	Undo(ctx context.Context, connection string, asked activity.Undo) (activity.Entry, error)

	// Classify judges SQL against a connection's catalog and config.
	Classify(connection, sql string) (*classify.Verdict, error)
	History() *history.History
	// Changes signals, without saying what changed, whenever Connections, Sessions or Pending may
	// give another answer. Signals are merged, so a slow reader delays nobody.
	Changes() (changed <-chan struct{}, stop func())
}

// Unlocking is how a lock is lifted.
type Unlocking struct {
	// Agent is empty to lift it for every agent.
	Agent    string
	Mode     locks.Mode
	Duration time.Duration
	Reason   string
}

// Connection is a connection's state.
type Connection struct {
	Name    string           `json:"name"`
	Dialect classify.Dialect `json:"dialect"`
	Listen  string           `json:"listen"`
	Locked  bool             `json:"locked"`
	Until   *time.Time       `json:"until"`
	Mode    locks.Mode       `json:"mode"`
	// Problem says why the connection is locked whatever was asked, or why writes cannot be recorded.
	Problem  string       `json:"problem,omitempty"`
	Rules    []locks.Rule `json:"rules"`
	Sessions int          `json:"sessions"`
	Pending  int          `json:"pending"`
	// Grants are what single agents may do, whatever Locked and Mode say of the rest.
	Grants []locks.Grant `json:"grants"`
	// Approvers is set if each card needs several people's approval.
	Approvers int `json:"approvers,omitempty"`
	// UpstreamProblem says why the database cannot be used, unless UpstreamUp.
	UpstreamUp      bool   `json:"upstream_up"`
	UpstreamProblem string `json:"upstream_problem,omitempty"`
}

// Session is an open session.
type Session struct {
	ID         uint64    `json:"id"`
	Connection string    `json:"connection"`
	Agent      string    `json:"agent"`
	Client     string    `json:"client"`
	Started    time.Time `json:"started"`
	// State is "idle", "idle in transaction", "running" or "held".
	State string    `json:"state"`
	Since time.Time `json:"since"`
	// Uncommitted counts the writes of its open transaction.
	Uncommitted int `json:"uncommitted"`
	// Backend is the database's own id for the session, or 0 during its login.
	Backend uint64 `json:"backend"`
	// SQL is the start of what it is running or last ran, with passwords hidden.
	SQL string `json:"sql"`
	// Proxy names the proxy that has the session, where several share a store.
	Proxy string `json:"proxy,omitempty"`
}
