package gate

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/text/encoding/ianaindex"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/locks"
)

var errSecretProposal = errors.New("an edit must be stored for the next approver to see, and this request or its edit may hold a password " +
	"or a variable's value; approve it as it is, or reject it with a reason")

// approvers is how many people must approve each of the connection's cards.
func (c *Connection) approvers() int { return max(c.Settings().Approvers, 1) }

// supervisedOnly takes from an access all that would let a write run with no card, whatever the store says.
func supervisedOnly(access locks.Access) locks.Access {
	access.Mode, access.Rules, access.Liftings = locks.Supervised, nil, slices.Clone(access.Liftings)
	for i := range access.Liftings {
		access.Liftings[i].Mode = locks.Supervised
	}
	return access
}

// checkMode refuses a mode that would let a write run without the approvals that the connection needs.
func (c *Connection) checkMode(mode locks.Mode) error {
	if needed := c.approvers(); needed > 1 && mode != locks.Supervised {
		return fmt.Errorf("%s needs %d approvals for each write, so its only mode is supervised", c.Name, needed)
	}
	return nil
}

// tooFewVotes denies an approval that was given before the config asked for more people.
func (c *Connection) tooFewVotes(record *approvals.Request) *engine.Denial {
	if needed := c.approvers(); !record.HasVotes(needed) {
		return engine.Deny(engine.Rejected, "the connection now needs %d approvals for each write, and this one had fewer, so it did not run. Send the request again", needed)
	}
	return nil
}

// describeEdit gives the part of a card that an edit changes, with no session to count on. preview may be nil.
func describeEdit(record *approvals.Request, edited *outline, preview *approvals.EditPreview) (_ *approvals.EditedCard, err error) {
	card, alone := activity.Entry{Dialect: record.Dialect}, &engine.Request{}
	if name := record.Terms.Edit.Encoding; name != "" {
		if alone.Charset, err = ianaindex.IANA.Encoding(name); err != nil {
			return nil, err
		}
	}
	if record.Transaction != nil {
		alone.Transaction = engine.WritableTransaction
	}
	describe(&card, alone, edited)
	noteEffects(&card, alone, edited)
	// An edit of one text takes the agent's values.
	if sent := record.Card.Statements; record.Terms.Edit.Params > 0 && len(card.Statements) == 1 {
		one := card.Statements[0]
		card.Statements = nil
		for _, statement := range sent {
			if len(statement.Params) == record.Terms.Edit.Params {
				one.Params = statement.Params
				card.Statements = append(card.Statements, one)
			}
		}
		if card.Statements == nil {
			card.Statements = append(card.Statements, one)
		}
	}
	card.Warnings = textWarnings(alone, edited)
	if preview != nil && len(preview.Impacts) == len(card.Statements) {
		for i, found := range preview.Impacts {
			card.Statements[i].Impact = found
		}
	} else {
		card.Warnings = append(card.Warnings, "The edit's rows are not counted.")
	}
	return &approvals.EditedCard{
		Kind: card.Kind, Tool: card.Tool, KindReason: card.KindReason, Statements: card.Statements, Tables: card.Tables, Warnings: card.Warnings,
	}, nil
}
