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
	Subject string `json:"subject,omitempty"`
	// Email is the operator's address, from the config or as the identity provider vouches for it, if either has one.
	Email    string    `json:"email,omitempty"`
	Time     time.Time `json:"time"`
	Revision int       `json:"revision"`
	Reason   string    `json:"reason,omitempty"`
}

// SamePerson reports whether one person gave both votes.
func (v Vote) SamePerson(other Vote) bool {
	return v.Operator == other.Operator || v.Subject != "" && v.Subject == other.Subject || v.Email != "" && v.Email == other.Email
}

// Comparable reports whether SamePerson can be trusted for two votes. Only their addresses tell the holder
// of a token from someone who has signed in.
func (v Vote) Comparable(other Vote) bool {
	return (v.Subject == "") == (other.Subject == "") || v.Email != "" && other.Email != ""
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
