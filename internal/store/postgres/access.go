package postgres

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"writegate/internal/store"
	"writegate/internal/store/accessfile"
	"writegate/internal/store/tables"
	"writegate/locks"
)

// marks is what the store knows of each connection beyond its document.
type marks map[string]mark

type mark struct {
	Epoch uint64 `json:"epoch"`
	// Locks counts the calls of Lock, which raise the epoch as deadlines do.
	Locks uint64 `json:"locks"`
	// Open says that the lock may have been lifted since the epoch was last raised.
	Open bool `json:"open"`
	// Imported has the digest of each access.json whose rules the connection has taken.
	Imported []string `json:"imported,omitempty"`
	Database string   `json:"database,omitempty"`
}

// accessRow is the table's one row, with the store's clock. A renewal leaves out a document that it has.
type accessRow struct {
	generation      int64
	document, marks []byte
	now             time.Time
}

// snapshot is the access at one generation.
type snapshot struct {
	generation  int64
	connections map[string]locks.Access
	marks       marks
	// The store's clock said storeTime no later than read. Going by it, no proxy sees a deadline pass early.
	storeTime, read time.Time
}

// view is the access as this proxy has it.
type view struct {
	installing sync.Mutex
	current    atomic.Pointer[snapshot]
	// changed wakes enforceChanges, and enforced is the generation that it last finished with.
	changed  chan struct{}
	enforced atomic.Int64
	// unenforced maps a connection to the generation of a lock that has not reached the sessions. The
	// connection stays locked until it has, even if it has been unlocked since.
	unenforced sync.Map
	// unsaved maps each connection whose lock could not be stored to the Problem that says so.
	unsaved sync.Map
}

func (v *view) generation() int64 {
	if current := v.current.Load(); current != nil {
		return current.generation
	}
	return 0
}

// Access implements store.Access. It reads the lease first, which is never newer than the snapshot.
func (s *Store) Access(connection string) locks.Access {
	trouble := s.lease.trouble()
	problem, unsaved := s.view.unsaved.Load(connection)
	access, current := locks.Access{Locked: true, Mode: locks.Supervised}, s.view.current.Load()
	if current != nil {
		if known, ok := current.connections[connection]; ok {
			access = accessfile.At(known, current.storeTime.Add(time.Since(current.read)))
		}
		access.Epoch = current.marks[connection].Epoch
	}
	locked := locks.Access{Locked: true, Mode: access.Mode, Rules: access.Rules, Epoch: access.Epoch}
	switch _, unenforced := s.view.unenforced.Load(connection); {
	case trouble != nil:
		locked.Problem, locked.StoreLost = trouble.Error(), true
	case unsaved:
		locked.Problem, locked.StoreLost = fmt.Sprint(problem), problem != ""
	case !unenforced:
		return access
	}
	return locked
}

// install takes a row as the view, unless the view is newer.
func (s *Store) install(row *accessRow) error {
	next := &snapshot{generation: row.generation, storeTime: row.now, read: time.Now()}
	v := &s.view
	v.installing.Lock()
	defer v.installing.Unlock()
	before := v.current.Load()
	if before != nil && before.generation >= row.generation {
		next.generation, next.connections, next.marks = before.generation, before.connections, before.marks
		v.current.Store(next)
		return nil
	}
	var err error
	if next.connections, err = accessfile.Parse(row.document); err == nil {
		err = json.Unmarshal(row.marks, &next.marks)
	}
	if err != nil {
		return fmt.Errorf("the locks in the store are malformed: %w", err)
	}
	for name, m := range next.marks {
		if before != nil && m.Locks > before.marks[name].Locks && s.duties.Load() != nil {
			v.unenforced.Store(name, next.generation)
		}
	}
	v.current.Store(next)
	signal(v.changed)
	return nil
}

// wentBack locks everything, because a store that was restored or has failed over may have lost a lock.
func (s *Store) wentBack() {
	s.log.Error("the store has lost changes, so every connection is locked")
	s.view.installing.Lock()
	defer s.view.installing.Unlock()
	for name := range s.view.current.Load().connections {
		s.view.unsaved.Store(name, "the store has lost changes")
	}
	s.view.current.Store(nil)
	s.view.enforced.Store(0)
}

func (s *Store) enforce() {
	if duties := s.duties.Load(); duties != nil {
		duties.Enforce()
	}
}

// enforceChanges holds the sessions to each new generation, and then tells the store.
func (s *Store) enforceChanges() {
	for {
		select {
		case <-s.view.changed:
		case <-s.ctx.Done():
			return
		}
		generation := s.view.generation()
		s.enforce()
		for name, at := range s.view.unenforced.Range {
			if at.(int64) <= generation {
				s.view.unenforced.CompareAndDelete(name, at)
			}
		}
		s.view.enforced.Store(generation)
		signal(s.lease.due)
	}
}

// draft is the row as one change edits it.
type draft struct {
	document []byte
	marks    marks
	now      time.Time
}

func (d *draft) lock(connection string) (err error) {
	m := d.marks[connection]
	m.Epoch, m.Locks, m.Open = m.Epoch+1, m.Locks+1, false
	d.marks[connection] = m
	d.document, err = accessfile.Locked(d.document, connection)
	return err
}

