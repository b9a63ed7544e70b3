package guard

import (
	"writegate/classify"
	"writegate/wire"
)

// PostgresLink carries the guard's statements on the client's database session, unseen.
type PostgresLink interface {
	// Send queues statements. The server skips them if something before them fails.
	Send(sql ...string)
	// Commit queues a COMMIT, whose notices are the client's.
	Commit()
	// Wait waits for all that was sent, and reports whether the client's request is free of errors.
	Wait() bool
	// Sync ends the implicit transaction and any skipping, and gives the server's status.
	Sync() PostgresStatus
	// Fail makes the server fail here, and gives the client the denial in place of its error.
	Fail(denial *wire.Denial)
	// Try runs statements and a Sync, hides any error, and reports whether there was none.
	Try(sql ...string) (PostgresStatus, bool)
}

// PostgresGate is the part of wire.Session that the guard uses.
type PostgresGate interface {
	Lifted() bool
	MayCommit() *wire.Denial
	Began()
	Marked(statement *classify.Statement)
	Undone(whole bool)
	Settle(fate wire.Fate)
}

// PostgresStatus is the transaction status of ReadyForQuery.
type PostgresStatus byte

// The statuses.
const (
	PostgresIdle    PostgresStatus = 'I'
	PostgresInBlock PostgresStatus = 'T'
	PostgresFailed  PostgresStatus = 'E'
)

// PostgresImplicit is how far the implicit transaction of the messages since the last Sync has got.
type PostgresImplicit uint8

// The stages. An implicit transaction is read-only from its first Parse, but until something is
// bound in it a Sync ends it unnoticed.
const (
	PostgresUntouched PostgresImplicit = iota
	PostgresParsed
	PostgresBound
)

// PostgresStep is a statement of the client's that is about to be parsed, bound or executed.
type PostgresStep struct {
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
