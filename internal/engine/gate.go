package engine

import (
	"context"
	"net"
	"time"

	"writegate/classify"
)

// Gate makes one session's decisions. Calls for one request come from one goroutine at a time; SetPhase,
// SetStatement, Record and Sibling may come from any.
type Gate interface {
	// Connected names the server that the session's login led to, before the first call of Classify. The
	// session is judged by that server's catalog alone. An engine that does not read from the database
	// between requests gives its socket as watch, and the gate ends the session if the database closes it.
	Connected(server string, watch net.Conn)
	// Classify judges a text, and does not keep sql.
	Classify(sql []byte, env classify.Env) *classify.Verdict
	// Refresh has Classify judge by the catalog as it is now, if that can be read.
	Refresh()
	// Generation changes whenever Classify may judge a text anew. A verdict kept for a prepared
	// statement holds while it and the Env are unchanged.
	Generation() uint64
	// Decide answers a request in which some verdict is not Read or has a Fault, or some statement is
	// Unfenced. It records every denial. It may replace the request's Parts by an operator's edit.
	Decide(ctx context.Context, request *Request) Answer
	// Record logs a read that has ended. It does not keep read or anything in it.
	Record(read *Read)
	// SetPhase says what the session is doing. The gate times phases, and ends a session whose client
	// has gone while it was Running. Each call starts the clock again.
	SetPhase(phase Phase)
	// SetStatement says that a statement of a text begins, which starts its clock. It does not keep sql. With
	// no verdict, the session goes on showing the text that it did.
	SetStatement(sql []byte, verdict *classify.Verdict)
	// SetBackend gives the server's own id for the session.
	SetBackend(id uint64)
	// Sibling finds the session of the same agent and connection that clients know by id, which may be
	// this one, or on another proxy. It gives nil if there is none.
	Sibling(id uint64) Sibling
	// Status answers SHOW writegate.status with one row.
	Status() (columns, values []string)
	// Call answers a call of one of the proxy's own functions with one row, and may block as a held request
	// does. The request has one part, of which only the Params count.
	Call(ctx context.Context, call *classify.Call, request *Request) (values []string, denial *Denial)
	// Close ends the session. Uncommitted writes count as rolled back.
	Close()
}

// Answer is what the gate says of a request.
type Answer struct {
	Action Action
	// Each action but Pass comes with one of these.
	Denial *Denial
	Held   Held
	Permit Permit
}

// Action is what an engine is to do with a request.
type Action uint8

// The actions. The zero Answer refuses.
const (
	// Refuse sends the client the denial.
	Refuse Action = iota
	// Pass runs the request as a read, or prepares it.
	Pass
	// Hold has the client wait for an operator. The engine must call Held.Wait.
	Hold
	// Run runs the request under the permit.
	Run
)

// Held is a request that operators can see.
type Held interface {
	ID() string
	Deadline() time.Time
	// Wait blocks until the request is refused or may run.
	Wait() Answer
}

// Sibling is a session that another may cancel or end.
type Sibling interface {
	// These are Peer's.
	Is(id uint64) bool
	Cancel(cause *Denial)
	End(cause *Denial)
	// Withdraw denies the request that the session has held, and reports whether there was one.
	Withdraw() bool
}

// Phase is what a session is doing.
type Phase uint8

// The phases. Held.Wait enters and leaves Waiting by itself.
const (
	Idle Phase = iota
	IdleInTransaction
	Running
	Waiting
)
