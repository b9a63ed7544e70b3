package gate

import (
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/impact"
	"writegate/locks"
)

// maxRulesPerCard bounds what one approval adds to the access file.
const maxRulesPerCard = 20

// ruleFor finds the always-allow rule that permits a statement. maxRows is the bound of a rule that has none.
func (a *admission) ruleFor(s *step, maxRows int64) (locks.Rule, bool) {
	if len(a.access.Rules) == 0 {
		return locks.Rule{}, false
	}
	write, ok := a.asWrite(s)
	if !ok {
		return locks.Rule{}, false
	}
	write.Coerces = sync.OnceValue(func() bool { return a.coerces(s) })
	return a.access.Match(write, a.ruleShape, maxRows)
}

// coerces reports whether a statement may compare text with a number.
func (a *admission) coerces(s *step) bool {
	for part := range a.request.Parts {
		for statement := range a.request.Parts[part].Verdict.Statements {
			if a.outline.step(part, statement) == s {
				return impact.MayCompareTextWithNumber(a.ctx, a.impactJob(), part, statement)
			}
		}
	}
	return true
}

// asWrite puts a statement as rules see it. No rule can cover one whose text does not say what it
// will do, or that holds a password.
func (a *admission) asWrite(s *step) (locks.Write, bool) {
	if s.namesMayHaveChanged || s.Body != "" || s.part.Fixed || s.part.Verdict.Masked != "" || !a.learnScope() {
		return locks.Write{}, false
	}
	return locks.Write{
		Agent: a.entry.Agent, Database: a.entry.Database, SearchPath: a.entry.SearchPath, Kind: s.needs, SQL: s.sql,
		Shape: a.shape(s.sql, s.part),
	}, true
}

// shapedText is what the classifier says of a text's shape.
type shapedText struct {
	pattern string
	values  []classify.Value
}

func (a *admission) ruleShape(sql string) locks.Shape { return a.shape(sql, nil) }

// shape gives a text's shape with the values that a part binds to it. part may be nil.
func (a *admission) shape(sql string, part *engine.Part) locks.Shape {
	text, ok := a.shaped[sql]
	if !ok {
		text.pattern = sql
		if snapshot := a.session.snapshot(); snapshot != nil {
			env := a.detachedEnv()
			text = shapedText{snapshot.Pattern(sql, env), classify.Values(a.entry.Dialect, sql, snapshot.Tokens(sql, env))}
		}
		if a.shaped == nil {
			a.shaped = map[string]shapedText{}
		}
		a.shaped[sql] = text
	}
	shape := locks.Shape{Pattern: text.pattern}
	for _, value := range text.values {
		shape.Values = append(shape.Values, ruleValue(value, part))
	}
	return shape
}

// ruleValue is what a rule keeps of a value.
func ruleValue(value classify.Value, part *engine.Part) string {
	switch i := value.Param - 1; {
	case value.Type != "" && value.NamesObject:
		return locks.Only(activity.ValidText(value.Text))
	case value.Type != "":
		return value.Type
	case part == nil && value.NamesObject:
		return locks.Only("") // a rule that does not say which object covers none
	case part == nil, i < 0, i >= len(part.Params):
		return locks.AnyValue
	case part.Params[i] == nil:
		return locks.BoundNull
	case value.NamesObject:
		return locks.Only("'" + strings.ReplaceAll(activity.ValidText(*part.Params[i]), "'", "''") + "'")
	case i >= len(part.Numeric):
		return locks.AnyValue
	case part.Numeric[i]:
		return classify.NumberValue
	}
	return classify.StringValue
}

// makesTemporary errs towards yes, which only costs the session its offers of rules.
func (a *admission) makesTemporary() bool {
	return a.outline.any(func(s *step) bool {
		return s.needs > classify.Edit && (classify.MentionsTemporary(s.sql) || classify.MentionsTemporary(s.Body))
	})
}

// offeredRules gives a rule for each statement that asks, with the steps that each rule covers. It gives
// none if some statement cannot have one.
func (a *admission) offeredRules() (rules []locks.Rule, covered [][]int) {
	// A name on this card may lead to a temporary table, and in other sessions to a real one.
	if a.session.temporary {
		return nil, nil
	}
	for i := range a.outline.steps {
		s := &a.outline.steps[i]
		if !s.writes() || !a.asks(s) {
			continue
		}
		if len(s.sql) > engine.SmallRequestBytes {
			return nil, nil
		}
		write, ok := a.asWrite(s)
		if !ok {
			return nil, nil
		}
		rule, err := locks.NewRule(a.access.Mode, write)
		// The access file is JSON, which holds only UTF-8.
		if err != nil || !utf8.ValidString(rule.Statement) {
			return nil, nil
		}
		at := slices.IndexFunc(rules, func(other locks.Rule) bool { return other.ID == rule.ID })
		if at < 0 {
			at, rules, covered = len(rules), append(rules, rule), append(covered, nil)
		}
		if covered[at] = append(covered[at], i); len(rules) > maxRulesPerCard {
			return nil, nil
		}
	}
	return rules, covered
}

// boundedRules gives the rules of an approved record. Each has the widest bound that the approval gave
// a statement which it covers.
func boundedRules(record *approvals.Request) []locks.Rule {
	terms := record.Terms
	limit := decidedBound(record, record.Decision, "", terms.Reaches)
	rules := slices.Clone(terms.Rules)
	for at, steps := range terms.Ruled {
		for _, i := range steps {
			if reach := terms.Reaches[i]; reach != approvals.Rowless && reach != approvals.Definition {
				rules[at].MaxRows = locks.LimitOf(max(rules[at].MaxRows.Rows, limit.Of(i)))
			}
		}
	}
	return rules
}
