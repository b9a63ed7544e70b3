package postgres

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/internal/store"
	"writegate/internal/store/tables"
)

// Put implements store.Requests. A commit that was not answered may have happened, so it too raises the Version.
func (s *Store) Put(ctx context.Context, request *approvals.Request, durability store.Durability) error {
	stored := *request
	stored.Entry = request.Stored()
	head := stored.Head()
	var receipt audit.Receipt
	var chainErr error
	size := activity.TextBytes(stored.Statements)
	if request.Card != nil {
		size += 2 * activity.TextBytes(request.Card.Statements)
	}
	err := s.use(ctx, timeFor(size), func(ctx context.Context, _ tables.Querier) error {
		tx, err := s.pool.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		card, err := s.write(ctx, portable{tx}, &stored, head, durability)
		if err != nil {
			return err
		}
		commit := func(uint64) error {
			request.Version++
			// It is cached first, for whoever reads the request as soon as it is there.
			if card.card != nil {
				s.cards.Add(head.ID, card)
			}
			if err = tx.Commit(); err != nil || card.card == nil {
				s.cards.Remove(head.ID)
			}
			return err
		}
		if durability == store.Stored {
			return commit(0)
		}
		logged := &stored
		if stored.TextApart && !s.textOnChain.Contains(head.ID) {
			if logged, err = tables.WithText(ctx, portable{tx}, head); err != nil {
				return err
			}
		}
		if receipt, chainErr = s.chain.AppendIf(&logged.Entry, logged.TextApart, commit); chainErr == nil && head.TextApart {
			s.textOnChain.Add(head.ID, struct{}{})
		}
		return err
	})
	if err != nil {
		return err
	}
	if chainErr != nil {
		return chainErr
	}
	head.Version++
	s.Tell(store.Change{Head: head, Durability: durability})
	if durability == store.Synced {
		return receipt.Sync()
	}
	return nil
}

// write does all of a Put but its commit. The others hear of it only if that follows.
func (s *Store) write(ctx context.Context, tx tables.Querier, request, head *approvals.Request, durability store.Durability) (card storedCard, err error) {
	if head.Version == 0 && head.Pending() && head.Joinable() {
		if err := s.refuseTwin(ctx, tx, head); err != nil {
			return card, err
		}
	}
	if err := tables.Swap(ctx, tx, request, head); err != nil {
		return card, err
	}
	var epoch uint64
	var leased bool
	var cardVersion int64
	var transactionID sql.NullString
	err = tx.QueryRowContext(ctx, `SELECT coalesce((marks -> ?1::text ->> 'epoch')::bigint, 0), EXISTS (SELECT FROM proxies WHERE owner = ?2 AND NOT departed),
			card_version, transaction_id, pg_notify('`+requestsChannel+`', ?4)::text FROM access, requests WHERE id = ?3`,
		head.Connection, s.owner, head.ID, fmt.Sprintln(s.owner, head.ID, durability)).Scan(&epoch, &leased, &cardVersion, &transactionID, new(string))
	switch {
	case err != nil:
		return card, err
	case !leased:
		return card, errDeparted
	case head.Live() && head.Epoch < epoch:
		return card, store.ErrLocked
	}
	if transactionID.String != head.TransactionID {
		if err := noteTransaction(ctx, tx, head); err != nil {
			return card, err
		}
	}
	return s.writeCard(ctx, tx, head, cardVersion)
}

// noteTransaction fills the column that SQLite derives from the body, where PostgreSQL's JSON would refuse a NUL.
func noteTransaction(ctx context.Context, tx tables.Querier, request *approvals.Request) error {
	_, err := tx.ExecContext(ctx, "UPDATE requests SET transaction_id = nullif(?, '') WHERE id = ?", request.TransactionID, request.ID)
	return err
}

// refuseTwin has first sends of one request take turns, and lets only the first of them make a card.
func (s *Store) refuseTwin(ctx context.Context, tx tables.Querier, head *approvals.Request) error {
	if _, err := tx.ExecContext(ctx, "SELECT pg_advisory_xact_lock(1, hashtext(?))", head.Key); err != nil {
		return err
	}
	same, err := s.heads(ctx, tx, "request_key = ? AND status = 'pending'", head.Key)
	if slices.ContainsFunc(same, func(r *approvals.Request) bool { return r.Scope == head.Scope && r.AwaitsCall(head.Epoch, time.Now()) }) {
		return store.ErrChanged
	}
	return err
}
