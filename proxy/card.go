package proxy

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/impact"
	"writegate/locks"
)

// newEntry describes the request for the log.
func (a *admission) newEntry() activity.Entry {
	entry := activity.Entry{
		ID: activity.NewID(), Time: time.Now().UTC(), Connection: a.connection.name, Agent: a.agent,
		Dialect: a.connection.upstream.Dialect, Session: a.id, Client: a.address,
	}
	describe(&entry, a.request, a.plan)
	for _, part := range a.request.Parts {
		if entry.Speaker == "" && entry.Tokens == nil {
			entry.Speaker, entry.Tokens = activity.Claim(part.SQL)
		}
	}
	return entry
}

// describe fills in what a request's text decides.
func describe(entry *activity.Entry, request *engine.Request, p *plan) {
	entry.Kind, entry.Tool = p.kind, p.verb
	entry.KindReason, entry.Reason = p.reason, p.reason
	entry.Statements, entry.Tables = make([]activity.Statement, len(p.steps)), nil
	named := map[string]bool{}
	for i, s := range p.steps {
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
		for _, table := range s.Tables {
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
	return spellInvalid(text)
}

// completeCard adds what only an operator needs, and gives the rules that "always allow" would store.
func (a *admission) completeCard(deadline time.Time) (rules []locks.Rule) {
	a.scope()
	card := &a.entry
	card.Status, card.Deadline = activity.Pending, &deadline
	transaction, unlisted := a.tx.summary()
	card.Transaction = transaction
	if unlisted > 0 {
		card.Warnings = append(card.Warnings, fmt.Sprintf("Its transaction has %d earlier writes besides those listed.", unlisted))
	}
	card.Warnings = append(card.Warnings, a.warnings()...)
	for _, sentence := range impact.Variables(a.ctx, a.impactJob()) {
		card.Warnings = append(card.Warnings, spellInvalid(sentence))
	}
	if part := editable(a.request); part != nil {
		card.Editable = display(a.request, part.SQL)
	}
	rules = a.rules()
	for _, rule := range rules {
		card.Rules = append(card.Rules, rule.Statement)
	}
	return rules
}

func (a *admission) warnings() (warnings []string) {
	warn := func(when bool, text string) {
		if when {
			warnings = append(warnings, text)
		}
	}
	has := func(trait classify.Traits) bool { return a.plan.any(func(s *step) bool { return s.Is(trait) }) }
	commits := slices.ContainsFunc(a.plan.steps, func(s step) bool { return s.Control == classify.Commit })

	warn(has(classify.NoWhere), "It has no WHERE clause that names a column, so it may touch every row.")
	warn(a.request.Transaction != engine.NoTransaction && (commits || has(classify.Commits)), "It commits the open transaction.")
	warn(has(classify.Upload), "Rows follow from the client, by COPY or LOAD DATA, and are not shown.")
	warn(a.plan.any(func(s *step) bool { return s.part.Verdict.Unparsed }), "The proxy could not parse it; the server is newer and may.")

	key := a.digest()
	if before, ok := a.connection.recent.Get(key); ok && time.Since(before.at) < recentTime {
		state := "a recent request"
		if _, pending := a.server().queue.Get(before.id); pending {
			state = "another pending request"
		}
		warnings = append(warnings, fmt.Sprintf("It is the same as %s, %s, so it may be a retry.", state, before.id))
	}
	a.connection.recent.Add(key, heldBefore{a.entry.ID, a.entry.Time})
	return warnings
}

// digest identifies a request by its statements and values.
type digest [sha256.Size]byte

type heldBefore struct {
	id string
	at time.Time
}

func (a *admission) digest() digest {
	hash := sha256.New()
	add := func(text string) {
		fmt.Fprintf(hash, "%d:", len(text))
		hash.Write([]byte(text))
	}
	for i, statement := range a.entry.Statements {
		if !a.plan.steps[i].writes() {
			continue
		}
		add(statement.SQL)
		add(statement.Body)
		for _, value := range statement.Params {
			if fmt.Fprint(hash, value != nil); value != nil {
				add(*value)
			}
		}
	}
	return digest(hash.Sum(nil))
}

// maxRulesPerCard bounds what one approval adds to the access file.
const maxRulesPerCard = 20

var temporaryWord = regexp.MustCompile(`(?i)\b(?:pg_temp|temp|temporary)\b`)

// makesTemporary errs towards yes, which only costs the session its offers of rules.
func (a *admission) makesTemporary() bool {
	return a.plan.any(func(s *step) bool {
		return s.needs > classify.Edit && (temporaryWord.MatchString(s.sql) || temporaryWord.MatchString(s.Body))
	})
}

// rules gives a rule for each statement that asks, or none if some statement cannot have one.
func (a *admission) rules() (rules []locks.Rule) {
	// A name on this card may lead to a temporary table, and in other sessions to a real one.
	if a.temporary {
		return nil
	}
	previous := ""
	for i := range a.plan.steps {
		s := &a.plan.steps[i]
		if !s.writes() || !a.asks(s) {
			continue
		}
		write, ok := a.asWrite(s)
		if !ok || len(s.sql) > engine.SmallRequestBytes {
			return nil
		}
		if s.sql == previous {
			continue
		}
		rule, err := locks.NewRule(a.access.Mode, write, a.pattern)
		// The access file is JSON, which holds only UTF-8.
		if previous = s.sql; err != nil || !utf8.ValidString(rule.Statement) {
			return nil
		}
		if !slices.Contains(rules, rule) {
			if rules = append(rules, rule); len(rules) > maxRulesPerCard {
				return nil
			}
		}
	}
	return rules
}
