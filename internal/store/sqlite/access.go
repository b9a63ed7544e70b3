package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"maps"
	"time"

	"writegate/internal/store/tables"
	"writegate/locks"
)

// Epochs are kept in memory and saved after, so that a lock holds however full the disk is.

// Access implements store.Access. The epoch is read first, so that it is never newer than the lock.
func (s *Store) Access(connection string) locks.Access {
	epoch := s.epoch(connection)
	access := s.access.Access(connection)
	access.Epoch = epoch
	return access
}

// Unlock implements store.Access.
func (s *Store) Unlock(_ context.Context, connection string, mode locks.Mode, until time.Time) error {
	return s.access.Unlock(connection, mode, until)
}

// UnlockAgent implements store.Access.
func (s *Store) UnlockAgent(_ context.Context, connection string, lifting locks.Lifting) error {
	return s.access.UnlockAgent(connection, lifting)
}

// LockAgent implements store.Access.
func (s *Store) LockAgent(_ context.Context, connection, agent string) error {
	return s.access.LockAgent(connection, agent)
}

// Lock implements store.Access.
func (s *Store) Lock(ctx context.Context, connection string) error {
	return cmp.Or(s.access.Lock(connection), s.RaiseEpoch(ctx, connection))
}

// Retry implements store.Access.
func (s *Store) Retry(context.Context) { s.access.Retry() }

// SetMode implements store.Access.
func (s *Store) SetMode(_ context.Context, connection string, mode locks.Mode) error {
	return s.access.SetMode(connection, mode)
}

// AddRules implements store.Access.
func (s *Store) AddRules(_ context.Context, connection string, rules ...locks.Rule) error {
	return s.access.AddRules(connection, rules...)
}

// RemoveRule implements store.Access.
func (s *Store) RemoveRule(_ context.Context, connection, id string) (locks.Rule, error) {
	return s.access.RemoveRule(connection, id)
}

// RaiseEpoch implements store.Access. It does not report an epoch that could not be saved: the next
// Check saves it, and a proxy that starts locked raises it anyway.
func (s *Store) RaiseEpoch(ctx context.Context, connection string) error {
	s.epochsMu.Lock()
	s.epochs[connection]++
	s.epochsMu.Unlock()
	_ = s.saveEpochs(ctx)
	return nil
}

func (s *Store) epoch(connection string) uint64 {
	s.epochsMu.RLock()
	defer s.epochsMu.RUnlock()
	return s.epochs[connection]
}

// loadEpochs adds the saved epochs to the locks that were made before the database could be opened.
func (s *Store) loadEpochs(ctx context.Context, db *sql.DB) error {
	type saved struct {
		connection string
		epoch      uint64
	}
	all, err := tables.Collect(ctx, db, func(rows *sql.Rows) (e saved, err error) { return e, rows.Scan(&e.connection, &e.epoch) },
		"SELECT connection, epoch FROM epochs")
	s.epochsMu.Lock()
	defer s.epochsMu.Unlock()
	for _, e := range all {
		s.epochs[e.connection] += e.epoch
	}
	return err
}

// saveEpochs always writes a page, so it also shows whether the disk takes one.
func (s *Store) saveEpochs(ctx context.Context) error {
	d, err := s.open(ctx)
	if err != nil {
		return err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	unflushed := s.flush(d)
	s.epochsMu.RLock()
	epochs := maps.Clone(s.epochs)
	s.epochsMu.RUnlock()
	err = transact(d.writer, func(tx *sql.Tx) error {
		for connection, epoch := range epochs {
			if _, err := tx.Exec("REPLACE INTO epochs VALUES (?, ?)", connection, epoch); err != nil {
				return failed(err)
			}
		}
		_, err := tx.Exec("UPDATE trail SET checks = checks + 1")
		return failed(err)
	})
	return cmp.Or(unflushed, err)
}
