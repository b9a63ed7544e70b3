// Package capture says what one write changed, row by row, in a form that no session's settings affect.
// It does no I/O: internal/impact reads the rows.
package capture

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
)

// Write is the rows that one statement changed.
type Write struct {
	// Tables has the statement's own tables first, and then those that cascade, parents before children.
	Tables []*Table `json:"tables,omitempty"`
	// Missing says why the rows could not be kept. Tables is then empty.
	Missing string `json:"missing,omitempty"`
	// Elsewhere names the tables in which triggers or functions changed rows that are not kept. Only
	// PostgreSQL tells.
	Elsewhere []string `json:"elsewhere,omitempty"`
	// CallsFunctions says that the statement calls stored functions which may write, where the server does not tell.
	CallsFunctions bool `json:"calls_functions,omitempty"`
	// Triggers names the triggers that the statement fires.
	Triggers []string `json:"triggers,omitempty"`
}

// Table is the changed rows of one table.
type Table struct {
	Schema string `json:"schema"`
	Name   string `json:"name"`
	// Label is its name for people.
	Label   string   `json:"label"`
	Columns []Column `json:"columns"`
	// Triggered says that the table has triggers, or may have some that the account cannot see.
	Triggered bool `json:"triggered,omitempty"`
	// Key has the places of the key's columns in Columns.
	Key     []int    `json:"key"`
	Changes []Change `json:"changes"`
}

// Change is one row. An inserted row has no Before, and a deleted one no After.
type Change struct {
	Before Row `json:"before,omitempty"`
	After  Row `json:"after,omitempty"`
}

// Row has a value for each column, in the column's Form. A nil value is NULL.
type Row [][]byte

// Pick gives the values at some places.
func (r Row) Pick(places []int) Row {
	picked := make(Row, len(places))
	for i, place := range places {
		picked[i] = r[place]
	}
	return picked
}

// Equal reports whether two rows hold the same values.
func (r Row) Equal(other Row) bool {
	return slices.EqualFunc(r, other, func(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) })
}

// Digest identifies a row's values.
type Digest [16]byte

// Digest hashes the row.
func (r Row) Digest() Digest {
	hash := sha256.New()
	for _, value := range r {
		fmt.Fprintf(hash, "%t%d:%s", value == nil, len(value), value)
	}
	return Digest(hash.Sum(nil))
}

// Keys is the digests of some rows' keys, one after another. It is nil if the rows are not known, and
// empty if there are none.
type Keys []byte

// Add appends a key.
func (k Keys) Add(key Row) Keys {
	digest := key.Digest()
	return append(k, digest[:]...)
}

// Set gives the digests for looking up.
func (k Keys) Set() map[Digest]bool {
	set := map[Digest]bool{}
	for ; len(k) >= len(Digest{}); k = k[len(Digest{}):] {
		set[Digest(k)] = true
	}
	return set
}
