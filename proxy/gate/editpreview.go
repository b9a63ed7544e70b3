package gate

import (
	"context"
	"errors"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/impact"
	"writegate/internal/store"
)

// keptPreviews is how many previews of edits a card remembers.
const keptPreviews = 8

var errNoCallHeld = errors.New("no call is held for this request now, so there is no session to count an edit on. " +
	"Preview it once the agent has sent it again, or approve the edit under the original's bound or one of your own")

// PreviewEdit gives a pending card as it would be with an edit, counted on the session of the held call.
// If the same operator then approves that edit, it has the bound that is shown.
func (c *Connection) PreviewEdit(request *approvals.Request, operator, sql string) (card activity.Entry, err error) {
	if !request.Pending() || request.Terms == nil {
		return card, approvals.ErrNotPending
	}
	h := c.gate.holdOf(request.ID)
	if h == nil {
		return card, errNoCallHeld
	}
	done := make(chan struct{})
	errand := func(ctx context.Context) {
		defer close(done)
		err = errNoCallHeld // stands if the preview panics
		card, err = h.admission.previewEdit(ctx, request, operator, sql)
	}
	select {
	case h.admission.errands <- errand:
		<-done
		return card, err
	case <-h.done:
		return card, errNoCallHeld
	}
}

// runErrands lends the session to previews of edits, one at a time, until ctx ends.
func (a *admission) runErrands(ctx context.Context) {
	for {
		select {
		case errand := <-a.errands:
			errand(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (a *admission) previewEdit(ctx context.Context, record *approvals.Request, operator, sql string) (activity.Entry, error) {
	request, edited, err := a.withEdit(sql, record.Terms.Edit)
	if err != nil {
		return activity.Entry{}, err
	}
	var text activity.Entry
	describe(&text, request, edited)
	job := a.impactJob()
	if job.Request = request; job.Classifier != nil {
		impact.Preview(ctx, job, func(part, statement int, found *activity.Impact) {
			text.Statements[edited.first[part]+statement].Impact = found
		})
	}
	if ctx.Err() != nil {
		return activity.Entry{}, errNoCallHeld
	}
	preview := approvals.EditPreview{Operator: operator, SQL: sql, Reaches: approvals.WithImpacts(edited.reaches(), text.Statements)}
	preview.Bound = approvals.CardBound(preview.Reaches, text.Statements, nil, record.Terms.MaxRows)
	for _, statement := range text.Stored().Statements {
		preview.Impacts = append(preview.Impacts, statement.Impact)
	}

	record, err = a.session.gate().recorder.update(record.ID, store.Stored, func(r *approvals.Request) error {
		if !r.Pending() {
			return approvals.ErrNotPending
		}
		card := *r.Card
		card.Previews = append([]approvals.EditPreview{preview}, card.Previews[:min(len(card.Previews), keptPreviews-1)]...)
		r.Card = &card
		return nil
	})
	if err != nil {
		return activity.Entry{}, err
	}
	card := record.Shown()
	card.Original, card.Editable, card.Rules = card.Statements, sql, nil
	describe(&card, request, edited)
	card.Statements, card.Warnings = text.Statements, a.editedWarnings(card.Warnings, request, edited)
	card.MaxRows, card.Bound = preview.Bound.Most(), preview.Bound.Words(preview.Reaches)
	return card, nil
}
