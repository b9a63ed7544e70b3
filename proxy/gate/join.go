package gate

import (
	"fmt"
	"slices"
	"time"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/store"
)

const (
	// sameRequests is how many of the newest requests with the same key are looked at.
	sameRequests = 32
	// repeatTime is how long after a write a card for the same one warns of it.
	repeatTime = 10 * time.Minute
)

// resume answers a request that was sent before, from its card or from the decision that waits for it.
// This comes before the mode and the rules, so that an approval is not left over for a second run.
func (a *admission) resume() (answer engine.Answer, found bool) {
	h := a.newHold()
	record, err := a.claim(h)
	if record == nil && err == nil {
		return engine.Answer{}, false
	}
	return a.resumed(h, record, err), true
}

// resumed answers a call by what claim gave.
func (a *admission) resumed(h *hold, record *approvals.Request, err error) engine.Answer {
	if err != nil {
		return a.unrecorded(a.newRecord(), err)
	}
	statements := a.entry.Statements
	a.entry = record.Entry
	a.entry.Statements = statements
	switch record.Status {
	case activity.Rejected:
		return engine.Answer{Denial: recordedDenial(record)}
	case activity.Approved:
		a.adopt(record)
		return a.runApproved(record)
	}
	h.counted = !record.Counting
	return engine.Answer{Action: engine.Hold, Held: h}
}

// claim makes this call the one that a record of the same request belongs to, by compare-and-swap. It
// gives nil if no record awaits it. h is listed if the record is pending.
func (a *admission) claim(h *hold) (*approvals.Request, error) {
	g := a.session.gate()
	same, err := g.Store.CardsWithKey(g.ctx, a.key, sameRequests)
	if err != nil {
		return nil, g.recorder.note(err)
	}
	for _, found := range same {
		if !found.AwaitsCall(a.access.Epoch, time.Now()) || found.Scope != a.scopeDigest() {
			continue
		}
		if found, err = g.withCard(found); err != nil {
			return nil, g.recorder.note(err)
		}
		g.holds.Store(a.call, h)
		record, err := g.recorder.update(found.ID, store.Logged, func(r *approvals.Request) error {
			if a.ctx.Err() != nil || !r.AwaitsCall(a.access.Epoch, time.Now()) {
				return errSkip
			}
			r.Call = a.call
			if r.Waiting() {
				restoreCard(r, found.Card)
				a.attend(r, h)
				r.Counting = r.Pending() && !a.counted(r.Card)
			}
			return nil
		})
		if err != nil || !record.Pending() {
			g.holds.Delete(a.call)
		}
		if err == nil {
			return record, nil
		}
		if failure(err) {
			return nil, err
		}
	}
	return nil, nil
}

// counted reports whether an earlier call has counted a card to its last write. Counting it again would
// change the numbers under an operator's eyes.
func (a *admission) counted(card *approvals.Card) bool {
	for i, s := range slices.Backward(a.outline.steps) {
		if s.writes() {
			return card.Statements[i].Impact != nil
		}
	}
	return true
}

// attend puts this call on a record that waits, in place of any earlier one.
func (a *admission) attend(r *approvals.Request, h *hold) {
	s := a.session
	r.Owner, r.Call, r.LastSent = s.gate().owner, a.call, new(a.entry.Time)
	r.Session, r.Client = s.ID, s.Address
	if r.Deadline.Before(h.until) {
		h.until = *r.Deadline
	}
	r.HeldUntil = new(h.until)
	h.id.Store(new(r.ID))

	// An edit must suit the way in which this call sent the text.
	terms := *r.Terms
	terms.Edit = nil
	if part := editable(a.request); part != nil {
		terms.Edit = a.editTerms(part)
		terms.EditStart = slices.IndexFunc(a.outline.steps, func(s step) bool { return s.part == part })
		terms.EditEnd = terms.EditStart + len(part.Verdict.Statements)
	}
	r.Terms = &terms
}

// withCard gives a waiting request a card made from its record, if this process has none.
func (g *Gate) withCard(head *approvals.Request) (*approvals.Request, error) {
	if head.Card != nil || !head.Waiting() {
		return head, nil
	}
	request, err := g.Store.Whole(g.ctx, head)
	if err == nil {
		request.Card = request.RecordedCard()
	}
	return request, err
}

// restoreCard gives a record that has no card one from withCard, with the edit as the record has it now.
func restoreCard(r *approvals.Request, recorded *approvals.Card) {
	if r.Card == nil {
		card := *recorded
		card.Edit = r.Edit
		r.Card = &card
	}
}

// warnOfRepeat says on a new card that the same write has run lately, or is waiting where this call could not join it.
func (a *admission) warnOfRepeat() {
	g, entry := a.session.gate(), &a.entry
	same, _ := g.Store.WithKey(g.ctx, a.key, sameRequests) // if the store fails, so does storing the card
	twin := ""
	for _, r := range same {
		ran := r.Outcome != "" && r.Outcome != activity.RolledBack || r.Status == activity.Approved && r.Call != ""
		switch {
		case r.SearchPath != "" && r.SearchPath != entry.SearchPath:
		case ran && time.Since(r.LastActive()) < repeatTime:
			entry.Repeats = r.ID
			entry.Warnings = append(entry.Warnings, fmt.Sprintf(
				"It repeats request %s, which ran in the last few minutes. Approving it runs the same write again.", r.ID))
			return
		case r.Waiting():
			twin = r.ID
		}
	}
	if twin != "" {
		entry.Warnings = append(entry.Warnings, fmt.Sprintf("It has the same SQL as request %s, which is still waiting, so it may be a retry.", twin))
	}
}
