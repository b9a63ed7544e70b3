package engine

import "writegate/classify"

// Tx is the one owner of what a session's transaction may do and has done. An engine tells it what the
// server did, and keeps for itself only what its protocol needs in order to talk to the server.
type Tx interface {
	// State also gives the denial that every statement gets while the state is TxRevoked or TxUndone,
	// except that ROLLBACK succeeds. ROLLBACK and the failed COMMIT each end the transaction. It may be
	// called from any goroutine.
	State() (TxState, *Denial)
	// MayWrite reports whether a transaction that begins now is to be opened writable.
	MayWrite() bool
	// MayCommit is asked before anything that commits a transaction which has written. It moves to
	// TxCommitting, or with a denial to TxRevoked.
	MayCommit() *Denial
	// Deferred is asked before anything that runs PostgreSQL's deferred triggers, and before MayCommit. It gives
	// nil if no bound holds them.
	Deferred(session Lent) (Deferred, *Denial)
	Observe(event TxEvent)
}

// Deferred holds the triggers that are about to run to the bounds of the writes that deferred them. After a
// denial, what they changed must be rolled back.
type Deferred interface {
	// Ran counts their rows, if the transaction is still open once they have run.
	Ran(session Lent) *Denial
	// Check is a query for the server to run after them, inside COMMIT. It fails if they changed too many rows.
	Check() string
	// Explain gives the denial for the message of that failure, and nil for any other. Any goroutine may call it.
	Explain(message string) *Denial
}

// TxState is where a transaction stands.
//
//	TxNone → TxWritable → TxWritten ⇄ TxCommitting
//	                          ↓
//	                      TxRevoked → TxUndone
//
// Every state leads back to TxNone when the transaction ends.
type TxState uint8

// The states.
const (
	// TxNone is no transaction, or one that was read-only from its start.
	TxNone TxState = iota
	// TxWritable may write, and has not.
	TxWritable
	// TxWritten stays after a rollback to a savepoint, since approved code can move savepoints unseen.
	TxWritten
	// TxCommitting is not revoked by a lock: only the server can say what became of it. It goes back to
	// TxWritten if the request ends and the transaction has not.
	TxCommitting
	// TxRevoked has been doomed by a lock, and the engine is to roll it back.
	TxRevoked
	// TxUndone has been rolled back, and the client has yet to end it.
	TxUndone
)

// HasWritten reports whether a permitted statement has been sent, and no lock has rolled it back.
func (s TxState) HasWritten() bool { return s == TxWritten || s == TxCommitting || s == TxRevoked }

// TxEvent is something that the server did.
type TxEvent struct {
	Kind TxEventKind
	// Statement is set for OnSavepoint, and Outcome for EndTx.
	Statement *classify.Statement
	Outcome   TxOutcome
}

// TxEventKind sorts events.
type TxEventKind uint8

// The kinds.
const (
	// BeginTx is the start of a writable transaction.
	BeginTx TxEventKind = iota
	// OnSavepoint is a Savepoint, Release or RollbackTo that succeeded.
	OnSavepoint
	// FailTx is an error that undid all since the last savepoint, and left the transaction open.
	FailTx
	// UndoTx is a rollback of the whole transaction, which the client has not ended.
	UndoTx
	// EndTx is the end of a transaction in the client's eyes, or of a write outside one. It may come
	// before or after Permit.Finish.
	EndTx
)

// Ended is the event for a transaction's end.
func Ended(outcome TxOutcome) TxEvent { return TxEvent{Kind: EndTx, Outcome: outcome} }

// TxOutcome is how a transaction, or one statement, ended.
type TxOutcome uint8

// The outcomes.
const (
	Committed TxOutcome = iota
	RolledBack
	// InDoubt is a commit that was sent and never answered.
	InDoubt
	// Partial is a statement of which some stands and some does not.
	Partial
)

// StateOf gives a transaction's state alone.
func StateOf(tx Tx) TxState {
	state, _ := tx.State()
	return state
}

// Revocation gives the denial of a transaction that a lock has doomed, or nil.
func Revocation(tx Tx) *Denial {
	_, denial := tx.State()
	return denial
}
