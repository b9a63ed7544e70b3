package gate

import (
	"crypto/hmac"
	"crypto/sha256"
	"slices"
	"strings"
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
	waiting, _ := g.Store.Waiting(g.ctx) // if the store fails, so does whatever else would permit the request
	var digests []string
	for _, r := range waiting {
		if !a.mayUse(r) || !a.learnScope() || r.Database != a.entry.Database || r.SearchPath != a.entry.SearchPath {
			continue
		}
		if digests == nil {
			digests = a.digests()
		}
		if _, ok := a.match(r, digests); !ok {
			continue
		}
		reaches, err := a.askReaches()
		if err != nil && !a.catalogSaysRollsBack() {
			break
		}
		if limit, ok := a.take(r.ID, digests, reaches); ok {
			a.entry.Plan, a.entry.Purpose = r.ID, r.Purpose
			a.supersede(waiting, r.ID)
			return a.permitAtOnce("plan:"+r.ID, limit), true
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

// take marks the plan's statements as this request's, by compare-and-swap, and gives their bound.
func (a *admission) take(id string, digests []string, reaches []approvals.Reach) (limit bound, ok bool) {
	var places map[int]int
	_, err := a.session.gate().recorder.update(id, store.Stored, func(r *approvals.Request) error {
		if !a.mayUse(r) {
			return errSkip
		}
		if places, ok = a.match(r, digests); !ok {
			return errSkip
		}
		if limit, ok = planBound(r, places, reaches); !ok {
			return errSkip
		}
		terms, plan := *r.Terms, *r.Terms.Plan
		plan.Steps = slices.Clone(plan.Steps)
		for i, at := range places {
			if at != housekeeping {
				plan.Steps[at].TakenBy, plan.Steps[at].Slot = a.entry.ID, a.outline.steps[i].slot
			}
		}
		terms.Plan, r.Terms = &plan, &terms
		return nil
	})
	if err != nil {
		return bound{}, false
	}
	for i, at := range places {
		a.entry.Statements[i].PlanStatement = at + 1
	}
	return limit, true
}

// match gives, for each write of the request, its place in a plan. It reports false if one has none.
func (a *admission) match(r *approvals.Request, digests []string) (places map[int]int, ok bool) {
	steps, places, used := r.Terms.Plan.Steps, map[int]int{}, map[int]bool{}
	homes := []string{r.Database}
	if a.entry.Dialect == classify.Postgres {
		homes = strings.FieldsFunc(r.SearchPath, func(r rune) bool { return strings.ContainsRune(`", `, r) })
	}
	moved, temporary := false, a.session.temporary
	for i := range a.outline.steps {
		s := &a.outline.steps[i]
		if !s.writes() {
			shown := slices.ContainsFunc(steps, func(p approvals.PlanStep) bool { return p.Digest == digests[i] })
			// Ending a transaction undoes what was set inside it.
			ends := s.Control == classify.Commit || s.Control == classify.Rollback || s.Control == classify.RollbackTo
			moved = moved || !shown && (s.Is(classify.Settings|classify.Relexes) || s.Control == classify.Reset) ||
				ends && a.request.Transaction != engine.NoTransaction && a.entry.Dialect == classify.Postgres
			continue
		}
		if moved || s.part.NamesMayHaveChanged || s.part.Fixed {
			return nil, false
		}
		at := housekeeping
		for j, p := range steps {
			fits := p.Digest == digests[i] && p.Kind != classify.Read && (s.needs != classify.Admin || p.Kind == classify.Admin)
			if fits && !used[j] && (temporary || !p.AfterTemporary) && a.session.gate().unused(p) {
				at = j
				break
			}
		}
		if at == housekeeping && (s.needs != s.Kind || !a.planned(s).Housekeeping(homes)) {
			return nil, false
		}
		places[i], used[at], temporary = at, true, temporary || a.planned(s).MakesTemporary()
	}
	return places, true
}

// unused reports whether a plan's statement has yet to run, or has run and been rolled back.
func (g *Gate) unused(step approvals.PlanStep) bool {
	if step.TakenBy == "" {
		return true
	}
	taker, err := g.Store.Head(g.ctx, step.TakenBy)
	return err == nil && taker.Undid(step.Slot)
}

// planBound gives each statement the bound that the plan's card showed. It reports false if one of them could
// no longer be held to it.
func planBound(r *approvals.Request, places map[int]int, reaches []approvals.Reach) (bound, bool) {
	approved := decidedBound(r, r.Decision, "", r.Terms.Reaches)
	limit := bound{reaches: reaches, Bound: approvals.Bound{
		Limits: slices.Repeat([]int64{locks.Unlimited}, len(reaches)), Counted: approved.Counted, Shown: map[int]*approvals.Shown{},
	}}
	for i, at := range places {
		switch {
		case at != housekeeping && approved.Holds(at):
			if !boundable(reaches[i]) {
				return bound{}, false
			}
			limit.Limits[i] = approved.Of(at)
		case at == housekeeping && reaches[i] == approvals.Irreversible:
			return bound{}, false
		// What the card could not read, such as a write to a table that the plan makes, has the usual bound.
		case reaches[i] == approvals.Measurable && (at == housekeeping || r.Terms.Reaches[at] != approvals.Measurable):
			limit.Limits[i] = r.Terms.MaxRows
			if given := r.Decision.MaxRows; given != nil && at != housekeeping {
				limit.Limits[i] = *given
			}
		}
		if shown := approved.Shown[at]; shown != nil {
			limit.Shown[i] = shown
		}
	}
	return limit, true
}
