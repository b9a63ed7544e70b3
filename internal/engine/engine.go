// Package engine is the contract between the gate and a protocol's engine, and what the engines share.
// It holds no policy and no protocol. An engine asks the gate and carries out the answer; it never reads
// the lock.
package engine

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"time"

	"writegate/classify"
	"writegate/internal/config"
)

// Limits that both protocols keep.
const (
	MaxLoginBytes   = 10 << 10
	MaxLoginTime    = 10 * time.Second
	MaxRequestBytes = 64 << 20
	// SmallRequestBytes is how much a session may keep without drawing on the process's memory budget.
	SmallRequestBytes = 256 << 10
	// MaxHeldResultBytes is how much of a bounded write's result is kept from the client until its
	// rows are counted. A longer result streams, and the denial follows it.
	MaxHeldResultBytes = 16 << 20
	// FarewellTime is how long a client that is being sent away has to take the reason.
	FarewellTime = time.Second
)

// SavepointPrefix starts the names of the proxy's own savepoints. The gate refuses a client's that do.
const SavepointPrefix = "writegate_"

// Protocol serves the clients of one connection.
type Protocol interface {
	// Serve runs one client from its first byte to its last. The caller closes client. Cancelling
	// ctx ends a login; a session is ended through its Peer.
	Serve(ctx context.Context, client net.Conn, host Host)
}

// Canceller is a Protocol whose clients cancel by a key, on a connection of its own.
type Canceller interface {
	// Cancel reports whether a session has the key.
	Cancel(key []byte) bool
}

// Catalog is what a protocol may need to know of its connection, apart from any session.
type Catalog interface {
	// FunctionName gives the quoted, qualified name of the function that has an OID on a server.
	FunctionName(ctx context.Context, server string, oid uint32) (name string, ok bool)
	Vouched() classify.Vouched
}

// Host is the proxy as one client's engine sees it, before and apart from the gate.
type Host interface {
	// TLS gives the listener's config, and whether clients must use it.
	TLS() (config *tls.Config, required bool)
	// Password gives the password of an agent that may use this connection.
	Password(agent string) (password string, ok bool)
	// LoginFailed records a wrong name or password. It may pause, to slow guessing.
	LoginFailed(agent string)
	// UpstreamFailed records that the database could not be reached, or was lost.
	UpstreamFailed(err error)
	// Open starts the session of an agent that has logged in, before the database is dialled. The
	// gate may call peer from then until Gate.Close.
	Open(agent string, peer Peer) (*Session, *Denial)
	// PassOnCancel offers the other proxies a cancel key that no session of this one has.
	PassOnCancel(key []byte)
	// ProxyNumber differs between the proxies that a client may reach by one address.
	ProxyNumber() uint64
	Log() *slog.Logger
}

// Session is what an engine is given for a client that has logged in.
type Session struct {
	Gate
	Tx Tx
	// Upstream is the database, with the agent's account. Every login for the session must use it.
	Upstream config.Upstream
	// Spares may be nil.
	Spares Spares
	// Withdraw denies the request that this session has held, and reports whether there was one.
	Withdraw func() bool
	// Memory counts what the session keeps for its client.
	Memory *Budget
	// CaptureRows says how many rows a Result should carry.
	CaptureRows func() int
}

// Refuse has the gate record a request that the engine itself turns away.
func (s *Session) Refuse(request *Request, denial *Denial) {
	request.Refusal = denial
	s.Decide(context.Background(), request)
}

// Revoked gives the denial of a transaction that a lock has doomed, or nil.
func (s *Session) Revoked() *Denial { return Revocation(s.Tx) }

// Peer is a live session as the gate drives it. Its methods are called from other goroutines than
// the session's, and may block for a few seconds.
type Peer interface {
	// Is reports whether a client may know this session by id.
	Is(id uint64) bool
	// Cancel stops the client's statement that the database is running, if any. The client gets cause
	// in place of the database's error, unless cause is nil.
	Cancel(cause *Denial)
	// RollBack waits until the session is between statements, and then rolls its transaction back in
	// full if that is still TxRevoked. Meanwhile the gate cancels what runs, and in the end calls End.
	RollBack()
	// End stops the database's session, tells the client why if it can, and makes Serve return.
	End(cause *Denial)
}
