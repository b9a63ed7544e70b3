package gate

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/impact"
)

// newEntry describes the request for the record.
func (a *admission) newEntry() activity.Entry {
	s := a.session
	entry := activity.Entry{
		ID: activity.NewID(), Time: time.Now().UTC(), Connection: s.connection.Name, Agent: s.Client.Agent,
		Dialect: s.connection.Upstream.Dialect, Session: s.ID, Client: s.Address,
	}
	describe(&entry, a.request, a.outline)
	if len(a.request.Parts) == 0 {
		entry.Kind = classify.Unknown
	}
	for i := 0; i < len(a.request.Parts) && entry.Speaker == "" && entry.Tokens == nil && entry.Purpose == ""; i++ {
		var claim classify.Claim
		claim.Read([]byte(a.request.Parts[i].SQL))
		entry.Speaker, entry.Purpose = string(claim.Speaker()), claim.Purpose()
		if tokens, ok := claim.Tokens(); ok {
			entry.Tokens = &tokens
		}
	}
	return entry
}

// describe fills in what a request's text decides.
func describe(entry *activity.Entry, request *engine.Request, o *outline) {
	entry.Kind, entry.Tool = o.kind, o.verb
	entry.KindReason, entry.Reason = o.reason, o.reason
	entry.Statements, entry.Tables = make([]activity.Statement, len(o.steps)), nil
	named := map[string]bool{}
	for i, s := range o.steps {
		entry.Statements[i] = activity.Statement{SQL: display(request, s.sql), Params: s.part.Params}
		if s.part.Params == nil {
			entry.Statements[i].Params = []*string{}
		}
		if s.Control != classify.Prepare {
			entry.Statements[i].Body = display(request, s.Body)
		}
		if len(s.part.Verdict.Statements) > 1 {
			entry.Statements[i].SQL = strings.TrimSpace(entry.Statements[i].SQL)
		}
		tables := s.Tables
		if s.Kind != classify.Read || o.kind == classify.Read {
			tables = slices.Concat(tables, s.Reached)
		}
		for _, table := range tables {
			if !named[table] {
				named[table], entry.Tables = true, append(entry.Tables, display(request, table))
			}
		}
	}
}

// display gives a request's text in UTF-8. Bytes that are no text, as in a binary literal, are spelled out.
func display(request *engine.Request, text string) string {
	if request.Charset != nil {
		text, _ = request.Charset.NewDecoder().String(text)
	}
	return activity.ValidText(text)
}

// newCard gives the record of a request that is to be held, with all that an operator needs to decide on it.
func (a *admission) newCard(deadline time.Time) *approvals.Request {
	a.learnScope()
	entry := &a.entry
	entry.Status, entry.Deadline = activity.Pending, &deadline
	noteEffects(entry, a.request, a.outline)
	transaction, unlisted := a.session.tx.summary()
	entry.Transaction = transaction
	if unlisted > 0 {
		entry.Warnings = append(entry.Warnings, fmt.Sprintf("Its transaction has %d earlier writes besides those listed.", unlisted))
	}
	a.warnOfRepeat()
	entry.Warnings = append(entry.Warnings, textWarnings(a.request, a.outline)...)
	entry.Warnings = append(entry.Warnings, a.session.holdings()...)
	entry.Warnings = append(entry.Warnings, a.switches()...)
	var variables []string
	for _, sentence := range impact.Variables(a.ctx, a.impactJob()) {
		variables = append(variables, activity.ValidText(sentence))
	}

	earlier, _ := a.earlierOverrun() // a store that fails takes no card either
	if earlier != nil {
		entry.Warnings = append(entry.Warnings, overrunWarning(earlier))
	}

	record := a.newRecord()
	record.Overrun = earlier
	record.Card = &approvals.Card{Statements: entry.Statements, Variables: variables}
	record.Terms = &approvals.Terms{MaxRows: a.session.gate().Config().Approvals.RowBound()}
	record.Terms.Rules, record.Terms.Ruled = a.offeredRules()
	record.Terms.Reaches, _ = a.askReaches() // a table of which nothing is known is held to the bound
	record.Counting = true
	record.Undoable = a.outline.forecastUndo(a.session.gate().Config().Undo, entry.Statements, true)
	record.Revise()
	if part := editable(a.request); part != nil {
		record.Card.Editable, record.Terms.Edit = display(a.request, part.SQL), a.editTerms(part)
	}
	return record
}

// textWarnings are the warnings that follow from a request's text.
func textWarnings(request *engine.Request, o *outline) (warnings []string) {
	warn := func(when bool, text string) {
		if when {
			warnings = append(warnings, text)
		}
	}
	has := func(trait classify.Traits) bool { return o.any(func(s *step) bool { return s.Is(trait) }) }
	commits := slices.ContainsFunc(o.steps, func(s step) bool { return s.Control == classify.Commit })

	warn(has(classify.NoWhere), "It has no WHERE clause that names a column, so it may touch every row.")
	warn(request.Transaction != engine.NoTransaction && (commits || has(classify.Commits)), "It commits the open transaction.")
	warn(has(classify.Upload), "Rows follow from the client, by COPY or LOAD DATA, and are not shown.")
	warn(o.any(func(s *step) bool { return s.part.Verdict.Unparsed }), "The proxy could not parse it; the server is newer and may.")
	return warnings
}

// editedWarnings gives a card's warnings with those of an edit in place of those of the agent's text.
func (a *admission) editedWarnings(warnings []string, request *engine.Request, edited *outline) []string {
	replaced := textWarnings(a.request, a.outline)
	kept := slices.DeleteFunc(slices.Clone(warnings), func(warning string) bool { return slices.Contains(replaced, warning) })
	return append(textWarnings(request, edited), kept...)
}
