package tables

import (
	"context"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/store"
)

const (
	insertRequest = `INSERT INTO requests (id, version, time, connection, agent, kind, status, outcome, body, request_key)
		VALUES (?1, ?2 + 1, ?3, ?4, ?5, ?6, ?7, ?8, ?9, nullif(?10, '')) ON CONFLICT (id) DO `
	addRequest     = insertRequest + `NOTHING`
	replaceRequest = insertRequest + `UPDATE SET version = requests.version + 1, kind = ?6, status = ?7, outcome = ?8, body = ?9,
		request_key = nullif(?10, '')`
	swapRequest = `UPDATE requests SET version = ?2 + 1, time = ?3, connection = ?4, agent = ?5, kind = ?6, status = ?7, outcome = ?8,
		body = ?9, request_key = nullif(?10, '') WHERE id = ?1 AND version = ?2`
)

// Swap stores a request as store.Requests.Put says, but for its card and its epoch. head is request.Head().
func Swap(ctx context.Context, tx Querier, request, head *approvals.Request) error {
	if request.Version == 0 {
		return write(ctx, tx, addRequest, request, head)
	}
	return write(ctx, tx, swapRequest, request, head)
}

// Add stores a request that has no long text and is not in the tables, at the Version that it has.
func Add(ctx context.Context, tx Querier, request *approvals.Request) error {
	before := *request
	before.Version--
	return write(ctx, tx, addRequest, &before, &before)
}

// Replace stores a request in place of any earlier state of it.
func Replace(ctx context.Context, tx Querier, request *approvals.Request) error {
	return write(ctx, tx, replaceRequest, request, request.Head())
}

// write stores a request's head by one of the statements above, and its text if that is long and new.
func write(ctx context.Context, tx Querier, statement string, request, head *approvals.Request) error {
	body, err := activity.Marshal(head)
	if err != nil {
		return err
	}
	result, err := tx.ExecContext(ctx, statement, head.ID, head.Version, head.Time.UnixMicro(), head.Connection, head.Agent,
		head.Kind.String(), string(head.Status), string(head.Outcome), string(body), head.Key)
	if err != nil {
		return err
	}
	if changed, _ := result.RowsAffected(); changed == 0 {
		return store.ErrChanged
	}
	if err := AddTerms(ctx, tx, &head.Entry); err != nil {
		return err
	}
	if head.TextApart && !request.TextApart {
		_, err = tx.ExecContext(ctx, "INSERT INTO texts VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE SET statements = ?2, original = ?3",
			head.ID, store.EncodeText(request.Statements), store.EncodeText(request.Original))
	}
	return err
}
