package gate

import (
	"cmp"
	"fmt"
	"time"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/config"
	"writegate/internal/engine"
	"writegate/internal/impact/capture"
	"writegate/internal/store"
)

// forgetEvery is the longest that rows outlast undo.keep.
const forgetEvery = time.Minute

// keeper puts a permitted request's rows in the store before they can commit.
type keeper struct {
	config.Undo
	began time.Time
	// kept has the steps that have run, and rows is how many rows they changed.
	kept map[*step]bool
	rows int64
	// stored counts the calls of Keep, and unsynced says that some rows are not yet on the disk.
	stored   int
	unsynced bool
	// missing says why some statement's rows are not kept.
	missing string
}

// newKeeper gives nil if the request has no rows to keep.
func newKeeper(settings config.Undo, o *outline) *keeper {
	if settings.Keep == 0 || !o.any(counted) {
		return nil
	}
	return &keeper{Undo: settings, began: time.Now().UTC(), kept: map[*step]bool{}}
}

func cannotUndo(why string) *activity.Undoable { return &activity.Undoable{Why: why} }

func tooManyToKeep(settings config.Undo) string {
	return fmt.Sprintf("it changes more than %s, which is undo.max_rows", approvals.CountRows(settings.MaxRows))
}

// undoable says what a request's text decides. It is nil for a request that changes nothing.
func (o *outline) undoable(settings config.Undo) *activity.Undoable {
	switch {
	case o.any(func(s *step) bool { return !s.Is(classify.Counted | classify.Rowless) }):
		return cannotUndo("only INSERT, UPDATE and DELETE can be undone")
	case !o.any(counted):
		return nil
	case settings.Keep == 0:
		return cannotUndo("undo.keep is 0s, so no rows are kept")
	}
	return &activity.Undoable{Possible: true}
}

// forecastUndo says on a card whether its request could be undone. It is nil until a preview that is still
// counting has seen each write.
func (o *outline) forecastUndo(settings config.Undo, statements []activity.Statement, counting bool) *activity.Undoable {
	forecast := o.undoable(settings)
	if forecast == nil || !forecast.Possible {
		return forecast
	}
	var rows int64
	for i := range o.steps {
		switch found := statements[i].Impact; {
		case !o.steps[i].writes() || !counted(&o.steps[i]):
		case found == nil && counting:
			return nil
		case found == nil:
			return cannotUndo("its tables were not examined, so its rows may not be kept")
		case found.Unkept != "":
			return cannotUndo(found.Unkept)
		default:
			rows += *cmp.Or(found.TotalRows, found.Rows, new(int64))
		}
	}
	if rows > settings.MaxRows {
		return cannotUndo(tooManyToKeep(settings))
	}
	return forecast
}

// undoable is what the record says of a request that is about to run.
func (k *keeper) undoable(settings config.Undo, o *outline) *activity.Undoable {
	undoable := o.undoable(settings)
	if undoable != nil && undoable.Possible {
		undoable.Until = new(k.began.Add(k.Keep))
	}
	return undoable
}

// keep stores the rows of step i, which has run and has not committed. If it cannot, the write must not stand.
func (p *permit) keep(i int, rows *capture.Write) *engine.Denial {
	k, s := p.keeper, &p.outline.steps[i]
	for _, table := range rows.Tables {
		k.rows += int64(len(table.Changes))
	}
	if k.rows > k.MaxRows {
		rows = &capture.Write{Missing: tooManyToKeep(k.Undo)}
	}
	if rows.Missing != "" && s.mayHoldSecret() && s.mayQuoteSecret(rows.Missing) {
		rows.Missing = "its rows could not be read"
	}
	rows.CallsFunctions = s.StoredCode && s.Kind != classify.Edit
	k.kept[s], k.missing = true, cmp.Or(k.missing, rows.Missing)
	k.unsynced = k.unsynced || len(rows.Tables) > 0 || rows.Missing != ""

	// On PostgreSQL nothing commits between two writes, and an error in the second takes back the first.
	durability, next := store.Stored, p.outline.steps[i+1:]
	followed := p.session.connection.Upstream.Dialect == classify.Postgres && len(next) > 0 && next[0].writes() && counted(&next[0])
	if k.unsynced && !followed {
		durability, k.unsynced = store.Synced, false
	}
	g := p.session.gate()
	k.stored++
	kept := &store.Kept{Request: p.write.id, Step: k.stored, Statement: s.slot, Time: k.began, Write: *rows}
	if err := g.recorder.note(g.Store.Keep(g.ctx, kept, durability)); err != nil {
		return engine.Deny(engine.Unrecorded, "the write's rows could not be kept for an undo (%v), so %s", err, p.undone(i))
	}
	return nil
}

// unkept says why a request that has finished lacks some of its rows, if it does.
func (p *permit) unkept(status activity.Status) string {
	if p.keeper == nil {
		return ""
	}
	for s, e := range p.effects {
		if counted(s) && !p.keeper.kept[s] && (status == activity.Succeeded || !e.atomic) {
			return cmp.Or(p.keeper.missing, "the rows of one of its statements could not be read")
		}
	}
	return p.keeper.missing
}

// firstWrite gives the id of the request that began the transaction's writes, or is empty if it has none.
func (t *Tx) firstWrite() (id string) {
	t.locked(func() {
		if len(t.effects) > 0 {
			id = cmp.Or(t.effects[0].write.transaction, t.effects[0].write.id)
		}
	})
	return id
}

// forgetRows erases expired rows until the gate closes.
func (g *Gate) forgetRows() {
	var last time.Time
	for tick := time.Tick(time.Second); ; {
		select {
		case <-g.ctx.Done():
			return
		case <-tick:
		}
		if keep := g.Config().Undo.Keep; time.Since(last) >= forgetEvery || keep > 0 && time.Since(last) >= keep/2 {
			last = time.Now()
			if err := g.Store.ForgetRows(g.ctx, last.Add(-keep)); err != nil && g.ctx.Err() == nil {
				g.Log.Error("expired rows could not be erased", "error", err)
			}
		}
	}
}

func counted(s *step) bool { return s.Is(classify.Counted) }
