package proxy

import (
	"slices"
	"strings"
	"sync"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/wire"
)

// write follows a permitted request until the log can say whether it committed. A transaction may
// have millions, so it keeps none of the request alive.
type write struct {
	session *session
	// changesCatalog says that the request may have defined or dropped something.
	changesCatalog bool
	lingering      classify.Kind

	mu sync.Mutex
	// listed is what a later card of its transaction says of it.
	listed activity.EarlierWrite
	// open counts its places in the ledger, and doubt says that one was settled unseen.
	open             int
	committed, doubt bool
	// amend is set while the request has finished and its transaction has not.
	amend func(change func(*activity.Entry)) error
}

func newWrite(s *session, entry *activity.Entry, p *plan) *write {
	w := &write{session: s, changesCatalog: p.kind > classify.Edit, lingering: p.lingering, listed: activity.EarlierWrite{ID: entry.ID}}
	// Masking may have merged statements, so the first that writes is looked for with care.
	if i := slices.IndexFunc(p.steps, func(s step) bool { return s.writes() }); i >= 0 {
		w.listed.SQL = strings.Clone(cut(entry.Statements[min(i, len(entry.Statements)-1)].SQL, listedSQLBytes))
	}
	return w
}

func (w *write) locked(step func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	step()
}

// finish records the request's outcome.
func (w *write) finish(entry activity.Entry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if entry.Rows != nil {
		w.listed.Rows = *entry.Rows
	}
	entry.Committed = w.fate(entry.Status)
	if w.open == 0 {
		w.session.record(entry, false)
		return
	}
	var err error
	w.amend, err = w.session.server().recorder.Shelve(entry)
	w.session.reportUnrecorded(entry.ID, err)
}

// settle notes the fate of one of its places in the ledger, and records it after the last.
func (w *write) settle(fate wire.Fate) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open--
	w.doubt, w.committed = w.doubt || fate == wire.InDoubt, w.committed || fate == wire.Committed
	if w.amend == nil || w.open > 0 {
		return
	}
	err := w.amend(func(entry *activity.Entry) { entry.Committed = w.fate(entry.Status) })
	w.amend = nil
	w.session.reportUnrecorded(w.listed.ID, err)
}

// fate is nil while it is not known. A request that spans transactions counts as committed if any of it was.
func (w *write) fate(status activity.Status) *bool {
	if !w.committed && (w.open > 0 || w.doubt || status == activity.Unknown) {
		return nil
	}
	return new(w.committed)
}
