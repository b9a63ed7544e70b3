package gate

import (
	"fmt"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/locks"
)

// overrunDepth is how many earlier sendings of a request are searched for one that passed its bound.
const overrunDepth = 64

// automatic finds whether the mode and the rules between them permit every statement, and under what
// bound. A write that could not be held to its bound, or that has passed it before, asks instead.
func (a *admission) automatic() (by string, limit bound, ok bool) {
	by = "mode:" + string(a.access.Mode)
	if allowed := a.session.allowanceIn(a.access); allowed != nil {
		by = "session:" + allowed.request
	}
	config := a.session.gate().Config().Approvals
	limit.reaches = a.outline.reaches()
	limit.Bound = approvals.Bound{Limits: make([]int64, len(limit.reaches)), Shared: config.RowBound()}
	unreported := false
	for i, reach := range limit.reaches {
		s, rows := &a.outline.steps[i], approvals.Shares
		if s.writes() && a.asks(s) {
			rule, ok := a.ruleFor(s, config.RowBound())
			if !ok {
				return "", bound{}, false
			}
			if by = "rule:always-allow"; rule.MaxRows.Given {
				rows = rule.MaxRows.Rows
			}
		}
		exempt := config.MaxRows == nil && (a.access.Mode == locks.FullAccess || reach == approvals.BulkLoad)
		if rows == approvals.Shares && (exempt || limit.Shared == locks.Unlimited) {
			rows = locks.Unlimited
		}
		if !boundable(reach) {
			unreported = unreported || rows != locks.Unlimited && reach == approvals.Unreported && s.Kind == classify.Edit
			rows = locks.Unlimited
		}
		limit.Limits[i] = rows
	}
	if unreported {
		return a.mustAsk("It asks because its rows cannot be counted against a bound.")
	}
	if limit.Most() == nil {
		return by, limit, true
	}
	if earlier, err := a.earlierOverrun(); earlier != nil || err != nil {
		return "", bound{}, false
	}
	reaches, err := a.askReaches()
	for i, reach := range reaches {
		if limit.Holds(i) && (err != nil || reach == approvals.Irreversible) {
			return a.mustAsk("It asks because it may not be possible to roll it back if it passes its bound.")
		}
	}
	limit.reaches = reaches
	return by, limit, true
}

func (a *admission) mustAsk(why string) (by string, limit bound, ok bool) {
	a.entry.Warnings = append(a.entry.Warnings, why)
	return "", bound{}, false
}

// earlierOverrun gives what was measured when the same request passed its bound, unless it has succeeded since.
func (a *admission) earlierOverrun() (*approvals.Overrun, error) {
	g := a.session.gate()
	for _, depth := range []int{1, overrunDepth} { // the newest nearly always settles it
		earlier, err := g.Store.WithKey(g.ctx, a.key, depth)
		if err != nil || len(earlier) == 0 {
			return nil, g.recorder.note(err)
		}
		for _, request := range earlier {
			// A statement succeeds before its deferred triggers pass its bound.
			if request.Status == activity.Succeeded && (request.Overrun == nil || request.Overrun.Request != request.ID) {
				return nil, nil
			}
			if request.Overrun != nil {
				return request.Overrun, nil
			}
		}
	}
	return nil, nil
}

func overrunWarning(earlier *approvals.Overrun) string {
	what := "it"
	if earlier.Edited {
		what = "an operator's edit of it"
	}
	warning := fmt.Sprintf("It was sent before, as request %s, and %s was stopped by its bound after touching %s",
		earlier.Request, what, approvals.CountRows(earlier.Total()))
	if n := len(earlier.Rows); n > 0 && earlier.Rows[n-1] != earlier.Total() {
		warning += fmt.Sprintf(": %s by statement %d", approvals.CountRows(earlier.Rows[n-1]), n)
	}
	return warning + "."
}
