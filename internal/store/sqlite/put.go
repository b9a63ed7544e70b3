package sqlite

import (
	"context"
	"database/sql"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/internal/store"
)

const (
	insertRequest = `INSERT INTO requests (id, version, time, connection, agent, kind, status, outcome, body, request_key)
		VALUES (?1, ?2 + 1, ?3, ?4, ?5, ?6, ?7, ?8, ?9, nullif(?10, '')) ON CONFLICT (id) DO `
	addRequest     = insertRequest + `NOTHING`
	replaceRequest = insertRequest + `UPDATE SET version = version + 1, kind = ?6, status = ?7, outcome = ?8, body = ?9,
		request_key = nullif(?10, '')`
	swapRequest = `UPDATE requests SET version = ?2 + 1, kind = ?6, status = ?7, outcome = ?8, body = ?9,
		request_key = nullif(?10, '') WHERE id = ?1 AND version = ?2`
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
	statement := swapRequest
	if request.Version == 0 {
		statement = addRequest
	}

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
	if err := write(tx, statement, &stored, head); err != nil {
		return receipt, err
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

// write stores a request's head by one of the statements above, and its text if that is long and new.
func write(tx *sql.Tx, statement string, request, head *approvals.Request) error {
	body, err := activity.Marshal(head)
	if err != nil {
		return failed(err)
	}
	result, err := tx.Exec(statement, head.ID, head.Version, head.Time.UnixMicro(), head.Connection, head.Agent,
		head.Kind.String(), string(head.Status), string(head.Outcome), string(body), head.Key)
	if err != nil {
		return failed(err)
	}
	if changed, _ := result.RowsAffected(); changed == 0 {
		return store.ErrChanged
	}
	if head.TextApart && !request.TextApart {
		_, err = tx.Exec("REPLACE INTO texts VALUES (?, ?, ?)", head.ID, store.EncodeText(request.Statements), store.EncodeText(request.Original))
	}
	return failed(err)
}

func noteTrail(tx *sql.Tx, seq uint64) error {
	_, err := tx.Exec("UPDATE trail SET seq = ?", seq)
	return failed(err)
}
