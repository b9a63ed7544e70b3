package gate

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"writegate/approvals"
	"writegate/classify"
	"writegate/classify/migration"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/store"
	"writegate/locks"
)

// housekeeping is the place in a plan of a statement that a migration tool sends around it.
const housekeeping = -1

func (a *admission) planned(s *step) migration.Statement {
	return migration.Statement{
		Statement: s.Statement, Dialect: a.session.connection.Upstream.Dialect, Mode: a.request.Env.Mode,
		SQL: s.sql, Tokens: a.session.tokens(s.sql, a.detachedEnv()),
	}
}

// digests gives what each statement is matched by. One with a secret goes under a key that only this process
// has, so the store cannot confirm a guess.
func (a *admission) digests() []string {
	digests := make([]string, len(a.outline.steps))
	for i := range a.outline.steps {
		s, f := &a.outline.steps[i], fingerprint{sha256.New()}
		if s.part.Verdict.Secrets.Mask(s.sql).Found() {
			f.hash = hmac.New(sha256.New, a.session.gate().secret)
		}
		for _, token := range a.planned(s).Spelling() {
			f.add(display(a.request, token))
		}
		f.add("", display(a.request, s.Body))
		digests[i] = f.String()
	}
	return digests
}

func (a *admission) newPlan() *approvals.Plan {
	plan, temporary := &approvals.Plan{Mode: a.request.Env.Mode}, false
	for i, digest := range a.digests() {
		s := &a.outline.steps[i]
		plan.Steps = append(plan.Steps, approvals.PlanStep{Digest: digest, Kind: s.needs, AfterTemporary: temporary})
		temporary = temporary || a.planned(s).MakesTemporary()
	}
	return plan
}

// byPlan permits a request whose writes an approved plan covers.
func (a *admission) byPlan() (answer engine.Answer, covered bool) {
	g := a.session.gate()
	digests := sync.OnceValue(a.digests)
	for again := true; again && a.ctx.Err() == nil; {
		again = false
		waiting, _ := g.Store.Waiting(g.ctx) // if the store fails, so does whatever else would permit the request
		for _, r := range waiting {
			if !a.mayUse(r) || !a.learnScope() || r.Database != a.entry.Database || r.SearchPath != a.entry.SearchPath {
				continue
			}
			limit, err := a.take(r, digests())
			if err == nil {
				a.entry.Plan, a.entry.Purpose = r.ID, r.Purpose
				a.supersede(waiting, r.ID)
				return a.permitAtOnce("plan:"+r.ID, limit), true
			}
			again = again || errors.Is(err, store.ErrChanged)
		}
	}
	return engine.Answer{}, false
}

// catalogSaysRollsBack stands in for a MySQL session that cannot be asked about its tables, as in a
// SERIALIZABLE transaction.
func (a *admission) catalogSaysRollsBack() bool {
	return !a.session.temporary && !a.outline.any(func(s *step) bool {
		return s.Kind != classify.Edit || s.Storage != classify.Transactional
	})
}

// supersede ends the cards that the same request has left waiting, so that none is left over for a second run.
func (a *admission) supersede(waiting []*approvals.Request, plan string) {
	g := a.session.gate()
	for _, earlier := range waiting {
		if earlier.Key != a.key {
			continue
		}
		record, err := g.recorder.update(earlier.ID, store.Logged, func(r *approvals.Request) error {
			if !r.Unattended() {
				return errSkip
			}
			return r.Deny(activity.Withdrawn, "it was sent again under plan "+plan)
		})
		if err == nil {
			g.announceUnattended(record)
		}
	}
}

// mayUse reports whether a record is a plan that is in force for this request's agent.
func (a *admission) mayUse(r *approvals.Request) bool {
	return r.InForce(a.access.Epoch, time.Now()) && r.Agent == a.entry.Agent && r.Connection == a.entry.Connection &&
		r.Terms != nil && r.Terms.Plan != nil && migration.SameGrammar(r.Terms.Plan.Mode, a.request.Env.Mode) && r.HasVotes(a.session.connection.approvers())
}

