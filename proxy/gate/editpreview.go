package gate

import (
	"context"
	"errors"

	"golang.org/x/text/encoding/ianaindex"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/impact"
	"writegate/internal/store"
)

// keptPreviews is how many previews of edits a card remembers.
const keptPreviews = 8

var errCallEnded = errors.New("the agent's call ended while the edit was being counted; preview it again")

// PreviewEdit gives a pending card as it would be with an edit, counted on the session of the held call.
// If the same operator then approves that edit, it has the bound that is shown.
func (c *Connection) PreviewEdit(request *approvals.Request, operator, sql string) (card activity.Entry, err error) {
	if !request.Pending() || request.Terms == nil {
		return card, approvals.ErrNotPending
	}
	h := c.gate.holdOf(request.Call)
	if h == nil {
		if request, err = c.gate.withCard(request); err != nil {
			return card, err
		}
		return c.uncountedEdit(request, operator, sql)
	}
	done := make(chan struct{})
	errand := func(ctx context.Context) {
		defer close(done)
		err = errCallEnded // stands if the preview panics
		card, err = h.admission.previewEdit(ctx, request, operator, sql)
	}
	select {
	case h.admission.errands <- errand:
		<-done
		return card, err
	case <-h.done:
		return card, errCallEnded
	}
}

// uncountedEdit gives what can be said of an edit with no session to count on: its warnings, and the bound
// that an approval of it would get.
func (c *Connection) uncountedEdit(record *approvals.Request, operator, sql string) (activity.Entry, error) {
	decision := approvals.Decision{Approve: true, Operator: operator, SQL: sql, Preview: record.Card.PreviewOf(operator, sql)}
	edited, err := c.validate(record, decision)
	if err != nil {
		return activity.Entry{}, err
	}
	bounded := *record
	if err := stateBound(&bounded, &decision, edited); err != nil {
		return activity.Entry{}, err
	}
	card, alone := bounded.ShownAsSent(), &engine.Request{}
	if name := record.Terms.Edit.Encoding; name != "" {
		if alone.Charset, err = ianaindex.IANA.Encoding(name); err != nil {
			return activity.Entry{}, err
		}
	}
	card.Original, card.Editable, card.Rules, card.Counting = card.Statements, sql, nil, false
	describe(&card, alone, edited)
	noteEffects(&card, alone, edited)
	card.Undoable = edited.forecastUndo(c.gate.Config().Undo, card.Statements, false)
	card.Warnings = append(textWarnings(alone, edited), "The edit's rows are not counted, because no call is held for this request now.")
	card.Summary = activity.Summarize(card.Statements)
	return card, nil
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
	text := activity.Entry{Dialect: record.Dialect}
	describe(&text, request, edited)
	noteEffects(&text, request, edited)
	job := a.impactJob()
	if job.Request = request; job.Classifier != nil {
		impact.Preview(ctx, job, func(part, statement int, found *activity.Impact) {
			text.Statements[edited.first[part]+statement].Impact = found
		})
	}
	if ctx.Err() != nil {
		return activity.Entry{}, errCallEnded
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
	card := record.ShownAsSent()
	card.Original, card.Editable, card.Rules = card.Statements, sql, nil
	describe(&card, request, edited)
	card.Statements, card.Warnings = text.Statements, a.editedWarnings(card.Warnings, request, edited)
	card.Summary = activity.Summarize(card.Statements)
	card.Undoable = edited.forecastUndo(a.session.gate().Config().Undo, card.Statements, false)
	card.MaxRows, card.Bound = preview.Bound.Most(), preview.Bound.Words(preview.Reaches)
	card.Summary, card.Counting = activity.Summarize(card.Statements), false
	return card, nil
}
