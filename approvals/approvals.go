// Package approvals says what a request is, which states it goes through, and what an operator may decide
// about it. It does no I/O: a request lives in the store.
package approvals

import (
	"slices"
	"time"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/impact/capture"
	"writegate/locks"
)

// Request is the stored record of anything that is not a read.
type Request struct {
	// Entry is the request as the log has it, with no passwords and no sample rows.
	activity.Entry
	// TextApart says that the entry leaves out its SQL and values, which are long and already stored.
	TextApart bool `json:"text_apart,omitempty"`
	// Version is what a compare-and-swap compares. The store sets it.
	Version int64 `json:"-"`
	// Owner is the proxy that answers for the request.
	Owner string `json:"owner,omitempty"`
	// Backend is the database session that runs it. If the owner is lost, another proxy ends that session.
	Backend Backend `json:"backend,omitzero"`
	// Epoch is the connection's lock epoch when the request arrived.
	Epoch uint64 `json:"epoch,omitempty"`
	// Key is the same for a request that is sent again: a digest of its connection, agent, statements and
	// values with their types, and of how the text is read. Plain comments and passwords are no part of it.
	Key string `json:"key,omitempty"`
	// Scope is a digest of what else decides the request's meaning: the session's database, search path, role
	// and settings. Only a card has one, and not a card that depends on its session.
	Scope string `json:"scope,omitempty"`
	// Call names the client's call that the request belongs to. It is empty from the end of a call's hold until
	// the request is sent again, which LastSent dates.
	Call     string     `json:"call,omitempty"`
	LastSent *time.Time `json:"last_sent,omitempty"`
	// Volatile says that the request or its edit holds a password, which only its card has.
	Volatile bool `json:"volatile,omitempty"`
	// Overrun is set on a request that passed its bound, and on the cards that it makes when it is sent again.
	Overrun *Overrun `json:"overrun,omitempty"`
	// Stopped is the statement that was denied for doing more than was approved, if one was.
	Stopped *int `json:"stopped,omitempty"`

	// The rest lasts only while the request waits.
	Terms    *Terms    `json:"terms,omitempty"`
	Decision *Decision `json:"decision,omitempty"`
	// Edit is an approved edit that holds no password.
	Edit string `json:"edit,omitempty"`
	// Card is never on the audit trail, and only a shared store keeps it. Without it, RecordedCard stands in.
	Card *Card `json:"-"`
}

// Backend is a session as a database knows it.
type Backend struct {
	ID     uint64 `json:"id"`
	Server string `json:"server"`
}

// Card is the part of a request that only operators may see. Nobody changes one that has been stored.
type Card struct {
	// Statements have their passwords and their sample rows.
	Statements []activity.Statement
	// Variables are warnings that may hold values from rows: MySQL's user variables, or the keys that an undo skips.
	Variables []string
	// Editable is the text that an edit replaces, or empty.
	Editable string
	// Edit is the operator's text, once one has been approved.
	Edit string
	// Previews are the edits that operators have had counted, newest first.
	Previews []EditPreview
}

// EditPreview is what one operator was shown of an edit.
type EditPreview struct {
	Operator string `json:"-"`
	SQL      string `json:"-"`
	// Impacts and Reaches have one for each statement. The impacts have no samples.
	Impacts []*activity.Impact `json:"impacts"`
	Reaches []Reach            `json:"reaches"`
	Bound   Bound              `json:"bound"`
}

// PreviewOf gives the newest preview of an edit that an operator was shown, or nil.
func (c *Card) PreviewOf(operator, sql string) *EditPreview {
	for i := 0; c != nil && i < len(c.Previews); i++ {
		if preview := &c.Previews[i]; preview.Operator == operator && preview.SQL == sql {
			return preview
		}
	}
	return nil
}

