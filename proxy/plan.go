package proxy

import (
	"writegate/classify"
	"writegate/internal/engine"
)

// plan is what a request would do, statement by statement.
type plan struct {
	// steps has one step for each statement; first is the index of each part's first.
	steps []step
	first []int
	// kind, verb and reason are those of the first of the strictest steps.
	kind         classify.Kind
	verb, reason string
	// readOnly says that a write would meet a transaction that is read-only.
	readOnly bool
	// lingering is the strictest kind of code that it leaves to the rest of its transaction.
	lingering classify.Kind
}

// step is one statement of a request.
type step struct {
	*classify.Statement
	part *engine.Part
	sql  string
	// slot is its place in the record, which keeps a text with a password whole.
	slot int
	// needs is the permission that the statement takes. Read is none.
	needs classify.Kind
	// namesMayHaveChanged says that something earlier in the request may change where its names lead.
	namesMayHaveChanged bool
}

func (s *step) writes() bool { return s.needs != classify.Read }

const unfencedReason = "is a read that could write unseen, inside a transaction that can write"

// newPlan follows a request through its transactions. own reports whether a session is the same agent's.
func newPlan(request *engine.Request, lifted bool, own func(id uint64) bool) *plan {
	p := &plan{}
	writes, namesMayHaveChanged, lingering := false, false, classify.Read
	for i := range request.Parts {
		part := &request.Parts[i]
		p.first, namesMayHaveChanged = append(p.first, len(p.steps)), namesMayHaveChanged || part.NamesMayHaveChanged
		if len(part.Verdict.Statements) == 0 {
			whole := &classify.Statement{Kind: part.Verdict.Kind, Reason: part.Verdict.Reason}
			p.steps = append(p.steps, step{Statement: whole, part: part, sql: part.SQL, needs: whole.Kind})
		}
		for j := range part.Verdict.Statements {
			s := step{Statement: &part.Verdict.Statements[j], part: part, sql: part.Verdict.Text(part.SQL, j), namesMayHaveChanged: namesMayHaveChanged}
			s.needs = s.Kind
			if s.Control == classify.Cancel || s.Control == classify.Kill {
				if id, ok := part.Target(j); ok && own(id) {
					s.needs = classify.Read
				}
			}
			if reachesLingering(s.Statement) {
				s.needs = max(s.needs, lingering)
			}
			// Ending a transaction undoes what was set inside it.
			namesMayHaveChanged = namesMayHaveChanged || s.Is(classify.Settings|classify.Relexes) || s.needs >= classify.Unknown ||
				s.Control == classify.Reset || s.Control == classify.Rollback || s.Control == classify.RollbackTo ||
				s.Control == classify.Commit && request.Transaction != engine.NoTransaction
			writes = writes || s.writes()
			if s.Is(classify.DefinesUncommittedCode) {
				lingering = max(lingering, s.Kind)
				if !s.Is(classify.Commits) {
					p.lingering = lingering
				}
			}
			p.steps = append(p.steps, s)
		}
	}
	for i := 1; i < len(p.steps); i++ {
		s, before := &p.steps[i], &p.steps[i-1]
		if s.slot = before.slot; s.part != before.part || s.part.Verdict.Masked == "" {
			s.slot++
		}
	}
	p.follow(request, lifted, writes)
	return p
}

// follow finds the transaction that each step would run in.
func (p *plan) follow(request *engine.Request, lifted, writes bool) {
	transaction, readOnlySession := request.Transaction, request.ReadOnlySession
	for i := range p.steps {
		s := &p.steps[i]
		reason := s.Reason
		if !s.writes() && s.Is(classify.Unfenced) &&
			(transaction == engine.WritableTransaction || transaction == engine.NoTransaction && writes) {
			s.needs, reason = classify.Unknown, unfencedReason
		}
		if s.writes() && (transaction == engine.ReadOnlyTransaction || transaction == engine.NoTransaction && readOnlySession) {
			p.readOnly = true
		}
		if i == 0 || s.needs > p.kind {
			p.kind, p.verb, p.reason = s.needs, s.Verb, reason
		}
		switch s.Control {
		case classify.Begin:
			if s.Access == classify.ReadOnly || s.Access == classify.Unstated && readOnlySession {
				transaction = engine.ReadOnlyTransaction
			} else if transaction == engine.NoTransaction && lifted {
				transaction = engine.WritableTransaction
			}
		case classify.Commit, classify.Rollback:
			if !s.Is(classify.Chain) {
				transaction = engine.NoTransaction
			}
		case classify.SetTransaction:
			if s.Access == classify.ReadOnly {
				transaction = engine.ReadOnlyTransaction
			}
		case classify.SetSession:
			readOnlySession = s.Access == classify.ReadOnly || s.Access == classify.Unstated && readOnlySession
		}
	}
}

func (p *plan) step(part, statement int) *step { return &p.steps[p.first[part]+statement] }

// any reports whether some step that writes passes the test.
func (p *plan) any(test func(*step) bool) bool {
	for i := range p.steps {
		if p.steps[i].writes() && test(&p.steps[i]) {
			return true
		}
	}
	return false
}

func counted(s *step) bool { return s.Is(classify.Counted) }

// uncounted is a statement that changes rows and does not say how many.
func uncounted(s *step) bool {
	return s.Kind == classify.Edit && (!s.Is(classify.Counted|classify.Rowless) || s.Is(classify.Undercounted))
}
