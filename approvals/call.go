package approvals

import (
	"slices"
	"strings"
	"time"

	"writegate/internal/activity"
)

// LateWindow is how long a decision waits for its request to be sent again.
const LateWindow = 10 * time.Minute

// Unattended reports whether the request waits while no call waits for it.
func (r *Request) Unattended() bool { return r.Waiting() && r.Call == "" }

// Joinable reports whether a later call may take the request over. One that depends on its session may not.
func (r *Request) Joinable() bool { return r.Scope != "" }

// Overdue reports whether the request's deadline has passed.
func (r *Request) Overdue(now time.Time) bool { return r.Deadline == nil || !now.Before(*r.Deadline) }

// AwaitsCall reports whether the same request, sent now, belongs to this record: the card is pending, or
// it has a decision that no call has taken.
func (r *Request) AwaitsCall(epoch uint64, now time.Time) bool {
	switch {
	case !r.Joinable():
		return false
	case r.Status == activity.Rejected:
		return r.Call == "" && (!r.Overdue(now) || r.DecidedAt != nil && now.Sub(*r.DecidedAt) < LateWindow)
	case r.Volatile && r.Card == nil:
		return false
	default:
		return (r.Pending() || r.Unattended()) && r.Epoch == epoch && !r.Overdue(now)
	}
}

// Release lets the request go on waiting without its call. An approval then lasts for the LateWindow.
func (r *Request) Release(now time.Time) {
	r.Call, r.HeldUntil, r.Counting = "", nil, false
	if r.Status == activity.Approved {
		r.Deadline = new(now.Add(LateWindow).UTC())
	}
}

// OutlivesOwner reports whether the record has all that another process needs to go on with the request.
func (r *Request) OutlivesOwner() bool {
	return r.Unattended() && (r.Joinable() || r.Access != nil || r.Undo != nil) && !r.Volatile
}

// RecordedCard makes a card from the record, which must have its text. It has no sample rows.
func (r *Request) RecordedCard() *Card {
	card := &Card{Statements: slices.Clone(r.Statements), Edit: r.Edit}
	if r.Terms != nil && r.Terms.Edit != nil && r.Terms.EditEnd <= len(r.Statements) {
		var texts []string
		for _, statement := range r.Statements[r.Terms.EditStart:r.Terms.EditEnd] {
			texts = append(texts, statement.SQL)
		}
		// The semicolon has its own line, since a text may end in a comment.
		card.Editable = strings.Join(texts, "\n;\n")
	}
	return card
}

// LastActive is when the request was last sent or decided, which for one that ran is when it started.
func (r *Request) LastActive() time.Time {
	last := r.Time
	for _, at := range []*time.Time{r.LastSent, r.DecidedAt} {
		if at != nil && at.After(last) {
			last = *at
		}
	}
	return last
}
