package engine

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"golang.org/x/text/encoding"

	"writegate/classify"
)

// Request is what a client sent as one unit.
type Request struct {
	// Parts has one part for a query string, and one for each execution in a batch.
	Parts []Part
	Env   classify.Env
	// Charset is the encoding of each part's SQL; nil is UTF-8.
	Charset encoding.Encoding
	// Transaction is the state in which the request's first statement will run.
	Transaction Transaction
	// ReadOnlySession says that the client itself made READ ONLY its default.
	ReadOnlySession bool
	// CountsChanged says that an UPDATE's reply counts changed rows, not matched ones.
	CountsChanged bool
	// Database is used only until the request is refused or may run.
	Database Database
	// Preparing asks only whether the texts may be prepared, which can run code too. The answer is Pass or Refuse.
	Preparing bool
	// Refusal, if not nil, is the engine's own reason to turn the request away. The gate only records it.
	Refusal *Denial
}

// Part is one text with the values bound to it.
type Part struct {
	SQL     string
	Verdict *classify.Verdict
	// Params are the bound values as UTF-8 text; nil is NULL.
	Params []*string
	// Types are the types that the client declared for those values, in its protocol's own numbers.
	Types []uint32
	// Numeric says which of them are numbers, if the server converts what a number is compared with.
	Numeric []bool
	// Prepared says that the text must stay one statement if it is edited.
	Prepared bool
	// Fixed says that SQL only describes what will run, so it cannot be edited.
	Fixed bool
	// NamesMayHaveChanged says that something which no part shows runs before it, and may change where its names lead.
	NamesMayHaveChanged bool
	// Edited is set by the gate when SQL and Verdict are an operator's. The client is to be told.
	Edited bool
}

// Target gives the session that statement i, a Cancel or a Kill, aims at.
func (p *Part) Target(i int) (id uint64, ok bool) {
	statement := &p.Verdict.Statements[i]
	n := statement.TargetParam
	if n == 0 {
		return statement.Target, true
	}
	if n > len(p.Params) || p.Params[n-1] == nil {
		return 0, false
	}
	id, err := strconv.ParseUint(*p.Params[n-1], 10, 64)
	return id, err == nil
}

// Transaction is the state of a session's transaction, as far as a write cares.
type Transaction uint8

// The states.
const (
	// NoTransaction also covers a MySQL session with autocommit off, between transactions.
	NoTransaction Transaction = iota
	// ReadOnlyTransaction began while locked, or the client asked for READ ONLY.
	ReadOnlyTransaction
	WritableTransaction
)

// Database is a session's own view of the data. Its calls come one at a time, run under the second
// guard as far as the server allows, and leave the client's transaction as it was, also when they
// fail or ctx ends them.
type Database interface {
	// Scope says where unqualified names lead. searchPath is empty in MySQL.
	Scope(ctx context.Context) (database, searchPath string, err error)
	// Query runs a read in the encoding of the request. Its i-th placeholder takes the value that
	// the client bound at index params[i] of the given part, with the same type.
	Query(ctx context.Context, sql string, part int, params []int) (*Table, error)
}

// Table is a small result as UTF-8 text; a nil cell is NULL.
type Table struct {
	Columns []string    `json:"columns"`
	Rows    [][]*string `json:"rows"`
}

// Permit lets one request run once. It is on record before the engine gets it.
type Permit interface {
	// Covers reports whether a statement runs with the second guard off. The rest are reads.
	Covers(part, statement int) bool
	// Check is asked before each covered statement is sent, once or more. A denial stops the request,
	// and a lock's revokes the transaction. atomic says that all of the statement shares its transaction's outcome. One that
	// does not is let finish at a deadline, and is in doubt after a rollback unless Learnt says more.
	Check(part, statement int, atomic bool) *Denial
	// Learnt gives a checked statement an outcome apart from its transaction's, as soon as that is known:
	// it failed and was undone by itself, or it stands already. It may come after Finish.
	Learnt(part, statement int, outcome TxOutcome)
	// Bounded reports whether Wrote may deny. If so, a covered statement must be one that can be
	// rolled back, and its result is kept from the client until Wrote has answered.
	Bounded() bool
	// Before lends the session just before a covered statement of a Bounded permit is executed. On a
	// denial the statement is not sent.
	Before(part, statement int, session Lent) *Denial
	// Wrote reports a covered statement's success, in order, and lends the session again. On a denial the
	// statement is rolled back and the request goes no further.
	Wrote(part, statement int, reply Reply, session Lent) *Denial
	// Finish is called exactly once, before the client learns that the request has ended.
	Finish(result Result)
}

// Result is how a request ended.
type Result struct {
	// Rows counts the rows returned or changed.
	Rows int64
	// Error is the text that the client got, or empty.
	Error string
	// Unseen says that the request was sent and the session ended before its answer.
	Unseen bool
	// Output holds up to Session.CaptureRows rows, or is nil.
	Output *Table
}

// Add takes in the result of a later part of the same request. The first error and the first rows count.
func (r *Result) Add(later Result) {
	r.Rows, r.Unseen = r.Rows+later.Rows, r.Unseen || later.Unseen
	r.Error, r.Output = cmp.Or(r.Error, later.Error), cmp.Or(r.Output, later.Output)
}

// Read is a request that passed as a read. Its byte slices are borrowed.
type Read struct {
	// SQL is UTF-8, where the client's text is.
	SQL     []byte
	Verdict *classify.Verdict
	// Params are the bound values as text; nil is NULL.
	Params  [][]byte
	Started time.Time
	Result
}
