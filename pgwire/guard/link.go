package guard

import (
	"writegate/classify"
	"writegate/internal/engine"
)

// Link carries the guard's statements on the client's database session, unseen.
type Link interface {
	// Send queues statements. The server skips them if something before them fails.
	Send(sql ...string)
	// Commit queues a COMMIT, whose notices are the client's.
	Commit()
	// Wait waits for all that was sent, and reports whether the client's request is free of errors.
	Wait() bool
	// Sync ends the implicit transaction and any skipping, and gives the server's status.
	Sync() Status
	// Fail makes the server fail here, and gives the client the denial in place of its error.
	Fail(denial *engine.Denial)
	// Try runs statements and a Sync, hides any error, and reports whether there was none.
	Try(sql ...string) (Status, bool)
}

// Status is the transaction status of ReadyForQuery.
type Status byte

// The statuses.
const (
	Idle    Status = 'I'
	InBlock Status = 'T'
	Failed  Status = 'E'
)

// Implicit is how far the implicit transaction of the messages since the last Sync has got.
type Implicit uint8

// The stages. An implicit transaction is read-only from its first Parse, but until something is
// bound in it a Sync ends it unnoticed.
const (
	Untouched Implicit = iota
	Parsed
	Bound
)

// Step is a statement of the client's that is about to be parsed, bound or executed.
type Step struct {
	Statement *classify.Statement
	// Part and Number are its place in its request.
	Part, Number int
	// Covered says that a permit lets the statement write.
	Covered bool
	// Alone says that the server would give the statement a transaction of its own.
	Alone bool
	// Block says that statements must share a transaction which the server would not give them, or
	// would give them read-only. Writable says that it is to be opened writable.
	Block, Writable bool
}
