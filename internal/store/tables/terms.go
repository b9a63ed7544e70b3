package tables

import (
	"context"
	"slices"
	"strings"

	"writegate/internal/activity"
	"writegate/internal/store"
)

// termsAtOnce keeps the statements that add terms few enough to stay prepared.
const termsAtOnce = 6

// AddTerms lets a request be found by the terms of one of its states. One that it already has costs no write.
func AddTerms(ctx context.Context, tx Querier, entry *activity.Entry) error {
	for terms := range slices.Chunk(store.TermsOf(entry), termsAtOnce) {
		args := make([]any, 0, 4*len(terms))
		for _, term := range terms {
			args = append(args, term.Text, entry.Time.UnixMicro(), entry.ID, term.Schema)
		}
		values := strings.Repeat(", (?, ?, ?, ?)", len(terms))[1:]
		if _, err := tx.ExecContext(ctx, "INSERT INTO terms VALUES"+values+" ON CONFLICT DO NOTHING", args...); err != nil {
			return err
		}
	}
	return nil
}

// AddTable lets a stored request be found by a table that it changed, and may not have named.
func AddTable(ctx context.Context, tx Querier, id string, table activity.TableName) error {
	term := store.TableTerm(table)
	_, err := tx.ExecContext(ctx, "INSERT INTO terms SELECT ?, time, id, ? FROM requests WHERE id = ? ON CONFLICT DO NOTHING", term.Text, term.Schema, id)
	return err
}

// AddTableOf is AddTable for a request that the tables do not have yet.
func AddTableOf(ctx context.Context, tx Querier, entry *activity.Entry, table activity.TableName) error {
	term := store.TableTerm(table)
	_, err := tx.ExecContext(ctx, "INSERT INTO terms VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", term.Text, entry.Time.UnixMicro(), entry.ID, term.Schema)
	return err
}

// HasTerms reports whether a stored request is found by each of its terms.
func HasTerms(ctx context.Context, from Querier, entry *activity.Entry) bool {
	return !slices.ContainsFunc(store.TermsOf(entry), func(term store.Term) bool {
		return from.QueryRowContext(ctx, "SELECT 1 FROM terms WHERE term = ? AND time = ? AND request = ? AND schema_name = ?",
			term.Text, entry.Time.UnixMicro(), entry.ID, term.Schema).Scan(new(int)) != nil
	})
}
