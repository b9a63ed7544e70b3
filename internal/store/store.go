// Package store is the contract for where a proxy keeps its state: what each connection allows, and every
// request that is not a read. Package storetest holds an implementation to it.
package store

import (
	"context"
	"errors"
	"time"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/locks"
)

// Store is safe for concurrent use. Its errors name their cause, and are fit to show to an agent.
type Store interface {
	Access
	Requests
	Rows
	Plans
	// Check finds out whether the store takes changes.
	Check(ctx context.Context) error
	Close() error
}

// Access keeps what each connection allows.
type Access interface {
	// Access is never stale, and is cheap enough for the start of every transaction. A connection that
	// the store does not know, or cannot read, is locked.
	Access(connection string) locks.Access
	// Unlock lifts the lock for every agent, in place of their own liftings.
	Unlock(ctx context.Context, connection string, mode locks.Mode, until time.Time) error
	// UnlockAgent lifts the lock for one agent, in place of any lifting that it has.
	UnlockAgent(ctx context.Context, connection string, lifting locks.Lifting) error
	// LockAgent takes an agent's own lifting away.
	LockAgent(ctx context.Context, connection, agent string) error
	// Lock always takes effect, ends every lifting, and raises the epoch. An error says only that it is not yet saved.
	Lock(ctx context.Context, connection string) error
	// RaiseEpoch is for a lock that came back by itself, or by an edit. Like Lock, it always takes effect.
	RaiseEpoch(ctx context.Context, connection string) error
	// Retry saves the locks that Lock could not, if there are any and it now can.
	Retry(ctx context.Context)
	// SetMode leaves the lock and its deadline as they are. It narrows the liftings whose mode is wider.
	SetMode(ctx context.Context, connection string, mode locks.Mode) error
	// AddRules keeps all of the rules or none. It ignores their IDs. A rule that it already has takes the new bound.
	AddRules(ctx context.Context, connection string, rules ...locks.Rule) error
	// RemoveRule returns the rule that it removed, or locks.ErrNoRule.
	RemoveRule(ctx context.Context, connection, id string) (locks.Rule, error)
}

// Requests keeps requests and operators' actions. A request that it gives is the caller's, but what that
// request points to is shared, and is replaced, never changed.
type Requests interface {
	// Put is a compare-and-swap. It stores a request whose Version is 0 if its id is new, and any other if
	// the stored one has the same Version; otherwise it returns ErrChanged. It returns ErrLocked for a
	// request that is Live in an epoch which has passed. Once the request is stored its Version is raised,
	// even if the sync then fails. A request with TextApart keeps the text that it has.
	Put(ctx context.Context, request *approvals.Request, durability Durability) error
	// Head gives a request without its text, if that is long, or ErrNotFound.
	Head(ctx context.Context, id string) (*approvals.Request, error)
	// Whole gives a head its text.
	Whole(ctx context.Context, head *approvals.Request) (*approvals.Request, error)
	// Waiting gives the heads of the requests that are pending or approved, oldest first.
	Waiting(ctx context.Context) ([]*approvals.Request, error)
	// WithKey gives the heads of up to limit requests that have a Key, newest first.
	WithKey(ctx context.Context, key string, limit int) ([]*approvals.Request, error)
	// CardsWithKey is WithKey among the requests that are pending, approved or rejected.
	CardsWithKey(ctx context.Context, key string, limit int) ([]*approvals.Request, error)
	// Unfinished gives the ids of the requests that are waiting, running or uncommitted.
	Unfinished(ctx context.Context) ([]string, error)
	// Find gives the newest requests that match, up to the filter's Limit, in the reverse of Ref.Compare's order.
	Find(ctx context.Context, filter activity.Filter) ([]activity.Ref, error)
	// WithPrefix gives up to two ids that start with prefix.
	WithPrefix(ctx context.Context, prefix string) ([]string, error)
	// Watch gives each Put from now on, in order, until ctx ends. Put never waits for it: the channel of
	// a watcher that falls far behind is closed while ctx is still live.
	Watch(ctx context.Context) <-chan Change
}

// Durability is how far a Put goes.
type Durability uint8

// The durabilities.
const (
	// Stored is for what is not worth a record in the audit trail, such as a card's impact.
	Stored Durability = iota
	// Logged is also on the audit trail. It survives a crash at once, and a power cut a moment later.
	Logged
	// Synced survives a power cut when Put returns.
	Synced
)

// Change is one Put. Watchers share the head, so they do not change it.
type Change struct {
	Head       *approvals.Request
	Durability Durability
}

// Errors of a Store.
var (
	ErrNotFound = errors.New("no request has that id")
	ErrChanged  = errors.New("the request has changed")
	ErrLocked   = errors.New("the connection has been locked since the request arrived")
)

// Declined reports whether an error is one of those, and so no failure of the store.
func Declined(err error) bool {
	return errors.Is(err, ErrChanged) || errors.Is(err, ErrLocked) || errors.Is(err, ErrNotFound)
}

// Update applies a change to the head of a request and stores it, trying again if another got there first.
// An error from change stores nothing.
func Update(ctx context.Context, requests Requests, id string, durability Durability, change func(*approvals.Request) error) (*approvals.Request, error) {
	for {
		request, err := requests.Head(ctx, id)
		if err != nil {
			return nil, err
		}
		if err := change(request); err != nil {
			return request, err
		}
		if err := requests.Put(ctx, request, durability); !errors.Is(err, ErrChanged) {
			return request, err
		}
	}
}

// Get gives a request with its text.
func Get(ctx context.Context, requests Requests, id string) (*approvals.Request, error) {
	head, err := requests.Head(ctx, id)
	if err != nil {
		return nil, err
	}
	return requests.Whole(ctx, head)
}
