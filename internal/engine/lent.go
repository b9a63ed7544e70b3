package engine

import "errors"

// MaxLentBytes is how much one read on a lent session may return.
const MaxLentBytes = 128 << 20

// ErrCut says that a read on a lent session returned more than MaxLentBytes.
var ErrCut = errors.New("the result is too large")

// Lent is a session that an engine lends to a permit, just before and just after a covered statement.
// Its reads run in that statement's transaction, and the row locks that they take last as long.
type Lent interface {
	// Read runs queries in order, in one round trip if the protocol allows. A query that fails leaves
	// the transaction usable. An error that is a *Denial is one that the statement itself would have
	// met, such as a cancel or a deadlock: the permit must give it back.
	Read(queries ...Query) ([]*Table, error)
}

// Query is a read in the encoding of its request. Its i-th placeholder takes the value that the client
// bound to the covered statement at index Params[i].
type Query struct {
	SQL    string
	Params []int
}

// Reply is what the server said of a covered statement that succeeded.
type Reply struct {
	Rows int64
	// InsertID is the first key that a MySQL statement generated, or 0.
	InsertID uint64
}
