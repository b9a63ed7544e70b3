package tables

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"writegate/approvals"
	"writegate/internal/store"
)

const (
	takesAtOnce = 200
	replaceTake = " ON CONFLICT (plan, step) DO UPDATE SET turn = plan_takes.turn + 1, request = excluded.request, slot = excluded.slot"
)

// Takes implements store.Plans.
func (t Tables) Takes(ctx context.Context, plan string, from, to int) (takes []store.Take, err error) {
	scan := func(rows *sql.Rows) (take store.Take, err error) {
		err = rows.Scan(&take.Step, &take.Turn, &take.Request, &take.Slot)
		return take, err
	}
	err = t.db.Glance(ctx, func(ctx context.Context, q Querier) (err error) {
		takes, err = Collect(ctx, q, scan, "SELECT step, turn, request, slot FROM plan_takes WHERE plan = ? AND step >= ? AND step < ? ORDER BY step", plan, from, to)
		return err
	})
	return takes, err
}

// Take implements store.Plans.
func (t Tables) Take(ctx context.Context, plan *approvals.Request, takes []store.Take) error {
	// In one order, two callers cannot each wait for a row that the other has.
	takes = slices.SortedFunc(slices.Values(takes), func(a, b store.Take) int { return a.Step - b.Step })
	return t.db.Change(ctx, func(ctx context.Context, tx Querier) error {
		for some := range slices.Chunk(takes, takesAtOnce) {
			args := make([]any, 0, 5*len(some))
			for _, take := range some {
				args = append(args, plan.ID, take.Step, take.Turn, take.Request, take.Slot)
			}
			values := strings.Repeat(", (?, ?, ?, ?, ?)", len(some))[1:]
			result, err := tx.ExecContext(ctx, "INSERT INTO plan_takes VALUES"+values+replaceTake+" WHERE plan_takes.turn + 1 = excluded.turn", args...)
			if err != nil {
				return err
			}
			if taken, _ := result.RowsAffected(); taken != int64(len(some)) {
				return store.ErrChanged
			}
		}
		same, err := Collect(ctx, tx, ScanText, "SELECT id FROM requests WHERE id = ? AND version = ?", plan.ID, plan.Version)
		if err == nil && len(same) == 0 {
			return store.ErrChanged
		}
		return err
	})
}

// RestoreTakes marks the steps of its plan that a request holds, whoever took them last.
func RestoreTakes(ctx context.Context, tx Querier, request *approvals.Request) error {
	for slot, statement := range request.Statements {
		if statement.PlanStatement == 0 || request.Undid(slot) {
			continue
		}
		_, err := tx.ExecContext(ctx, "INSERT INTO plan_takes VALUES (?, ?, 1, ?, ?)"+replaceTake, request.Plan, statement.PlanStatement-1, request.ID, slot)
		if err != nil {
			return err
		}
	}
	return nil
}
