package approvals

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/locks"
)

// ErrAdminOnly is the error for an admin statement that an operator of a lesser role approves.
var ErrAdminOnly = errors.New("only an operator with the role admin may approve an admin statement")

// Proposal is what an operator has changed in a card that needs several approvals. The card shows it from
// then on, and each later approval is of the card with it.
type Proposal struct {
	Operator string        `json:"operator"`
	MaxRows  *int64        `json:"max_rows,omitempty"`
	For      time.Duration `json:"for,omitempty"`
	// SQL is an edit, which holds no password. Preview is its count, if there was one.
	SQL     string       `json:"sql,omitempty"`
	Preview *EditPreview `json:"preview,omitempty"`
	Edited  *EditedCard  `json:"edited,omitempty"`
}

// EditedCard is the part of a card that an edit changes.
type EditedCard struct {
	Kind       classify.Kind        `json:"kind"`
	Tool       string               `json:"tool"`
	KindReason string               `json:"kind_reason"`
	Statements []activity.Statement `json:"statements"`
	Tables     []string             `json:"tables,omitempty"`
	Warnings   []string             `json:"warnings,omitempty"`
}

// Ballot completes an approval with the changes that the card shows, and ties it to the card's revision.
// needed is how many people must approve. With one, and no changes on the card, there is nothing to add.
func (r *Request) Ballot(d Decision, needed int) (Decision, error) {
	proposal := r.Terms.Proposal
	switch {
	case needed <= 1 && proposal == nil:
		return d, nil
	case needed > 1 && (d.Always || d.Session):
		return d, fmt.Errorf("%s needs %d approvals for each write, so it allows no rule and no approval of a session", r.Connection, needed)
	case d.Revision != 0 && d.Revision != r.Revision:
		return d, errRevised
	}
	d.Revision = r.Revision
	if proposal != nil && (d.SQL == "" || d.SQL == proposal.SQL) {
		d.SQL, d.Preview = proposal.SQL, cmp.Or(d.Preview, proposal.Preview)
		d.MaxRows, d.For = cmp.Or(d.MaxRows, proposal.MaxRows), cmp.Or(d.For, proposal.For)
	}
	return d, nil
}

var errRevised = fmt.Errorf("%w, so its approvals have started again. Look at it again", ErrStale)

// Vote counts an approval that Ballot has completed. One that changes the card starts the votes again, as
// a new revision. edited describes the approval's edit, if it has one.
func (r *Request) Vote(d Decision, edited *EditedCard, needed int, now time.Time) error {
	switch {
	case !r.Pending() || r.Overdue(now):
		return ErrNotPending
	case (needed > 1 || r.Terms.Proposal != nil) && d.Revision != r.Revision:
		return errRevised
	}
	if needed > 1 && !r.Terms.Proposal.agrees(d) {
		r.propose(&Proposal{Operator: d.Operator, MaxRows: d.MaxRows, For: d.For, SQL: d.SQL, Preview: d.Preview, Edited: edited})
	}
	vote := activity.Vote{Operator: d.Operator, Subject: d.Subject, Email: d.Email, Time: now, Revision: r.Revision, Reason: d.Reason}
	switch {
	case !slices.ContainsFunc(r.Votes, vote.SamePerson):
		for _, earlier := range r.Votes {
			if needed > 1 && !vote.Comparable(earlier) {
				return incomparable(vote, earlier)
			}
		}
		r.Votes = append(slices.Clone(r.Votes), vote)
	case !r.HasVotes(needed):
		return fmt.Errorf("%s has approved this card already; it needs %d different people", d.Operator, needed)
	}
	return nil
}

// incomparable says why a token's vote and a sign-in's cannot both count, and what would let them.
func incomparable(token, signIn activity.Vote) error {
	if token.Subject != "" {
		token, signIn = signIn, token
	}
	cause := "the identity provider gives no verified email address for " + signIn.Operator
	if token.Email == "" {
		cause = "the config had no operators." + token.Operator + ".email"
	}
	return fmt.Errorf("this approval does not count: %s and %s may be one person, because %s. "+
		"Have everyone approve in the same way, by token or by signing in", token.Operator, signIn.Operator, cause)
}

// HasVotes reports whether enough people have approved the card as it is now.
func (r *Request) HasVotes(needed int) bool { return needed <= 1 || len(r.Votes) >= needed }

// agrees reports whether an approval asks for no other change than the proposal, which may be nil.
func (p *Proposal) agrees(d Decision) bool {
	if p == nil {
		p = &Proposal{}
	}
	sameRows := p.MaxRows == d.MaxRows || p.MaxRows != nil && d.MaxRows != nil && *p.MaxRows == *d.MaxRows
	sameCount := p.Preview == d.Preview || p.Preview != nil && d.Preview != nil && reflect.DeepEqual(p.Preview.Bound, d.Preview.Bound)
	return p.SQL == d.SQL && cmp.Or(p.For, DefaultGrant) == cmp.Or(d.For, DefaultGrant) && sameRows && sameCount
}

func (r *Request) propose(proposal *Proposal) {
	terms := *r.Terms
	terms.Proposal, terms.Extents = proposal, slices.Clone(terms.Extents)
	r.Revision++
	for len(terms.Extents) < r.Revision {
		terms.Extents = append(terms.Extents, terms.Bound.Extent(terms.Reaches))
	}
	r.Terms, r.Votes = &terms, nil
}

// show puts the proposal on a card.
func (p *Proposal) show(card *activity.Entry) {
	card.Proposal = &activity.Proposal{Operator: p.Operator, Edit: p.SQL != "", ForSeconds: p.For.Seconds()}
	warn := func(change string) { card.Warnings = append([]string{p.Operator + " has " + change}, card.Warnings...) }
	if edited := p.Edited; edited != nil {
		card.Original, card.Statements, card.Editable, card.Rules = card.Statements, edited.Statements, p.SQL, nil
		card.Kind, card.Tool, card.Tables, card.Warnings = edited.Kind, edited.Tool, edited.Tables, edited.Warnings
		card.KindReason, card.Reason, card.Undoable = edited.KindReason, edited.KindReason, nil
		warn("edited it. An approval runs the edit, and not what the agent sent.")
	}
	switch {
	case p.MaxRows == nil:
	case *p.MaxRows == locks.Unlimited:
		warn("removed its bound.")
	default:
		warn("set its bound to " + CountRows(*p.MaxRows) + ".")
	}
	if p.For != 0 {
		warn("asked that it last for " + p.For.String() + ".")
	}
}
