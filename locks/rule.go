package locks

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"writegate/classify"
)

// Rule lets one agent run one statement without asking, in one mode.
type Rule struct {
	// ID is derived from the other fields, so a rule written by hand has one too.
	ID    string `json:"id"`
	Mode  Mode   `json:"mode"`
	Agent string `json:"agent"`
	// Database and SearchPath must each match the session's, unless empty.
	Database   string `json:"database,omitempty"`
	SearchPath string `json:"search_path,omitempty"`
	Statement  string `json:"statement"`
	// Exact says that an edit must have this very text, not just its shape. Other kinds always must.
	Exact bool `json:"exact,omitempty"`
}

// Write is one statement, as rules see it.
type Write struct {
	Agent, Database, SearchPath string
	Kind                        classify.Kind
	SQL                         string
}

// Pattern spells a statement's shape: classify.Classifier's Pattern in the session's Env.
type Pattern func(sql string) string

// NewRule makes the rule that always allows a write: by shape for an edit, by text otherwise.
func NewRule(mode Mode, w Write, pattern Pattern) (Rule, error) {
	if w.Kind == classify.Admin {
		return Rule{}, errors.New("an admin statement cannot be always-allowed; approve it once")
	}
	rule := Rule{Mode: mode, Agent: w.Agent, Database: w.Database, SearchPath: w.SearchPath, Statement: w.SQL, Exact: true}
	if w.Kind == classify.Edit {
		if shape := pattern(w.SQL); shape != "" {
			rule.Statement, rule.Exact = shape, false
		}
	}
	return rule.Identified(), nil
}

// Identified gives the rule with its ID.
func (r Rule) Identified() Rule {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q %t", r.Mode, r.Agent, r.Database, r.SearchPath, r.Statement, r.Exact))
	r.ID = hex.EncodeToString(sum[:5])
	return r
}

// Match finds a rule of the current mode that allows a write. None does while locked.
func (a Access) Match(w Write, pattern Pattern) (Rule, bool) {
	if a.Locked || w.Kind == classify.Admin {
		return Rule{}, false
	}
	var shape string
	for _, rule := range a.Rules {
		if rule.Mode != a.Mode || !rule.reaches(w) {
			continue
		}
		if rule.Statement == w.SQL {
			return rule, true
		}
		if rule.Exact || w.Kind != classify.Edit {
			continue
		}
		if shape == "" {
			shape = pattern(w.SQL)
		}
		// A rule written by hand may have values, comments or its own spacing.
		if shape != "" && (rule.Statement == shape || pattern(rule.Statement) == shape) {
			return rule, true
		}
	}
	return Rule{}, false
}

func (r Rule) reaches(w Write) bool {
	return r.Agent == w.Agent &&
		(r.Database == "" || r.Database == w.Database) &&
		(r.SearchPath == "" || r.SearchPath == w.SearchPath)
}
