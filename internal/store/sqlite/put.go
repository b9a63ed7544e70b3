package sqlite

import (
	"context"
	"database/sql"

	"writegate/approvals"
	"writegate/internal/audit"
	"writegate/internal/store"
	"writegate/internal/store/tables"
)

// Put implements store.Requests.
func (s *Store) Put(ctx context.Context, request *approvals.Request, durability store.Durability) error {
	d, err := s.open(ctx)
	if err != nil {
		return err
	}
	receipt, err := s.put(d, request, durability)
	if err != nil {
		return err
	}
	request.Version++
	if durability == store.Synced {
		return receipt.Sync()
	}
	return nil
}

func (s *Store) put(d *database, request *approvals.Request, durability store.Durability) (receipt audit.Receipt, err error) {
	stored := *request
	stored.Entry = request.Stored()
	head := stored.Head()

	s.writing.Lock()
	defer s.writing.Unlock()
	if request.Live() && request.Epoch < s.epoch(request.Connection) {
		return receipt, store.ErrLocked
	}
	if s.recent.admits(head, durability) {
		receipt, err = s.putRecent(d, head)
	} else {
		receipt, err = s.putInTables(d, &stored, head, durability)
	}
	if err != nil {
		return receipt, err
	}
	if request.Card == nil {
		s.cards.Delete(request.ID)
	} else {
		s.cards.Store(request.ID, request.Card)
	}
	head.Version++
	s.Tell(store.Change{Head: head, Durability: durability})
	return receipt, nil
}

func (s *Store) putInTables(d *database, request, head *approvals.Request, durability store.Durability) (receipt audit.Receipt, err error) {
	// The tables take the trail's records in order.
	if err := s.flush(d); err != nil {
		return receipt, err
	}
	tx, err := d.writer.Begin()
	if err != nil {
		return receipt, failed(err)
	}
	defer func() { _ = tx.Rollback() }()
	if err := tables.Swap(context.Background(), tx, request, head); err != nil {
		return receipt, failed(err)
	}
	if durability == store.Stored {
		return receipt, failed(tx.Commit())
	}
	// A disk that is nearly full takes the record and not the commit, and the record must then go too.
	return s.chain.AppendIf(&request.Entry, request.TextApart, func(seq uint64) error {
		if err := noteTrail(tx, seq); err != nil {
			return err
		}
		return failed(tx.Commit())
	})
}

func noteTrail(tx *sql.Tx, seq uint64) error {
	_, err := tx.Exec("UPDATE trail SET seq = ?", seq)
	return failed(err)
}
