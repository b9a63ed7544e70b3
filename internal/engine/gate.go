// Package engine is what a protocol package knows of the gate, and the gate of it. It holds no policy
// and no protocol.
package engine

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"time"

	"writegate/classify"
)

// Limits that both protocols keep.
const (
	MaxLoginBytes   = 10 << 10
	MaxLoginTime    = 10 * time.Second
	MaxRequestBytes = 64 << 20
	// SmallRequestBytes is the size up to which a request needs no Session.Reserve.
	SmallRequestBytes = 256 << 10
	// MaxHeldResultBytes is how much of a bounded write's result is kept from the client until its
	// rows are counted. A longer result streams, and the denial follows it.
	MaxHeldResultBytes = 16 << 20
)

// SavepointPrefix starts the names of the proxy's own savepoints.
const SavepointPrefix = "writegate_"

// Protocol serves the clients of one connection.
type Protocol interface {
	// Serve runs one client from its first byte to its last. The caller closes client. Cancelling
	// ctx ends a login; a session is ended through its Peer.
	Serve(ctx context.Context, client net.Conn, gate Gate)
}

// Gate is one client's way in.
type Gate interface {
	// TLS gives the listener's config, and whether clients must use it.
	TLS() (config *tls.Config, required bool)
	// Password gives the password of an agent that may use this connection.
	Password(agent string) (password string, ok bool)
	// LoginFailed records a wrong name or password. It may pause, to slow guessing.
	LoginFailed(agent string)
	// UpstreamFailed records that the database could not be reached, or was lost.
	UpstreamFailed(err error)
	// Open starts the session of an agent that has logged in, before the database is dialled. The
	// gate may call peer from then until Session.Close.
	Open(agent string, peer Peer) (Session, *Denial)
	Log() *slog.Logger
}

// Peer is a live session as the gate drives it. Its methods are called from other goroutines than
// the session's, and may block for a few seconds.
type Peer interface {
	// Is reports whether a client may know this session by id.
	Is(id uint64) bool
	// Cancel stops the statement that the database is running, if any. The client gets cause in
	// place of the database's error, unless cause is nil.
	Cancel(cause *Denial)
	// Revoke is called once Session.Revoked is set. It cancels what is running and rolls the
	// transaction back in full without waiting for the client, or else ends the session.
	Revoke()
	// End cancels what is running, tells the client why if it can, and makes Serve return.
	End(cause *Denial)
}

// Session is the gate as one session sees it. Calls for one request come from one goroutine at a
// time; Mark, Record, Withdraw, Revoked and Sibling may come from any.
type Session interface {
	// Reached names the server that the session's login led to, before the first call of Classify.
	// The session is judged by that server's catalog alone.
	Reached(server string)
	// Classify judges a text, and does not keep sql.
	Classify(sql []byte, env classify.Env) *classify.Verdict
	// Refresh has Classify judge by the catalog as it is now, if that can be read.
	Refresh()
	// Generation changes whenever Classify may judge a text anew. A verdict kept for a prepared
	// statement holds while it and the Env are unchanged.
	Generation() uint64
	// Reserve claims memory for n more bytes of a large request, until release is called.
	Reserve(n int) (release func(), denial *Denial)

	// Lifted reports whether a transaction that begins now is opened writable.
	Lifted() bool
	// Admit decides on a request in which some verdict is not Read or has a Fault, or some
	// statement is Unfenced. It blocks while the request is held, and records every denial. With
	// neither a permit nor a denial, the request runs as a read. It may replace Parts by an
	// operator's edit.
	Admit(ctx context.Context, request *Request) (Permit, *Denial)
	// Refuse records a request that is turned away without Admit.
	Refuse(request *Request, denial *Denial)
	// Record logs a read that has ended. It does not keep read or anything in it.
	Record(read *Read)
	// CaptureRows is how many result rows an Result should carry.
	CaptureRows() int

	// MayCommit is asked before anything that commits a transaction which has written. A denial
	// sets Revoked. After nil there is no revocation until Settle, or until the session is marked idle.
	MayCommit() *Denial
	// Revoked is set from a re-lock until Settle. Meanwhile every statement gets it, except that
	// ROLLBACK succeeds; ROLLBACK and the failed COMMIT each end the transaction.
	Revoked() *Denial
	// Began notes the start of a writable transaction.
	Began()
	// Marked notes a Savepoint, Release or RollbackTo that succeeded in a writable transaction.
	Marked(statement *classify.Statement)
	// Undone notes that the server has rolled back, though the client has not ended the transaction:
	// the whole of it, or back to its last savepoint.
	Undone(whole bool)
	// Settle notes how a transaction that was writable or has written ended, in the client's eyes.
	// A write outside a transaction is settled too. It may come before or after Permit.Finish.
	Settle(fate TxOutcome)

	// Mark says what the session is doing. The gate times phases, and ends a session whose client
	// has gone while it was Running. Each call starts the clock again.
	Mark(phase Phase)
	// Watch has the gate end the session when the database closes upstream. It serves a protocol
	// that does not read from the database between requests.
	Watch(upstream net.Conn)
	// Withdraw denies the request that the session has held, and reports whether there was one.
	Withdraw(cause *Denial) bool
	// Sibling finds a session of the same agent and connection by an id that a client knows.
	Sibling(id uint64) (Session, Peer, bool)
	// Status answers SHOW writegate.status with one row.
	Status() (columns, values []string)
	// Close ends the session. Uncommitted writes count as rolled back.
	Close()
}

// Phase is what a session is doing.
type Phase uint8

// The phases. Admit enters and leaves Held by itself.
const (
	Idle Phase = iota
	IdleInTransaction
	Running
	Held
)

// TxOutcome is how a transaction ended.
type TxOutcome uint8

// The fates.
const (
	Committed TxOutcome = iota
	RolledBack
	// InDoubt is a commit that was sent and never answered.
	InDoubt
	// Partial is a statement of which some stands and some does not.
	Partial
)
