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
	tx, err := d.writer.Begin()
	if err != nil {
		return receipt, failed(err)
	}
	defer func() { _ = tx.Rollback() }()
	if err := tables.Swap(context.Background(), tx, &stored, head); err != nil {
		return receipt, failed(err)
	}
	if durability == store.Stored {
		err = failed(tx.Commit())
	} else {
		// A disk that is nearly full takes the record and not the commit, and the record must then go too.
		receipt, err = s.chain.AppendIf(&stored.Entry, stored.TextApart, func(seq uint64) error {
			if err := noteTrail(tx, seq); err != nil {
				return err
			}
			return failed(tx.Commit())
		})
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

func noteTrail(tx *sql.Tx, seq uint64) error {
	_, err := tx.Exec("UPDATE trail SET seq = ?", seq)
	return failed(err)
}
