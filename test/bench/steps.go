package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"writegate/internal/activity"
	"writegate/internal/operator/control"
	"writegate/internal/operator/history"
	"writegate/locks"
	"writegate/test/lab"
)

const (
	writeOneRow       = "UPDATE counters SET n = n + 1 WHERE id = 1"
	readOneRow        = "SELECT n FROM counters WHERE id = 1"
	readInTransaction = "read-in-transaction"
	// thinkTime is the pause of an agent that connects for each query.
	thinkTime = 10 * time.Millisecond
	pollTime  = 500 * time.Microsecond
)

var tasks = []task{
	either("write", locks.FullAccess, statement(writeOneRow)),
	either("write-bounded", locks.AutoAcceptEdits, statement(writeOneRow)),
	either("unknown", locks.FullAccess, statement("SELECT bump()")),
	either("unknown-then-read", locks.FullAccess, statement("CALL call_bump()", readOneRow)),
	either(readInTransaction, locks.FullAccess, readsBetweenWrites),
	either("connect", "", connectAfter(thinkTime)),
	either("connect-back-to-back", "", connectAfter(0)),
	either("new-shape", "", newShape),
	either("mistyped", "", mistyped),
	{name: "card", mode: locks.Supervised, direct: statement(readOneRow, writeOneRow), proxied: approved(statement(writeOneRow))},
	{name: "plan", mode: locks.Supervised, direct: runPlan, proxied: approvedPlan, long: true},
	{name: "script", mode: locks.Supervised, direct: runScript, proxied: approved(runScript), long: true},
	{name: "undo", mode: locks.FullAccess, direct: statement(writeOneRow), proxied: undo},
	{name: "mcp-read", direct: statement(readOneRow), proxied: readByTool},
	either("schema-change", locks.FullAccess, newTable),
	either("new-view", locks.FullAccess, newView),
	{name: "search", proxied: search, prepare: fillRecord},
}

func either(name string, mode locks.Mode, do step) task {
	return task{name: name, mode: mode, direct: do, proxied: do}
}

func statement(sql ...string) step {
	return func(ctx context.Context, a *agent) (time.Duration, error) {
		return timed(func() error { return a.run(ctx, sql...) })
	}
}

// newTable uses the table that it has made, so that no part of the cost is left to a later statement.
func newTable(ctx context.Context, a *agent) (time.Duration, error) {
	name := fmt.Sprint("made_", a.site.serial)
	return statement("CREATE TABLE "+name+" (id int PRIMARY KEY, body text)", "SELECT id FROM "+name)(ctx, a)
}

// newView makes something with code behind it, after which the proxy reads the whole catalog.
func newView(ctx context.Context, a *agent) (time.Duration, error) {
	name := fmt.Sprint("made_", a.site.serial)
	return statement("CREATE VIEW "+name+" AS SELECT id FROM counters", "SELECT id FROM "+name)(ctx, a)
}

// readsBetweenWrites times one read of ten that follow a write.
func readsBetweenWrites(ctx context.Context, a *agent) (time.Duration, error) {
	const reads = 10
	if err := a.run(ctx, "BEGIN", writeOneRow); err != nil {
		return 0, err
	}
	took, err := statement(slices.Repeat([]string{readOneRow}, reads)...)(ctx, a)
	return took / reads, errors.Join(err, a.run(ctx, "COMMIT"))
}

func connectAfter(pause time.Duration) step {
	return func(ctx context.Context, a *agent) (time.Duration, error) {
		time.Sleep(pause)
		return timed(func() error {
			brief, err := a.site.connect(ctx, a.path)
			if err != nil {
				return err
			}
			return errors.Join(brief.run(ctx, readOneRow), brief.close())
		})
	}
}

func newShape(ctx context.Context, a *agent) (time.Duration, error) {
	return statement(fmt.Sprintf("SELECT c.name, o.total AS total_%d FROM orders o JOIN customers c ON c.id = o.customer_id WHERE o.id = 1", a.site.serial))(ctx, a)
}

