package impact

import (
	"context"
	"slices"
	"strings"

	"writegate/classify"
	"writegate/internal/engine"
)

// MayCompareTextWithNumber reports whether a MySQL write may compare a number with text. The server then
// converts the text, and so email = 0 holds for nearly every row. What cannot be told is taken to.
func MayCompareTextWithNumber(ctx context.Context, job Job, part, statement int) bool {
	if job.Dialect != classify.MySQL {
		return false
	}
	job.Timeout = max(job.Timeout, graceTime)
	p := newPreview(ctx, job)
	defer p.close()
	p.part, p.wholeLists = part, true
	s := p.read(statement)
	c := coercion{part: &job.Request.Parts[part]}
	w := parseWrite(s, p.Dialect)
	if w == nil { // a locking read, whose columns are not looked up
		return c.hasNumber(s.code)
	}
	if w.uncounted != nil || w.moreRows > 0 {
		return true
	}
	for _, r := range w.tables {
		t, err := p.table(r.name)
		if err != nil {
			return true
		}
		c.tables = append(c.tables, t)
	}
	if w.query != nil || len(w.with) > 0 || w.from.hasQuery() {
		return c.hasNumber(s.code)
	}
	expressions := slices.Concat(w.rows...)
	for _, set := range w.sets {
		expressions = append(expressions, set.value)
	}
	return slices.ContainsFunc(append(expressions, w.where, w.from, w.order), c.mixes)
}

// coercion looks for numbers next to text, in a statement whose columns all belong to its tables.
type coercion struct {
	part   *engine.Part
	tables []*table
}

// mixes splits an expression into its conditions, and looks at each by itself.
func (c coercion) mixes(expression code) bool {
	for len(expression) > 0 {
		between := false
		condition, rest := expression.cutAt(func(i int) bool {
			t := expression[i]
			if t.is("between") || between && t.is("and") {
				between = t.is("between")
				return false
			}
			return t.is("and", "or", "xor")
		})
		if condition.has("case") { // its branches have conditions of their own, and its result may be compared
			condition, rest = expression, nil
		}
		if inside, after := condition.skip("not").group(); inside != nil && len(after) == 0 && !inside.isQuery() {
			if c.mixes(inside) {
				return true
			}
		} else if c.hasNumber(condition) && c.mayHaveText(condition) {
			return true
		}
		expression = rest.from(1)
	}
	return false
}

// hasNumber leaves out the numbers that are compared with nothing: an INTERVAL's and a LIMIT's.
func (c coercion) hasNumber(expression code) bool {
	for i, t := range expression {
		switch previous := expression.at(i - 1); {
		case previous.is("interval", "limit", "offset"):
		case t.kind == placeholder && (t.param >= len(c.part.Numeric) || c.part.Numeric[t.param]),
			t.kind == literal && !strings.ContainsAny(t.text, `'"`),
			t.is("true", "false") && !previous.is("is"):
			return true
		}
	}
	return false
}

// mayHaveText spots a column that is not a number or a time, and anything whose type is not known.
func (c coercion) mayHaveText(condition code) bool {
	for i, t := range condition {
		switch {
		case t.kind == variable, t.is("select", "table"):
			return true
		case !t.isName(), condition.at(i + 1).is("."):
		case condition.at(i+1).is("(") && !t.is("in", "not", "and", "or", "between", "now", "curdate", "values", "coalesce", "ifnull", "greatest", "least"):
			return true
		case slices.ContainsFunc(c.tables, func(table *table) bool {
			column, has := table.column(t.name)
			return has && !typeOf(column).isNumber() && !typeOf(column).isTime()
		}):
			return true
		}
	}
	return false
}

func (t mysqlType) isNumber() bool {
	return integerBits[t.name] > 0 || slices.Contains([]string{"decimal", "float", "double", "bit", "year"}, t.name)
}
