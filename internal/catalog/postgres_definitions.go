package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// batchSize bounds the locks that are held at once.
	batchSize = 50
	// retryTime is how long one load spends on definitions that were locked at the last.
	retryTime = 100 * time.Millisecond
)

// object is a view, or a function with an SQL-standard body. To print either, the server locks the
// tables that it names, so it would wait behind uncommitted DDL.
type object struct {
	OID      uint32
	Function bool
}

type definition struct {
	object
	// Version changes when the object is redefined.
	Version string
	text    string
}

// definitions holds what is known of each object. One that is locked keeps its earlier text if it
// has not been redefined, and has none otherwise.
type definitions struct {
	known   map[object]definition
	pending map[object]bool
}

// replace reads every definition, since a rename elsewhere changes how one is printed.
func (d *definitions) replace(ctx context.Context, s *postgresSession, all []definition) error {
	known, objects := make(map[object]definition, len(all)), make([]object, len(all))
	for i, fresh := range all {
		if earlier := d.known[fresh.object]; earlier.Version == fresh.Version {
			fresh.text = earlier.text
		}
		known[fresh.object], objects[i] = fresh, fresh.object
	}
	d.known, d.pending = known, map[object]bool{}
	for batch := range slices.Chunk(objects, batchSize) {
		if err := d.fetch(ctx, s, batch); err != nil {
			return err
		}
	}
	return nil
}

// retry reads some of the pending definitions. The map's random order gives each its turn.
func (d *definitions) retry(ctx context.Context, s *postgresSession) error {
	deadline := time.Now().Add(retryTime)
	for o := range d.pending {
		if err := d.fetch(ctx, s, []object{o}); err != nil {
			return err
		}
		if !d.pending[o] { // time spent on one that is free again is not held against the rest
			deadline = time.Now().Add(retryTime)
		} else if time.Now().After(deadline) {
			break
		}
	}
	return nil
}

// fetch reads a batch, or, if the server refuses it, each of its objects alone.
func (d *definitions) fetch(ctx context.Context, s *postgresSession, batch []object) error {
	calls := make([]string, len(batch))
	for i, o := range batch {
		if calls[i] = fmt.Sprintf("pg_get_viewdef(%d::oid)", o.OID); o.Function {
			calls[i] = fmt.Sprintf("pg_get_function_sqlbody(%d::oid)", o.OID)
		}
	}
	results, failure := s.conn.Exec(ctx, "SAVEPOINT printing; SET LOCAL lock_timeout = 1; SELECT "+strings.Join(calls, ", ")).ReadAll()
	if _, refused := errors.AsType[*pgconn.PgError](failure); failure != nil && !refused {
		return failure
	}
	// Rolling back also gives the locks up.
	if err := s.exec(ctx, "ROLLBACK TO printing; RELEASE printing"); err != nil {
		return errors.Join(failure, err)
	}
	for i, o := range batch {
		switch {
		case failure == nil:
			fetched := d.known[o]
			fetched.text = string(results[len(results)-1].Rows[0][i])
			d.known[o] = fetched
			delete(d.pending, o)
		case len(batch) == 1:
			d.pending[o] = true
		default:
			if err := d.fetch(ctx, s, batch[i:i+1]); err != nil {
				return err
			}
		}
	}
	return nil
}
