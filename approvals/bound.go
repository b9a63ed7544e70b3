package approvals

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"writegate/internal/activity"
	"writegate/locks"
)

// Reach says what a statement does to rows, as far as a bound cares.
type Reach uint8

// The reaches.
const (
	// NoWrite is a statement that needs no permission.
	NoWrite Reach = iota
	// Measurable changes rows that can be counted and rolled back.
	Measurable
	// BulkLoad only adds rows. It is bounded only by a number that someone has set.
	BulkLoad
	// Rowless is a locking read or a sequence call.
	Rowless
	// Irreversible changes a table that cannot roll back.
	Irreversible
	// Unreported may change rows, and the database does not say how many.
	Unreported
	// Definition changes the schema.
	Definition
)

var whyUnbounded = map[Reach]string{
	NoWrite:      "it changes no rows",
	BulkLoad:     "it is a bulk load, which only adds rows",
	Rowless:      "it changes no rows",
	Irreversible: "its table cannot roll back",
	Unreported:   "the database does not report the rows that it changes",
	Definition:   "it changes the schema",
}

// Shares is the limit of a statement that draws on its bound's Shared rows.
const Shares int64 = -1

// Bound limits the rows that a request may touch, cascades included. The zero Bound limits nothing.
type Bound struct {
	// Limits has, for each statement, a number of rows, Shares or locks.Unlimited.
	Limits []int64 `json:"limits,omitempty"`
	// Shared is what the statements with no number of their own may touch together.
	Shared int64 `json:"shared,omitempty"`
	// Counted says that the limits come from the counts on a card.
	Counted bool `json:"counted,omitempty"`
	// Shown has, by statement, the rows that a count is tied to and the size of a table that is to go.
	Shown map[int]*Shown `json:"shown,omitempty"`
}

// Overrun is what was measured of a request that passed its bound.
type Overrun struct {
	// Request is the id of the request that was rolled back.
	Request string `json:"request"`
	// Rows has the rows that each statement touched, up to the one that passed the bound.
	Rows []int64 `json:"rows"`
	// Edited says that an operator's edit ran, so the rows say nothing of the agent's text.
	Edited bool `json:"edited,omitempty"`
}

// Total is the rows that the request had touched when it was stopped.
func (o *Overrun) Total() (total int64) {
	for _, rows := range o.Rows {
		total += rows
	}
	return total
}

// Correct gives statement i's impact with the rows that were measured in place of a number that is not exact.
// The receiver may be nil.
func (o *Overrun) Correct(i int, found *activity.Impact) *activity.Impact {
	if o == nil || o.Edited || i >= len(o.Rows) || found.Exact || found.Bytes != nil || o.Rows[i] == 0 {
		return found
	}
	corrected := *found
	corrected.TotalRows = &o.Rows[i]
	if found.Rows == nil || len(found.Cascades) == 0 && len(found.Triggers) == 0 {
		corrected.Rows, corrected.Estimate = &o.Rows[i], false
	}
	corrected.Note = strings.TrimSpace("It touched " + CountRows(o.Rows[i]) + " in all when it last ran. " + found.Note)
	return &corrected
}

// AddRows adds rows, and stops at Unlimited.
func AddRows(a, b int64) int64 { return a + min(b, locks.Unlimited-a) }

// Allowance is how far a number on a card may grow: by 10%, and by at least 10 rows unless it is exact.
func Allowance(shown int64, exact bool) int64 {
	if exact {
		return AddRows(shown, shown/10)
	}
	return AddRows(shown, max(shown/10, 10))
}

// CardBound is the bound that a card's numbers set. Statements with no number share maxRows, which is raised
// if it would not give each of them one row. earlier may be nil.
func CardBound(reaches []Reach, statements []activity.Statement, earlier *Overrun, maxRows int64) Bound {
	bound := Bound{Limits: make([]int64, len(reaches)), Counted: true}
	var sharing int64
	for i, reach := range reaches {
		limit := Shares
		if found := statements[i].Impact; found != nil && found.Rows != nil {
			limit = Allowance(*cmp.Or(found.TotalRows, found.Rows), found.Exact)
		}
		if earlier != nil && !earlier.Edited && i < len(earlier.Rows) {
			// A count made since then stands if it is exact and explains what was measured.
			if found := statements[i].Impact; found == nil || !found.Exact || limit < earlier.Rows[i] {
				limit = Allowance(earlier.Rows[i], false)
			}
		}
		switch {
		case reach != Measurable, limit == Shares && maxRows == locks.Unlimited:
			limit = locks.Unlimited
		case limit == Shares:
			sharing++
			bound.Shared = max(maxRows, sharing)
		}
		bound.Limits[i] = limit
		if shown := ShownOf(reach, statements[i].Impact); shown != nil {
			if bound.Shown == nil {
				bound.Shown = map[int]*Shown{}
			}
			bound.Shown[i] = shown
		}
	}
	return bound
}

