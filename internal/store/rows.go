package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"iter"
	"time"

	"writegate/internal/impact/capture"
)

// Rows keeps the rows that writes changed. They are personal data, and never reach the audit trail.
type Rows interface {
	// Keep stores one statement's rows and their keys, in place of any under the same request and step.
	// The request has been Put, and Find gives it for those tables and keys from now on.
	// With Synced, they and all that were kept before survive a power cut when Keep returns.
	Keep(ctx context.Context, kept *Kept, durability Durability) error
	// KeptBy gives what a request's statements changed, in the order of their steps, unless it has expired.
	KeptBy(ctx context.Context, id string) ([]*Kept, error)
	// ForgetRows erases the rows that were kept before a time, and gives their space back. Their keys stay.
	ForgetRows(ctx context.Context, before time.Time) error
	// InTransaction gives the requests that have a TransactionID, oldest first.
	InTransaction(ctx context.Context, transactionID string) ([]string, error)
}

// Kept is the rows that one statement of a request changed.
type Kept struct {
	Request string `json:"request"`
	// Step orders a request's statements, and Statement is this one's place in the entry's list.
	Step      int       `json:"step"`
	Statement int       `json:"statement"`
	Time      time.Time `json:"time"`
	capture.Write
}

// maxIndexedKey is the longest key that is indexed as it is.
const maxIndexedKey = 256

// IndexedKey gives a key's text as an index holds it.
func IndexedKey(key string) string {
	if len(key) <= maxIndexedKey {
		return key
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(key)))
}

// IndexedKeys gives the key of each changed row of a table, and both keys of a row whose key changed.
// A key may come twice.
func IndexedKeys(table *capture.Table) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, change := range table.Changes {
			last := ""
			for i, row := range []capture.Row{change.Before, change.After} {
				if row == nil {
					continue
				}
				key := table.KeyText(row)
				if (i == 0 || change.Before == nil || key != last) && !yield(IndexedKey(key)) {
					return
				}
				last = key
			}
		}
	}
}
