package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/impact/capture"
	"writegate/internal/store"
	"writegate/internal/undo"
	"writegate/locks"
)

// AskUndo makes the card of an undo. It asks in every mode.
func (c *Connection) AskUndo(ctx context.Context, asked activity.Undo) (activity.Entry, error) {
	g := c.gate
	named, err := g.Store.Head(ctx, asked.Of)
	if err != nil {
		return activity.Entry{}, err
	}
	access := c.Access().For(named.Agent)
	if access.Locked {
		return activity.Entry{}, fmt.Errorf("%s is locked, and an undo is a write; lift the lock with 'writegate unlock %[1]s'", c.Name)
	}
	ids, err := g.writesToUndo(ctx, named, asked.Transaction)
	if err != nil {
		return activity.Entry{}, err
	}
	writes, err := g.loadWrites(ctx, ids)
	if err != nil {
		return activity.Entry{}, err
	}
	report, err := writes.plan.Check(ctx, c.UpstreamFor(named.Agent))
	if err == nil {
		err = report.Acceptable(asked.SkipChanged)
	}
	if err != nil {
		return activity.Entry{}, fmt.Errorf("nothing was undone: %w", err)
	}

	now := time.Now().UTC()
	asked.Skipped = int64(len(report.Conflicts))
	record := &approvals.Request{Owner: g.owner, Epoch: access.Epoch, Entry: activity.Entry{
		ID: activity.NewID(), Time: now, Deadline: new(now.Add(g.Config().Approvals.Timeout)), Status: activity.Pending,
		Connection: c.Name, Agent: named.Agent, Dialect: c.Upstream.Dialect, Database: named.Database,
		Kind: classify.Edit, Tool: "UNDO", Undo: &asked, Undoes: ids, Undoable: &activity.Undoable{Possible: true},
	}}
	describeUndo(record, writes, report)
	if err := g.recorder.put(record, store.Logged); err != nil {
		return activity.Entry{}, err
	}
	g.Notifier.Held(new(record.Stored()))
	return record.Shown(), nil
}

// writesToUndo gives the ids of the requests that an undo takes back, oldest first.
func (g *Gate) writesToUndo(ctx context.Context, named *approvals.Request, transaction bool) (ids []string, _ error) {
	if !transaction {
		return []string{named.ID}, nil
	}
	first := cmp.Or(named.TransactionID, named.ID)
	later, err := g.Store.InTransaction(ctx, first)
	if err != nil {
		return nil, err
	}
	for _, id := range append([]string{first}, later...) {
		r, err := g.Store.Head(ctx, id)
		if err != nil {
			return nil, err
		}
		if r.Undoable != nil && r.Outcome != "" && r.Outcome != activity.RolledBack && r.UndoneBy == "" {
			ids = append(ids, id)
		}
	}
	if ids == nil {
		ids = []string{named.ID} // which says why not
	}
	return ids, nil
}

// keptWrites is the requests that an undo takes back, with the rows of their statements that stand.
type keptWrites struct {
	requests   []*approvals.Request
	statements []*capture.Write
	plan       *undo.Plan
}

func (g *Gate) loadWrites(ctx context.Context, ids []string) (writes keptWrites, err error) {
	for _, id := range ids {
		r, err := g.Store.Head(ctx, id)
		if err != nil {
			return writes, err
		}
		kept, err := g.Store.KeptBy(ctx, id)
		if err != nil {
			return writes, err
		}
		statements, why := standingRows(r, kept, time.Now().Add(-g.Config().Undo.Keep))
		if why != "" {
			return writes, fmt.Errorf("request %s cannot be undone: %s", id, why)
		}
		writes.requests, writes.statements = append(writes.requests, r), append(writes.statements, statements...)
	}
	writes.plan, err = undo.NewPlan(writes.statements)
	return writes, err
}

// standingRows gives the rows of a request's statements that were not rolled back, or why it cannot be undone.
// A write whose outcome is unknown can be: its rows tell whether it stands.
func standingRows(r *approvals.Request, kept []*store.Kept, expired time.Time) (statements []*capture.Write, why string) {
	switch {
	case r.UndoneBy != "":
		return nil, "request " + r.UndoneBy + " has undone it already"
	case r.Outcome == "":
		return nil, "it is not a write that ran"
	case r.Outcome == activity.Uncommitted:
		return nil, "its transaction is still open"
	case r.Outcome == activity.RolledBack:
		return nil, "it was rolled back"
	case r.Undoable != nil && !r.Undoable.Possible:
		return nil, r.Undoable.Why
	case r.Undoable == nil, len(kept) == 0 && r.Outcome == activity.InDoubt:
		return nil, "no rows of it were kept"
	case len(kept) == 0, kept[0].Time.Before(expired):
		return nil, "its rows have expired, after undo.keep"
	}
	for _, k := range kept {
		switch outcome := r.Statements[k.Statement].Outcome; {
		case outcome == activity.RolledBack:
		case outcome == activity.Partial:
			return nil, fmt.Sprintf("only a part of statement %d stands", k.Statement+1)
		case k.Missing != "":
			return nil, k.Missing
		default:
			statements = append(statements, &k.Write)
		}
	}
	return statements, ""
}