// SharedBound holds the statements whose reach is among those given to so many rows together.
func SharedBound(reaches []Reach, rows int64, held ...Reach) Bound {
	bound := Bound{Limits: make([]int64, len(reaches)), Shared: rows}
	for i, reach := range reaches {
		bound.Limits[i] = locks.Unlimited
		if rows != locks.Unlimited && slices.Contains(held, reach) {
			bound.Limits[i] = Shares
		}
	}
	return bound
}

// Holds reports whether statement i has a limit.
func (b Bound) Holds(i int) bool { return i < len(b.Limits) && b.Limits[i] != locks.Unlimited }

// Of is the most that statement i alone may touch, or locks.Unlimited.
func (b Bound) Of(i int) int64 {
	switch {
	case !b.Holds(i):
		return locks.Unlimited
	case b.Limits[i] == Shares:
		return b.Shared
	}
	return b.Limits[i]
}

// Most is what the statements with a limit may touch in all. It is nil if none has one.
func (b Bound) Most() *int64 {
	var most int64
	held, shared := false, int64(0)
	for i, limit := range b.Limits {
		if limit == Shares {
			held, shared = true, b.Shared
		} else if b.Holds(i) {
			held, most = true, AddRows(most, limit)
		}
	}
	if !held {
		return nil
	}
	return new(AddRows(most, shared))
}

// Extent orders bounds by what they let through. A statement that may change any number of rows makes it Unlimited.
func (b Bound) Extent(reaches []Reach) int64 {
	for i, reach := range reaches {
		if (reach == Measurable || reach == Irreversible) && !b.Holds(i) {
			return locks.Unlimited
		}
	}
	return *cmp.Or(b.Most(), new(int64))
}

// Words states the bound for a person, or says why there is none.
func (b Bound) Words(reaches []Reach) string {
	var own, free []int
	sharing, why := 0, Rowless
	for i, reach := range reaches {
		switch {
		case b.Holds(i) && b.Limits[i] == Shares:
			sharing++
		case b.Holds(i):
			own = append(own, i)
		case reach != NoWrite && reach != Rowless:
			if free = append(free, i); len(free) == 1 {
				why = reach
			}
		}
	}
	because := cmp.Or(whyUnbounded[why], "it may touch any number of rows")
	most := b.Most()
	if most == nil {
		if len(free) > 0 && len(reaches) > 1 {
			return fmt.Sprintf("none: statement %d has no bound, because %s%s", free[0]+1, because, nor(len(free)-1))
		}
		return "none: there is no bound, because " + because
	}
	words := "rolled back if it touches more than " + CountRows(*most)
	if len(own) > 1 || len(own) == 1 && sharing > 0 {
		words += " in all, or if a statement passes its own share of them"
	}
	if len(free) > 0 {
		words += fmt.Sprintf("; statement %d has no bound, because %s%s", free[0]+1, because, nor(len(free)-1))
	}
	return words
}

func nor(others int) string {
	switch others {
	case 0:
		return ""
	case 1:
		return ", and 1 other has none"
	}
	return fmt.Sprintf(", and %d others have none", others)
}

// CountRows spells a number of rows: "1 row", "20,000 rows".
func CountRows(rows int64) string {
	if rows == 1 {
		return "1 row"
	}
	return message.NewPrinter(language.English).Sprintf("%d rows", rows)
}

// Revise gives a pending card the bound that its numbers now set, as a new revision, for which the votes
// start again. It needs the Card.
func (r *Request) Revise() {
	terms := *r.Terms
	terms.Reaches = WithImpacts(terms.Reaches, r.Card.Statements)
	terms.Bound = CardBound(terms.Reaches, r.Card.Statements, r.Overrun, terms.MaxRows)
	if terms.Plan != nil {
		terms.Bound = terms.Bound.Apart()
	}
	terms.Extents = append(slices.Clone(terms.Extents), terms.Bound.Extent(terms.Reaches))
	terms.Proposal, r.Votes = nil, nil
	r.Terms, r.Revision = &terms, len(terms.Extents)
	r.MaxRows, r.Bound = terms.Bound.Most(), terms.Bound.Words(terms.Reaches)
}

// WithImpacts gives the reaches with what a preview has found out about their tables.
func WithImpacts(reaches []Reach, statements []activity.Statement) []Reach {
	reaches = slices.Clone(reaches)
	for i, reach := range reaches {
		if found := statements[i].Impact; found != nil && found.Irreversible && (reach == Measurable || reach == BulkLoad) {
			reaches[i] = Irreversible
		}
	}
	return reaches
}

// GrownSince reports whether the card's bound lets more through than it did at a revision, or had no such revision.
func (t *Terms) GrownSince(revision int) bool {
	return revision < 1 || revision > len(t.Extents) || t.Extents[len(t.Extents)-1] > t.Extents[revision-1]
}