// take marks the plan's statements as this request's, by compare-and-swap, and gives their bound. Its error
// is errSkip if the plan does not cover the request.
func (a *admission) take(plan *approvals.Request, digests []string) (bound, error) {
	g := a.session.gate()
	takes := g.takesOf(plan.ID)
	places, ok := a.match(plan, digests, takes)
	if !ok {
		return bound{}, errSkip
	}
	reaches, err := a.askReaches()
	if err != nil && !a.catalogSaysRollsBack() {
		return bound{}, errSkip
	}
	limit, ok := planBound(plan, places, reaches)
	if !ok || !a.mayUse(plan) {
		return bound{}, errSkip
	}
	var taken []store.Take
	for i, at := range places {
		if at != housekeeping {
			taken = append(taken, takes.next(at, a.entry.ID, a.outline.steps[i].slot))
		}
	}
	if err := g.recorder.note(g.Store.Take(g.ctx, plan, taken)); err != nil {
		return bound{}, err
	}
	for i, at := range places {
		a.entry.Statements[i].PlanStatement = at + 1
	}
	return limit, nil
}

// match gives, for each write of the request, its place in a plan. It reports false if one has none.
func (a *admission) match(r *approvals.Request, digests []string, takes *takes) (places map[int]int, ok bool) {
	plan, places, used := r.Terms.Plan, map[int]int{}, map[int]bool{}
	homes := []string{r.Database}
	if a.entry.Dialect == classify.Postgres {
		homes = strings.FieldsFunc(r.SearchPath, func(r rune) bool { return strings.ContainsRune(`", `, r) })
	}
	moved, temporary := false, a.session.temporary
	for i := range a.outline.steps {
		s := &a.outline.steps[i]
		if !s.writes() {
			shown := len(plan.StepsWith(digests[i])) > 0
			// Ending a transaction undoes what was set inside it.
			ends := s.Control == classify.Commit || s.Control == classify.Rollback || s.Control == classify.RollbackTo
			moved = moved || !shown && (s.Is(classify.Settings|classify.Relexes) || s.Control == classify.Reset) ||
				ends && a.request.Transaction != engine.NoTransaction && a.entry.Dialect == classify.Postgres
			continue
		}
		if moved || s.part.NamesMayHaveChanged || s.part.Fixed {
			return nil, false
		}
		at, found := firstFree(plan.StepsWith(digests[i]), func(j int) bool {
			p := plan.Steps[j]
			fits := p.Kind != classify.Read && (s.needs != classify.Admin || p.Kind == classify.Admin)
			return fits && !used[j] && (temporary || !p.AfterTemporary) && takes.unused(j)
		})
		if !found {
			if s.needs != s.Kind || !a.planned(s).Housekeeping(homes) {
				return nil, false
			}
			at = housekeeping
		}
		places[i], used[at], temporary = at, true, temporary || a.planned(s).MakesTemporary()
	}
	return places, true
}

// planBound gives each statement the bound that the plan's card showed. It reports false if one of them could
// no longer be held to it.
func planBound(r *approvals.Request, places map[int]int, reaches []approvals.Reach) (bound, bool) {
	approved, given := r.Terms.Bound, r.Decision.MaxRows
	if given != nil {
		approved = approvals.Bound{}
	}
	limit := bound{reaches: reaches, Bound: approvals.Bound{
		Limits: slices.Repeat([]int64{locks.Unlimited}, len(reaches)), Counted: approved.Counted, Shown: map[int]*approvals.Shown{},
	}}
	for i, at := range places {
		rows := locks.Unlimited
		if at != housekeeping {
			if rows = approved.Of(at); given != nil && boundable(r.Terms.Reaches[at]) {
				rows = *given
			}
		}
		switch {
		case rows != locks.Unlimited:
			if !boundable(reaches[i]) {
				return bound{}, false
			}
			limit.Limits[i] = rows
		case at == housekeeping && reaches[i] == approvals.Irreversible:
			return bound{}, false
		// What the card could not read, such as a write to a table that the plan makes, has the usual bound.
		case reaches[i] == approvals.Measurable && (at == housekeeping || r.Terms.Reaches[at] != approvals.Measurable):
			limit.Limits[i] = r.Terms.MaxRows
			if given != nil && at != housekeeping {
				limit.Limits[i] = *given
			}
		}
		if shown := approved.Shown[at]; shown != nil {
			limit.Shown[i] = shown
		}
	}
	return limit, true
}
