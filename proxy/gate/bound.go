package gate

import (
	"errors"
	"fmt"
	"slices"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/impact"
	"writegate/locks"
)

// bound holds a running request to its limits.
type bound struct {
	approvals.Bound
	reaches []approvals.Reach
	// touched has the rows of each step that has run, and shared the sum of those that share a limit.
	touched []int64
	shared  int64
	// passed says that a step was denied, so the request makes a card when it is sent again.
	passed bool
}

// judge takes the rows that step i has touched, cascades included, and denies them if they pass the bound.
// Steps are judged in order. undone says how much of the request a denial takes back.
func (b *bound) judge(i int, rows int64, undone func(i int) string) *engine.Denial {
	if !b.Holds(i) {
		return nil
	}
	for len(b.touched) <= i {
		b.touched = append(b.touched, 0)
	}
	b.touched[i] += rows
	touched := b.touched[i]
	if b.Limits[i] == approvals.Shares {
		b.shared += rows
		touched = b.shared
	}
	if touched <= b.Of(i) {
		return nil
	}
	b.passed = true
	return engine.Deny(engine.Rejected, "the write touched %d rows, past the bound of %d, so %s. Narrow it, or send it again "+
		"to ask an operator, who will see that number", touched, b.Of(i), undone(i))
}

// reaches says what each step does to rows, as far as its text shows.
func (o *outline) reaches() []approvals.Reach {
	reaches := make([]approvals.Reach, len(o.steps))
	for i := range o.steps {
		switch s := &o.steps[i]; {
		case !s.writes():
		case s.Is(classify.AddsOnly):
			reaches[i] = approvals.BulkLoad
		case s.Is(classify.Counted | classify.Measured):
			reaches[i] = approvals.Measurable
		case s.Is(classify.Rowless):
			reaches[i] = approvals.Rowless
		case s.Kind == classify.Schema:
			reaches[i] = approvals.Definition
		default:
			reaches[i] = approvals.Unreported
		}
	}
	return reaches
}

// askReaches also asks the database which tables cannot roll back. With an error, some may not be marked.
func (a *admission) askReaches() ([]approvals.Reach, error) {
	reaches := a.outline.reaches()
	if !slices.ContainsFunc(reaches, boundable) {
		return reaches, nil
	}
	err := impact.Irreversible(a.ctx, a.impactJob(), func(part, statement int) {
		if i := a.outline.first[part] + statement; boundable(reaches[i]) {
			reaches[i] = approvals.Irreversible
		}
	})
	return reaches, err
}

func boundable(reach approvals.Reach) bool {
	return reach == approvals.Measurable || reach == approvals.BulkLoad
}

// decidedBound is the bound of an approval. reaches are those of the text that is to run.
func decidedBound(record *approvals.Request, decision *approvals.Decision, edit string, reaches []approvals.Reach) bound {
	terms, preview := record.Terms, decision.Preview
	if preview != nil {
		reaches = preview.Reaches
	}
	limit := bound{Bound: terms.Bound, reaches: reaches}
	switch {
	case decision.MaxRows != nil:
		limit.Bound = approvals.SharedBound(reaches, *decision.MaxRows, approvals.Measurable, approvals.BulkLoad)
	case preview != nil:
		limit.Bound = preview.Bound
	case edit != "":
		rows := terms.MaxRows
		if most := terms.Bound.Most(); most != nil {
			rows = *most
		}
		limit.Bound = approvals.SharedBound(reaches, rows, approvals.Measurable)
	}
	if terms.Plan != nil {
		limit.Bound = limit.Apart()
	}
	return limit
}

var errEditIrreversible = engine.Deny(engine.Rejected,
	"an operator's edit was approved with a row bound, but its table cannot roll back, so it did not run. Send the request again")

// approvedBound is the bound that an approved request runs under. Any edit has been applied.
func (a *admission) approvedBound(record *approvals.Request) (bound, *engine.Denial) {
	decision, edit := record.Decision, record.Card.Edit
	if edit == "" {
		return decidedBound(record, decision, "", record.Terms.Reaches), nil
	}
	if preview := decision.Preview; preview != nil && len(preview.Impacts) == len(a.outline.steps) {
		for i, found := range preview.Impacts {
			a.entry.Statements[i].Impact = found
		}
		return decidedBound(record, decision, edit, nil), nil
	} else if preview != nil {
		return bound{}, engine.Deny(engine.Rejected, "an operator's edit was previewed for a call that was sent in another way, so it did not run. Send the request again")
	}
	reaches, _ := a.askReaches() // a table of which nothing is known is held to the bound
	promised := !slices.Contains(record.Terms.Reaches, approvals.Irreversible)
	if decision.MaxRows != nil {
		promised = *decision.MaxRows != locks.Unlimited
	}
	if promised && slices.Contains(reaches, approvals.Irreversible) {
		return bound{}, errEditIrreversible
	}
	return decidedBound(record, decision, edit, reaches), nil
}

// stateBound puts the bound of an approval on a record that is still pending. It refuses an approval whose
// bound is more than the operator saw, or could not be kept. edited is the outline of the decision's edit.
func stateBound(r *approvals.Request, decision *approvals.Decision, edited *outline) error {
	if !decision.Approve || !r.Pending() || len(r.Statements) == 0 || r.Undo != nil {
		return nil
	}
	reaches := r.Terms.Reaches
	if edited != nil {
		reaches = edited.reaches()
	}
	limit := decidedBound(r, decision, decision.SQL, reaches)
	switch given := decision.MaxRows; {
	case given == nil:
		if decision.Revision != 0 && decision.Preview == nil && r.Terms.GrownSince(decision.Revision) {
			return fmt.Errorf("%w. Its bound is now: %s. Look at it again", approvals.ErrStale, r.Bound)
		}
	case *given == locks.Unlimited:
	case *given < 0:
		return errors.New("the row bound cannot be negative")
	case slices.Contains(limit.reaches, approvals.Irreversible):
		return errors.New("the table cannot roll back, so the write cannot be held to a bound")
	case limit.Most() == nil:
		return errors.New("the database does not report how many rows this request changes, so it cannot be held to a bound")
	}
	r.MaxRows, r.Bound = limit.Most(), limit.Words(limit.reaches)
	return nil
}
