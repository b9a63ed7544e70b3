package gate

import (
	"cmp"

	"writegate/classify"
	"writegate/classify/harm"
	"writegate/internal/activity"
	"writegate/internal/engine"
)

// noteEffects gives each write of a described entry its effect, from which the card's summary is made.
func noteEffects(entry *activity.Entry, request *engine.Request, o *outline) {
	for i := range o.steps {
		s, statement := &o.steps[i], &entry.Statements[i]
		if !s.writes() {
			continue
		}
		if i > 0 && o.steps[i-1].Statement == s.Statement && o.steps[i-1].sql == s.sql && o.steps[i-1].needs == s.needs {
			statement.Effect = entry.Statements[i-1].Effect
			continue
		}
		judged := *s.Statement
		judged.Kind = s.needs
		effect := &activity.Effect{
			Verb:        cmp.Or(s.Verb, "SQL"),
			ChangesRows: s.Kind == classify.Edit && !s.Is(classify.Rowless) || s.Is(classify.Counted),
			Harms:       harm.Of(entry.Dialect, &judged, cmp.Or(statement.Body, statement.SQL)),
		}
		for _, table := range s.Tables {
			effect.Tables = append(effect.Tables, display(request, table))
		}
		statement.Effect = effect
	}
}
