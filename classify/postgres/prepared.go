package postgres

import "writegate/classify"

type bodyKey struct {
	name     string
	planOnly bool
}

// body is what EXECUTE runs.
type body struct {
	outcome
	sql string
}

// prepared judges the body of a prepared statement, once for each text.
func (t *text) prepared(name string, planOnly bool) body {
	key := bodyKey{name, planOnly}
	b, ok := t.bodies[key]
	if !ok {
		if t.bodies == nil {
			t.bodies = map[bodyKey]body{}
		}
		b = t.judgeBody(name, planOnly)
		t.bodies[key] = b
	}
	return b
}

func (t *text) judgeBody(name string, planOnly bool) (b body) {
	// The protocol can prepare any statement under a name that EXECUTE then finds.
	controls := forbidden("EXECUTE cannot run a statement that controls the transaction or the session; send it directly")
	if t.isBody {
		b.fault = controls
		return b
	}
	var known bool
	if b.sql, known = t.declared[name]; !known && t.env.Prepared != nil {
		b.sql, known = t.env.Prepared(name)
	}
	if !known {
		b.fault = &classify.Fault{Cause: classify.NoSuchStatement, Message: `prepared statement "` + name + `" does not exist`}
		return b
	}
	inner := &text{classifier: t.classifier, planOnly: planOnly, isBody: true}
	v := inner.verdict(b.sql)
	b.missing, b.holds = v.Missing, inner.holds
	switch {
	case v.Fault != nil:
		b.fault = &classify.Fault{Cause: v.Fault.Cause, Message: v.Fault.Message}
	case len(v.Statements) == 0:
	case len(v.Statements) > 1 || v.Statements[0].Control != classify.NoControl:
		b.fault = controls
	default:
		b.Statement = v.Statements[0]
	}
	return b
}