// review raises the epoch of a connection that has come to be locked for all, unless that has been done.
func (d *draft) review(connection string) (raised bool, _ error) {
	connections, err := accessfile.Parse(d.document)
	access, known := connections[connection]
	access = accessfile.At(access, d.now)
	m := d.marks[connection]
	open := known && (!access.Locked || slices.ContainsFunc(access.Liftings, func(l locks.Lifting) bool { return d.now.Before(l.Until) }))
	if raised = m.Open && !open; raised {
		m.Epoch++
	}
	m.Open = open
	d.marks[connection] = m
	return raised, err
}

// swapAccess changes the row by compare-and-swap, and gives it as it then is. An error of change's is declined.
func swapAccess(ctx context.Context, q tables.Querier, change func(*draft) error) (row *accessRow, declined, err error) {
	for row = new(accessRow); ; {
		d := &draft{}
		err := q.QueryRowContext(ctx, "SELECT generation, document, marks, clock_timestamp() FROM access").Scan(&row.generation, &d.document, &row.marks, &d.now)
		if err == nil {
			err = json.Unmarshal(row.marks, &d.marks)
		}
		if err != nil {
			return nil, nil, err
		}
		if declined := change(d); declined != nil {
			return nil, declined, nil
		}
		row.document = d.document
		if row.marks, err = json.Marshal(d.marks); err != nil {
			return nil, nil, err
		}
		err = q.QueryRowContext(ctx, `UPDATE access SET generation = generation + 1, document = ?, marks = ? WHERE generation = ?
			RETURNING generation, clock_timestamp(), pg_notify('`+accessChannel+`', '')::text`,
			string(row.document), string(row.marks), row.generation).Scan(&row.generation, &row.now, new(string))
		if !errors.Is(err, sql.ErrNoRows) {
			return row, nil, err
		}
	}
}

// changeAccess makes a change that this proxy sees when it returns. It also saves the locks that are unsaved.
func (s *Store) changeAccess(ctx context.Context, change func(*draft) error) error {
	unsaved := map[string]any{}
	for name, problem := range s.view.unsaved.Range {
		unsaved[fmt.Sprint(name)] = problem
	}
	var declined error
	err := s.use(ctx, workTime, func(ctx context.Context, q tables.Querier) (err error) {
		var row *accessRow
		row, declined, err = swapAccess(ctx, q, func(d *draft) error {
			for name := range unsaved {
				if err := d.lock(name); err != nil {
					return err
				}
			}
			return change(d)
		})
		if row == nil || err != nil {
			return err
		}
		for name := range unsaved {
			defer s.view.unsaved.Delete(name)
		}
		return s.install(row)
	})
	return errors.Join(err, declined)
}

// edit is what accessfile.Edits changes the document through.
func (s *Store) edit(ctx context.Context, connection string, edit func(document []byte) ([]byte, error)) error {
	return s.changeAccess(ctx, func(d *draft) (err error) {
		if _, err = d.review(connection); err != nil {
			return err
		}
		if d.document, err = edit(d.document); err != nil {
			return err
		}
		connections, err := accessfile.Parse(d.document)
		access, m := connections[connection], d.marks[connection]
		m.Open = m.Open || !access.Locked || len(access.Liftings) > 0
		d.marks[connection] = m
		return err
	})
}

// Lock implements store.Access.
func (s *Store) Lock(ctx context.Context, connection string) error {
	// The lock holds here from now, however slow the store is.
	s.view.unsaved.Store(connection, "")
	err := s.changeAccess(ctx, func(*draft) error { return nil })
	if err != nil {
		err = fmt.Errorf("locked on this proxy, but not on others until it can be saved: %w", err)
		s.view.unsaved.Store(connection, err.Error())
	}
	return err
}

// Retry implements store.Access.
func (s *Store) Retry(ctx context.Context) {
	for _, problem := range s.view.unsaved.Range {
		if problem != "" {
			_ = s.changeAccess(ctx, func(*draft) error { return nil }) // it saves them all
			return
		}
	}
}

// RaiseEpoch implements store.Access. Of the proxies that see a deadline pass, only the first raises it.
// If the store fails, the next change to the connection does.
func (s *Store) RaiseEpoch(ctx context.Context, connection string) error {
	_ = s.changeAccess(ctx, func(d *draft) error {
		if raised, err := d.review(connection); err != nil || raised {
			return err
		}
		return store.ErrChanged
	})
	return nil
}

// LockAgent implements store.Access.
func (s *Store) LockAgent(ctx context.Context, connection, agent string) error {
	if err := s.Edits.LockAgent(ctx, connection, agent); err != nil {
		return s.Lock(ctx, connection)
	}
	return nil
}

// NoteDatabase implements store.Cluster.
func (s *Store) NoteDatabase(ctx context.Context, connection, database string) (moved bool, err error) {
	if current := s.view.current.Load(); current != nil && current.marks[connection].Database == database {
		return false, nil
	}
	err = s.changeAccess(ctx, func(d *draft) error {
		m := d.marks[connection]
		moved, m.Database = m.Database != "" && m.Database != database, database
		if d.marks[connection] = m; moved {
			return d.lock(connection)
		}
		return nil
	})
	return moved && err == nil, err
}
