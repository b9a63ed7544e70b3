package store

import (
	"context"
	"errors"
)

// Cluster is a Store that several proxies share. Each of them holds a lease, which it renews. While it has
// none, every connection's Access is locked with a Problem, and the store takes no change from it.
//
// Put returns ErrChanged for a new card if another card awaits the same call.
type Cluster interface {
	Store
	Logins
	// Self is this proxy. Its Number is 0 until it has first reached the store.
	Self() Member
	// Attend has the store call on the proxy from now on.
	Attend(duties Duties)
	// Settle returns once every proxy has enforced the access that this one has seen, or has departed.
	Settle(ctx context.Context) error
	// Members lists the proxies. One whose lease has run out departs first.
	Members(ctx context.Context) ([]Member, error)
	// Forget drops a departed proxy from the list, once its requests have been ended.
	Forget(ctx context.Context, owner string) error
	// Ask gives a question to another proxy's Duties.Answer. The store cannot read either. It returns
	// ErrDeparted if that proxy departs first.
	Ask(ctx context.Context, owner string, question []byte) (answer []byte, err error)
	// Secret is a key that the running proxies share, and that the store never sees.
	Secret() []byte
	// OnServer reports whether a database session's server, as its engine names it, is the store's own.
	OnServer(server string) bool
	// NoteDatabase records which database a connection leads to. It locks one that led to another, and says so.
	NoteDatabase(ctx context.Context, connection, database string) (moved bool, err error)
}

// Member is one run of a proxy.
type Member struct {
	// Owner is its name on requests, and Name its name for people.
	Owner, Name string
	// Number is different for each member that a store has had.
	Number uint64
	// Quiet says that it has missed a few renewals, so it is unlikely to answer.
	Quiet bool
	// Departed says that it has stopped, or has lost its lease and can permit nothing that it had begun.
	Departed bool
}

// Duties are what a proxy does for the others.
type Duties struct {
	// Enforce returns once every session has been held to the Access as it is now.
	Enforce func()
	Answer  func(ctx context.Context, question []byte) []byte
}

// ErrDeparted is the error for a question to a proxy that has gone.
var ErrDeparted = errors.New("the proxy has stopped, or has lost its lease")
