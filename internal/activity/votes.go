package activity

import (
	"fmt"
	"strings"
	"time"
)

// Vote is one operator's approval of one revision of a card.
type Vote struct {
	Operator string `json:"operator"`
	// Subject is the identity provider's id for an operator who signed in with one.
	Subject  string    `json:"subject,omitempty"`
	Time     time.Time `json:"time"`
	Revision int       `json:"revision"`
	Reason   string    `json:"reason,omitempty"`
}

// SamePerson reports whether one person gave both votes.
func (v Vote) SamePerson(other Vote) bool {
	return v.Operator == other.Operator || v.Subject != "" && v.Subject == other.Subject
}

// Proposal says who changed a card that needs several approvals. The card shows the changes themselves.
type Proposal struct {
	Operator   string  `json:"operator"`
	Edit       bool    `json:"edit,omitempty"`
	ForSeconds float64 `json:"for_seconds,omitempty"`
}

// Tally says who has approved an entry that needs or had several approvals. It is empty for any other.
func (e *Entry) Tally() string {
	var names []string
	for _, vote := range e.Votes {
		names = append(names, vote.Operator)
	}
	switch {
	case e.Approvers > 1 && names == nil:
		return fmt.Sprintf("0 of %d", e.Approvers)
	case e.Approvers > 1:
		return fmt.Sprintf("%d of %d: %s", len(names), e.Approvers, strings.Join(names, ", "))
	case len(names) > 1:
		return strings.Join(names, ", ")
	}
	return ""
}
