// Package locks says whether a connection may write, and which writes need no approval: its lock,
// its mode and its always-allow rules. It does no I/O.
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
	// Liftings lift the lock for single agents, and may be past their deadline. For applies them.
	Liftings []Lifting
	// Epoch is raised by every lock. A permission holds only in the epoch that it was asked in.
	Epoch uint64
	// Problem says why the connection is locked whatever was asked, or is empty.
	Problem string
	// StoreLost says that the Problem is with a store that proxies share.
	StoreLost bool
}

// ErrNoRule is the error for a rule id that a connection does not have.
var ErrNoRule = errors.New("no such rule")