// Terms say which decisions a request can take, so that one can be checked without the session that sent it.
type Terms struct {
	// Rules are what "always allow" would store. Without them it cannot be always-allowed.
	Rules []locks.Rule `json:"rules,omitempty"`
	// Ruled has, for each rule, the statements that it covers.
	Ruled [][]int `json:"ruled,omitempty"`
	// Reaches has one for each statement, and MaxRows is the config's bound for those with no number.
	Reaches []Reach `json:"reaches,omitempty"`
	MaxRows int64   `json:"max_rows,omitempty"`
	// Bound is that of an approval of the card as it is. Extents has the Extent of each revision's bound.
	Bound   Bound   `json:"bound,omitzero"`
	Extents []int64 `json:"extents,omitempty"`
	// Proposal is set once a voter has changed a card that needs several approvals.
	Proposal *Proposal `json:"proposal,omitempty"`
	// Plan is set for a request for access that has one.
	Plan *Plan `json:"plan,omitempty"`
	// Skipped identifies the rows that an undo's card leaves out.
	Skipped capture.Keys `json:"skipped,omitempty"`
	// Edit is nil for a request that cannot be edited.
	Edit *EditTerms `json:"edit,omitempty"`
	// EditStart and EditEnd are the range of the statements that an edit replaces.
	EditStart int `json:"edit_start,omitempty"`
	EditEnd   int `json:"edit_end,omitempty"`
}

// EditTerms are what an edit must keep to, and how it is read.
type EditTerms struct {
	// Database, Charset and Mode are the session's classify.Env.
	Database string        `json:"database,omitempty"`
	Charset  string        `json:"charset,omitempty"`
	Mode     classify.Mode `json:"mode,omitempty"`
	// Encoding is the IANA name of the client's encoding, or empty for UTF-8.
	Encoding string `json:"encoding,omitempty"`
	// Uncommitted is the strictest kind of code that the transaction has defined and not committed.
	Uncommitted classify.Kind `json:"uncommitted,omitempty"`
	// ReadOnly says that the text starts in a transaction, or a session, that is read-only.
	ReadOnly bool `json:"read_only,omitempty"`
	// These describe the text that is replaced.
	Params   int  `json:"params,omitempty"`
	Uploads  int  `json:"uploads,omitempty"`
	Prepared bool `json:"prepared,omitempty"`
	Unparsed bool `json:"unparsed,omitempty"`
}

// Decision is an operator's answer to a card.
type Decision struct {
	Approve  bool   `json:"approve"`
	Operator string `json:"operator"`
	Reason   string `json:"reason,omitempty"`
	// Subject is the identity provider's id for the operator, if they signed in with one.
	Subject string `json:"subject,omitempty"`
	// Email is the operator's address, if it is known.
	Email string `json:"email,omitempty"`
	// NoAdmin says that the operator may not approve an edit that is an admin statement.
	NoAdmin bool `json:"no_admin,omitempty"`
	// Late says that no call was waiting, so the rules were stored with the decision.
	Late bool `json:"late,omitempty"`
	// Always asks for always-allow rules as well.
	Always bool `json:"always,omitempty"`
	// Session lets the session that runs the request go on as in full-access.
	Session bool `json:"session,omitempty"`
	// For, if not 0, is how long the approval of a request for access lasts.
	For time.Duration `json:"for,omitempty"`
	// SQL, if not empty, replaces the card's editable text. It may hold a password, so the card keeps it.
	SQL string `json:"-"`
	// MaxRows, if not nil, replaces the bound that the card's impact would set. It may be locks.Unlimited.
	MaxRows *int64 `json:"max_rows,omitempty"`
	// Preview is what the operator was shown of the edit, if anything.
	Preview *EditPreview `json:"preview,omitempty"`
	// Revision, if not 0, is that of the card which the operator saw.
	Revision int `json:"revision,omitempty"`
}

// Shown gives the request as operators see it. The request must have its text.
func (r *Request) Shown() activity.Entry {
	entry := r.ShownAsSent()
	if r.Terms != nil && r.Terms.Proposal != nil {
		r.Terms.Proposal.show(&entry)
		entry.Summary = activity.Summarize(entry.Statements)
	}
	return entry
}

// ShownAsSent is Shown without what a voter has changed.
func (r *Request) ShownAsSent() activity.Entry {
	entry := r.Entry
	if r.Card != nil {
		entry.Statements, entry.Editable = r.Card.Statements, r.Card.Editable
		entry.Warnings = append(slices.Clip(entry.Warnings), r.Card.Variables...)
		entry.RowWarnings = r.Card.Variables
	}
	if r.Terms != nil {
		for _, rule := range r.Terms.Rules {
			entry.Rules = append(entry.Rules, rule.Statement)
		}
	}
	entry.Summary = activity.Summarize(entry.Statements)
	return entry
}

// Head gives the request without its text, if that is long.
func (r *Request) Head() *Request {
	head := *r
	if r.HasLongText() {
		head.Statements, head.Original, head.TextApart = activity.WithoutText(r.Statements), activity.WithoutText(r.Original), true
	}
	return &head
}
