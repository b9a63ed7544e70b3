// Package contention asks a database how many connections it takes, and who waits for whose locks. It
// uses a side connection of its own, and decides nothing.
package contention

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"writegate/classify"
	"writegate/internal/config"
)

// Limits is how many connections a server takes.
type Limits struct {
	// Instance is the same for all the databases of one server.
	Instance string
	Server   int
	// Account is the limit of the proxy's own account, or 0 if it has none.
	Account int
}

// Wait is a session that waits for a lock.
type Wait struct {
	// Backend is the server's id for the session, or 0 if the account cannot see which it is.
	Backend uint64
	User    string
	// Blockers hold the lock, or are ahead in its queue. If the server does not name them, Unnamed says what they hold.
	Blockers []uint64
	Unnamed  Lock
	// SQL is the waiting statement, where Unnamed is NameLock.
	SQL string
	// Queues says that a schema change which waits in this way has the table's other users wait behind it.
	Queues bool
}

// Lock is a kind of lock whose holder the server does not name.
type Lock uint8

// The kinds.
const (
	NoLock Lock = iota
	// RowLock is held by a transaction that has written.
	RowLock
	// NameLock is a metadata lock, which even a read holds until its transaction ends, or a lock of a session.
	NameLock
)

// side is a connection that gives rows as text.
type side interface {
	limits(ctx context.Context) (Limits, error)
	waits(ctx context.Context) (waits []Wait, unseen error, err error)
	held(ctx context.Context, backend uint64) ([]string, error)
	end(ctx context.Context, backend uint64, age time.Duration) (found bool, err error)
	close()
}

// Monitor is a side connection to one server. Its methods are called one at a time. After an error it is closed and not used again.
type Monitor struct{ side side }

var errOtherServer = errors.New("the database's address led to another server than the session's")

// Open logs in. If server is not empty, the login must lead to the server that has that identity.
func Open(ctx context.Context, upstream config.Upstream, server string) (*Monitor, error) {
	open := openPostgres
	if upstream.Dialect == classify.MySQL {
		open = openMySQL
	}
	conn, reached, err := open(ctx, upstream)
	if err != nil {
		return nil, err
	}
	if server != "" && reached != server {
		conn.close()
		return nil, errOtherServer
	}
	return &Monitor{conn}, nil
}

// Limits asks how many connections the server takes.
func (m *Monitor) Limits(ctx context.Context) (Limits, error) { return m.side.limits(ctx) }

// Waits lists the sessions that wait for a lock. If the account lacks a privilege, unseen names it, and
// the list has what can be told without.
func (m *Monitor) Waits(ctx context.Context) (waits []Wait, unseen, err error) {
	return m.side.waits(ctx)
}

// Held describes each lock of a session that could keep another waiting, as in "rows of orders".
func (m *Monitor) Held(ctx context.Context, backend uint64) ([]string, error) {
	return m.side.held(ctx, backend)
}

// Close logs out.
func (m *Monitor) Close() { m.side.close() }

// number gives 0 for a NULL or a negative number.
func number(text string) uint64 {
	n, _ := strconv.ParseUint(text, 10, 63)
	return n
}

// limitsOf reads the answer to a query of a server's limits.
func limitsOf(rows [][]string, err error) (Limits, error) {
	if err != nil {
		return Limits{}, err
	}
	if len(rows) != 1 {
		return Limits{}, fmt.Errorf("the server gave %d rows for its connection limit", len(rows))
	}
	return Limits{Instance: rows[0][0], Server: int(number(rows[0][1])), Account: int(number(rows[0][2]))}, nil
}
