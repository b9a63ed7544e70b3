package gate

import (
	"slices"
	"strings"

	"writegate/classify"
	"writegate/internal/engine"
)

// What a classifier cannot know: the guard's own names, and what a transaction has not committed.

var ownSavepoint = &classify.Fault{
	Cause: classify.Forbidden, Message: "savepoint names that start with " + engine.SavepointPrefix + " are the proxy's own; choose another",
}

// withoutOwnNames refuses a savepoint that the server could take for one of the guard's.
func withoutOwnNames(verdict *classify.Verdict) *classify.Verdict {
	names := func(s classify.Statement) bool {
		marks := s.Control == classify.Savepoint || s.Control == classify.Release || s.Control == classify.RollbackTo
		return marks && strings.HasPrefix(s.Name, engine.SavepointPrefix)
	}
	if verdict.Fault != nil || !slices.ContainsFunc(verdict.Statements, names) {
		return verdict
	}
	return &classify.Verdict{Kind: classify.Admin, Reason: "is refused", Fault: ownSavepoint, Masked: verdict.Masked, Secrets: verdict.Secrets}
}

const uncommittedCodeReason = "may run code that a view, type or cursor of its own transaction holds; commit that first, or declare the cursor NO SCROLL"

// withUncommittedCode gives each statement that may reach a transaction's uncommitted code the kind of that code.
func withUncommittedCode(verdict *classify.Verdict, kind classify.Kind) *classify.Verdict {
	if kind == classify.Read || verdict.Fault != nil {
		return verdict
	}
	raised := *verdict
	raised.Statements = slices.Clone(verdict.Statements)
	for i := range raised.Statements {
		s := &raised.Statements[i]
		if s.Kind >= kind || !reachesUncommittedCode(s) {
			continue
		}
		s.Kind, s.Reason, s.Traits = kind, uncommittedCodeReason, s.Traits&^classify.Unfenced
		if kind > raised.Kind {
			raised.Kind, raised.Reason = kind, uncommittedCodeReason
		}
	}
	return &raised
}

func reachesUncommittedCode(s *classify.Statement) bool {
	return (s.Control == classify.NoControl || s.Control == classify.Execute) && s.Verb != "CLOSE"
}
