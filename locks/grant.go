package locks

import (
	"errors"
	"time"
)

// GrantKind sorts grants.
type GrantKind string

// The kinds of grant.
const (
	AgentGrant   GrantKind = "agent"
	PlanGrant    GrantKind = "plan"
	SessionGrant GrantKind = "session"
)

// Grant describes what one agent may do beyond what its connection allows to all: the lock is lifted for it,
// a plan of its is approved, or a session of its may go on without cards.
type Grant struct {
	// ID is the LiftingID of a lifting, and otherwise the id of the approved request.
	ID    string    `json:"id"`
	Kind  GrantKind `json:"kind"`
	Agent string    `json:"agent"`
	Until time.Time `json:"until"`
	// Mode is set for a lifting and a session.
	Mode    Mode   `json:"mode,omitempty"`
	Session uint64 `json:"session,omitempty"`
	// Purpose, Writes and Sent describe a plan.
	Purpose string `json:"purpose,omitempty"`
	Writes  int    `json:"writes,omitempty"`
	Sent    int    `json:"sent,omitempty"`
}

// LiftingID is the id of the grant that lifts a lock for an agent.
func LiftingID(agent string) string { return "agent:" + agent }

// ErrNoGrant is the error for a grant id that a connection does not have.
var ErrNoGrant = errors.New("no such grant")