func mistyped(ctx context.Context, a *agent) (time.Duration, error) {
	took, err := statement(fmt.Sprint("SELECT * FROM countrs_", a.site.serial))(ctx, a)
	if err == nil || !strings.Contains(err.Error(), "exist") {
		return 0, errors.Join(errors.New("the server did not say that the table is missing"), err)
	}
	return took, nil
}

// approved lasts from sending a request, through its card and its count, to its result.
func approved(send step) step {
	return func(ctx context.Context, a *agent) (time.Duration, error) {
		return timed(func() error {
			both, ctx := errgroup.WithContext(ctx)
			both.Go(func() error {
				_, err := send(ctx, a)
				return err
			})
			both.Go(func() error { return a.site.approveOnceCounted(ctx) })
			return both.Wait()
		})
	}
}

func (s *site) approveOnceCounted(ctx context.Context) error {
	for pause := pollTime; ; pause += pause / 8 {
		cards, err := s.operator.Pending(ctx)
		if err != nil {
			return err
		}
		if len(cards) > 0 && !cards[0].Counting {
			return s.operator.Approve(ctx, cards[0].ID, control.Approval{})
		}
		time.Sleep(pause)
	}
}

// undo lasts from asking to take a write back, through the card and its approval, to the restored row.
func undo(ctx context.Context, a *agent) (time.Duration, error) {
	operator := a.site.operator
	if err := a.run(ctx, writeOneRow); err != nil {
		return 0, err
	}
	writes, err := history.Collect(operator.Activity(ctx, activity.Filter{Writes: true, Limit: 1}))
	if err != nil || len(writes) != 1 {
		return 0, errors.Join(errors.New("the write is not on record"), err)
	}
	return timed(func() error {
		card, err := operator.Undo(ctx, writes[0].ID, control.UndoOptions{})
		if err != nil {
			return err
		}
		return operator.Approve(ctx, card.ID, control.Approval{})
	})
}

func (s *site) plan() []string {
	statements := make([]string, s.size.planned)
	for i := range statements {
		statements[i] = fmt.Sprintf("UPDATE counters SET n = %d WHERE id = 1", s.serial*s.size.planned+i)
	}
	return statements
}

func runPlan(ctx context.Context, a *agent) (time.Duration, error) {
	return statement(a.site.plan()...)(ctx, a)
}

// runScript sends a plan's statements as one request.
func runScript(ctx context.Context, a *agent) (time.Duration, error) {
	return statement(strings.Join(a.site.plan(), "; "))(ctx, a)
}

// approvedPlan lasts from asking to the end of the plan's last statement.
func approvedPlan(ctx context.Context, a *agent) (time.Duration, error) {
	plan := a.site.plan()
	return timed(func() error {
		if err := a.run(ctx, "SELECT writegate.request('a benchmark', '"+strings.Join(plan, "; ")+"')"); err != nil {
			return err
		}
		if err := a.site.approveOnceCounted(ctx); err != nil {
			return err
		}
		return a.run(ctx, plan...)
	})
}

const needle = "a needle in the record"

// fillRecord puts one read that a search can find behind many that it cannot.
func fillRecord(ctx context.Context, s *site) error {
	const clients = 8
	read := func(times int, sql string) error {
		a, err := s.connect(ctx, s.proxied)
		if err != nil {
			return err
		}
		return errors.Join(a.run(ctx, slices.Repeat([]string{sql}, times)...), a.close())
	}
	if err := read(1, "SELECT '"+needle+"'"); err != nil {
		return err
	}
	var all errgroup.Group
	for range clients {
		all.Go(func() error { return read(s.size.recorded/clients, "SELECT 1") })
	}
	return all.Wait()
}

func search(ctx context.Context, a *agent) (time.Duration, error) {
	return timed(func() error {
		found, err := history.Collect(a.site.operator.Activity(ctx, activity.Filter{Connection: lab.Connection, Text: needle}))
		if err == nil && len(found) != 1 {
			err = fmt.Errorf("the search found %d entries", len(found))
		}
		return err
	})
}