// runningUndo is an undo that a lock must stop.
type runningUndo struct {
	agent string
	epoch uint64
	stop  context.CancelCauseFunc
	done  chan struct{}
}

var errUndoLocked = errors.New("the connection was locked")

// undoLocked reports whether an undo that was asked for in an epoch may no longer write.
func undoLocked(access locks.Access, agent string, epoch uint64) bool {
	access = access.For(agent)
	return access.Locked || access.Epoch != epoch
}

// stopUndos stops the undos that may no longer write, and gives their ends to wait for.
func (c *Connection) stopUndos(access locks.Access) (ends []<-chan struct{}) {
	for running := range c.undos.Range {
		if u := running.(*runningUndo); undoLocked(access, u.agent, u.epoch) {
			u.stop(errUndoLocked)
			ends = append(ends, u.done)
		}
	}
	return ends
}

// runUndo carries out an undo that has been approved, and returns when the record has its outcome.
func (c *Connection) runUndo(approved *approvals.Request) error {
	g := c.gate
	ctx, stop := context.WithCancelCause(g.admitting)
	running := &runningUndo{agent: approved.Agent, epoch: approved.Epoch, stop: stop, done: make(chan struct{})}
	c.undos.Store(running, nil)
	defer func() {
		c.undos.Delete(running)
		stop(nil)
		close(running.done)
	}()

	began := time.Now().UTC()
	record, err := g.recorder.update(approved.ID, store.Synced, func(r *approvals.Request) error {
		r.Owner, r.Undoable = g.owner, &activity.Undoable{Possible: true, Until: new(began.Add(g.Config().Undo.Keep))}
		return r.Move(activity.Running)
	})
	if err != nil {
		g.recorder.amend(approved.ID, func(r *approvals.Request) error { return r.Deny(activity.Refused, err.Error()) })
		return fmt.Errorf("nothing was undone: %w", err)
	}
	report, err := c.restore(ctx, record, approved.Terms.Skipped, began)
	if err != nil && !errors.Is(err, undo.ErrInDoubt) {
		err = fmt.Errorf("nothing was undone: %w", cmp.Or(context.Cause(ctx), err))
	}
	took := time.Since(began)
	finish := func(r *approvals.Request) error {
		r.DurationMS = float64(took.Microseconds()) / 1000
		return finishUndo(r, report, err)
	}
	g.recorder.amend(record.ID, finish)
	for i := 0; err == nil && i < len(approved.Undoes); i++ {
		g.recorder.amend(approved.Undoes[i], func(r *approvals.Request) error {
			r.UndoneBy = approved.ID
			return nil
		})
	}
	if finish(record) == nil {
		g.notify(record.Stored())
	}
	return err
}

// restore runs an undo, and keeps its own rows so that it can be undone in turn.
func (c *Connection) restore(ctx context.Context, record *approvals.Request, skipped capture.Keys, began time.Time) (*undo.Report, error) {
	g := c.gate
	permitted := func() error {
		if undoLocked(c.Access(), record.Agent, record.Epoch) {
			return errUndoLocked
		}
		return ctx.Err()
	}
	writes, err := g.loadWrites(ctx, record.Undoes)
	if err := cmp.Or(permitted(), err); err != nil {
		return nil, err
	}
	keep := func(report *undo.Report) error {
		for i, made := range report.Made {
			durability := store.Stored
			if i == len(report.Made)-1 {
				durability = store.Synced
			}
			if err := g.recorder.note(g.Store.Keep(g.ctx, &store.Kept{Request: record.ID, Step: i, Time: began, Write: *made}, durability)); err != nil {
				return err
			}
		}
		return permitted()
	}
	connected := func(server string, backend uint64) error {
		_, err := g.recorder.update(record.ID, store.Stored, func(r *approvals.Request) error {
			r.Backend = approvals.Backend{ID: backend, Server: server}
			return nil
		})
		return err
	}
	return writes.plan.Run(ctx, c.UpstreamFor(record.Agent), undo.Terms{
		SkipChanged: record.Undo.SkipChanged, Skipped: skipped, Connected: connected, BeforeCommit: keep,
	})
}

// finishUndo puts on an undo's record how it ended.
func finishUndo(r *approvals.Request, report *undo.Report, err error) error {
	status, outcome := activity.Failed, activity.RolledBack
	switch failed, private := errors.AsType[*undo.Failure](err); {
	case err == nil:
		status, outcome = activity.Succeeded, activity.Committed
		r.Rows, r.Undo = new(report.Rows()), new(*r.Undo)
		r.Undo.Skipped, r.Undo.Inexact = int64(len(report.Conflicts)), report.Inexact
	case errors.Is(err, undo.ErrInDoubt):
		status, outcome, r.Error = activity.Unknown, activity.InDoubt, err.Error()
	case private:
		r.Error = "nothing was undone: " + failed.Summary
	default:
		r.Error = err.Error()
	}
	r.SetOutcome(outcome)
	r.Statements = slices.Clone(r.Statements)
	for i := range r.Statements {
		r.Statements[i].Outcome = outcome
	}
	return r.Move(status)
}
