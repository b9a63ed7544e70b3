// Package locks says whether a connection may write, and which writes need no approval: its lock,
// its mode and its always-allow rules. Whatever cannot be read or understood means locked.
package locks

import (
	"errors"
	"time"
)

// Access is what a connection allows at one moment. Callers do not change what it points to.
type Access struct {
	// Locked is true once Until has passed.
	Locked bool
	// Expired says that the lock came back because its deadline passed.
	Expired bool
	// Until is nil while locked, and for a lock lifted with no deadline.
	Until *time.Time
	Mode  Mode
	// Rules holds those of every mode.
	Rules []Rule
	// Problem says why the connection is locked whatever was asked, or is empty.
	Problem string
}

// Store keeps every connection's Access. It is safe for concurrent use, and its errors are fit to
// show to operators.
type Store interface {
	// Access is never stale. A connection that the store does not know is locked.
	Access(connection string) Access
	Unlock(connection string, mode Mode, until time.Time) error
	// Lock always takes effect. An error says only that it is not yet saved.
	Lock(connections ...string) error
	// Retry saves the locks that Lock could not, if there are any and it now can.
	Retry()
	// SetMode leaves the lock and its deadline as they are.
	SetMode(connection string, mode Mode) error
	// AddRules keeps all of the rules or none. It ignores their IDs, and rules it already has.
	AddRules(connection string, rules ...Rule) error
	// RemoveRule returns the rule that it removed, or ErrNoRule.
	RemoveRule(connection, id string) (Rule, error)
}

// ErrNoRule is the error for a rule id that a connection does not have.
var ErrNoRule = errors.New("no such rule")
