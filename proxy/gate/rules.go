package gate

import (
	"slices"
	"unicode/utf8"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/locks"
)

// maxRulesPerCard bounds what one approval adds to the access file.
const maxRulesPerCard = 20

// ruled reports whether an always-allow rule permits a statement.
func (a *admission) ruled(s *step) bool {
	if len(a.access.Rules) == 0 {
		return false
	}
	write, ok := a.asWrite(s)
	if ok {
		_, ok = a.access.Match(write, a.pattern)
	}
	return ok
}

// asWrite puts a statement as rules see it. No rule can cover one whose text does not say what it
// will do, or that holds a password.
func (a *admission) asWrite(s *step) (locks.Write, bool) {
	if s.namesMayHaveChanged || s.Body != "" || s.part.Fixed || s.part.Verdict.Masked != "" || !a.learnScope() {
		return locks.Write{}, false
	}
	return locks.Write{Agent: a.entry.Agent, Database: a.entry.Database, SearchPath: a.entry.SearchPath, Kind: s.needs, SQL: s.sql}, true
}

func (a *admission) pattern(sql string) string {
	snapshot := a.session.catalog().Current()
	if snapshot == nil {
		return sql
	}
	return snapshot.Pattern(sql, a.detachedEnv())
}

// makesTemporary errs towards yes, which only costs the session its offers of rules.
func (a *admission) makesTemporary() bool {
	return a.outline.any(func(s *step) bool {
		return s.needs > classify.Edit && (classify.MentionsTemporary(s.sql) || classify.MentionsTemporary(s.Body))
	})
}

// offeredRules gives a rule for each statement that asks, or none if some statement cannot have one.
func (a *admission) offeredRules() (rules []locks.Rule) {
	// A name on this card may lead to a temporary table, and in other sessions to a real one.
	if a.session.temporary {
		return nil
	}
	previous := ""
	for i := range a.outline.steps {
		s := &a.outline.steps[i]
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
		previous = s.sql
		rule, err := locks.NewRule(a.access.Mode, write, a.pattern)
		// The access file is JSON, which holds only UTF-8.
		if err != nil || !utf8.ValidString(rule.Statement) {
			return nil
		}
		if !slices.Contains(rules, rule) {
			rules = append(rules, rule)
		}
		if len(rules) > maxRulesPerCard {
			return nil
		}
	}
	return rules
}
