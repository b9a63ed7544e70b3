package gate

import (
	"writegate/classify"
	"writegate/internal/engine"
)

// outline is what a request would do, statement by statement.
type outline struct {
	// steps has one step for each statement; first is the index of each part's first.
	steps []step
	first []int
	// kind, verb and reason are those of the first of the strictest steps.
	kind         classify.Kind
	verb, reason string
	// readOnly says that a write would meet a transaction that is read-only.
	readOnly bool
	// definesCode is the strictest kind of code that it leaves to the rest of its transaction.
	definesCode classify.Kind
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

// newOutline follows a request through its transactions. own reports whether a session is the same agent's.
func newOutline(request *engine.Request, mayWrite bool, own func(id uint64) bool) *outline {
	o := &outline{}
	writes, namesMayHaveChanged, defined := false, false, classify.Read
	for i := range request.Parts {
		part := &request.Parts[i]
		o.first, namesMayHaveChanged = append(o.first, len(o.steps)), namesMayHaveChanged || part.NamesMayHaveChanged
		if len(part.Verdict.Statements) == 0 {
			whole := &classify.Statement{Kind: part.Verdict.Kind, Reason: part.Verdict.Reason}
			o.steps = append(o.steps, step{Statement: whole, part: part, sql: part.SQL, needs: whole.Kind})
		}
		for j := range part.Verdict.Statements {
			s := step{Statement: &part.Verdict.Statements[j], part: part, sql: part.Verdict.Text(part.SQL, j), namesMayHaveChanged: namesMayHaveChanged}
			s.needs = s.Kind
			if s.Control == classify.Cancel || s.Control == classify.Kill {
				if id, ok := part.Target(j); ok && own(id) {
					s.needs = classify.Read
				}
			}
			if reachesUncommittedCode(s.Statement) {
				s.needs = max(s.needs, defined)
			}
			// Ending a transaction undoes what was set inside it.
			namesMayHaveChanged = namesMayHaveChanged || s.Is(classify.Settings|classify.Relexes) || s.needs >= classify.Unknown ||
				s.Control == classify.Reset || s.Control == classify.Rollback || s.Control == classify.RollbackTo ||
				s.Control == classify.Commit && request.Transaction != engine.NoTransaction
			writes = writes || s.writes()
			if s.Is(classify.DefinesUncommittedCode) {
				defined = max(defined, s.Kind)
				if !s.Is(classify.Commits) {
					o.definesCode = defined
				}
			}
			o.steps = append(o.steps, s)
		}
	}
	for i := 1; i < len(o.steps); i++ {
		s, before := &o.steps[i], &o.steps[i-1]
		if s.slot = before.slot; s.part != before.part || s.part.Verdict.Masked == "" {
			s.slot++
		}
	}
	o.follow(request, mayWrite, writes)
	return o
}

// follow finds the transaction that each step would run in.
func (o *outline) follow(request *engine.Request, mayWrite, writes bool) {
	transaction, readOnlySession := request.Transaction, request.ReadOnlySession
	for i := range o.steps {
		s := &o.steps[i]
		reason := s.Reason
		if !s.writes() && s.Is(classify.Unfenced) &&
			(transaction == engine.WritableTransaction || transaction == engine.NoTransaction && writes) {
			s.needs, reason = classify.Unknown, unfencedReason
		}
		if s.writes() && (transaction == engine.ReadOnlyTransaction || transaction == engine.NoTransaction && readOnlySession) {
			o.readOnly = true
		}
		if i == 0 || s.needs > o.kind {
			o.kind, o.verb, o.reason = s.needs, s.Verb, reason
		}
		switch s.Control {
		case classify.Begin:
			if s.Access == classify.ReadOnly || s.Access == classify.Unstated && readOnlySession {
				transaction = engine.ReadOnlyTransaction
			} else if mayWrite && (transaction == engine.NoTransaction || s.Access == classify.ReadWrite) {
				transaction = engine.WritableTransaction
			}
		case classify.Commit, classify.Rollback:
			if !s.Is(classify.Chain) {
				transaction = engine.NoTransaction
			}
		case classify.SetTransaction:
			if s.Access == classify.ReadOnly {
				transaction = engine.ReadOnlyTransaction
			} else if s.Access == classify.ReadWrite && transaction == engine.ReadOnlyTransaction && mayWrite {
				// If it comes too late, the server fails it, and nothing after it runs.
				transaction = engine.WritableTransaction
			}
		case classify.SetSession:
			readOnlySession = s.Access == classify.ReadOnly || s.Access == classify.Unstated && readOnlySession
		}
	}
}

func (o *outline) step(part, statement int) *step { return &o.steps[o.first[part]+statement] }

// any reports whether some step that writes passes the test.
func (o *outline) any(test func(*step) bool) bool {
	for i := range o.steps {
		if o.steps[i].writes() && test(&o.steps[i]) {
			return true
		}
	}
	return false
}

// undefinedFunction names a function that the database lacks, if the request's first write calls one.
// No earlier statement can have made it.
func (o *outline) undefinedFunction() string {
	for i := range o.steps {
		if s := &o.steps[i]; s.writes() {
			if s.Kind == classify.Unknown {
				return s.Undefined
			}
			break
		}
	}
	return ""
}
