package locks

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"writegate/classify"
)

// Rule lets one agent run one statement without asking, in one mode.
type Rule struct {
	// ID is derived from what the rule matches, so a rule written by hand has one too.
	ID    string `json:"id"`
	Mode  Mode   `json:"mode"`
	Agent string `json:"agent"`
	// Database and SearchPath must each match the session's, unless empty.
	Database   string `json:"database,omitempty"`
	SearchPath string `json:"search_path,omitempty"`
	Statement  string `json:"statement"`
	// Exact says that an edit must have this very text, not just its shape. Other kinds always must.
	Exact bool `json:"exact,omitempty"`
	// Values has what each of the statement's values must be. Without it, the statement's own literals say.
	Values []string `json:"values,omitempty"`
	// MaxRows bounds each statement that the rule lets run. Without it, the config does.
	MaxRows Limit `json:"max_rows,omitzero"`
}

// Write is one statement, as rules see it.
type Write struct {
	Agent, Database, SearchPath string
	Kind                        classify.Kind
	SQL                         string
	Shape
	// Coerces, if not nil, reports whether the server may convert text in order to compare it with one of the numbers.
	Coerces func() bool
}

// Shape is what two edits share if one rule covers both.
type Shape struct {
	// Pattern is classify.Classifier's, in the session's Env.
	Pattern string
	// Values has one for each value: one of classify's types, AnyValue, BoundNull, or the result of Only.
	Values []string
}

const (
	// AnyValue is a value that the server gives the type of the place where it stands.
	AnyValue = "any"
	// BoundNull is a parameter that is NULL. It fits any type, but does not vouch for one.
	BoundNull = "bound null"

	onlyPrefix = "only "
)

// Only is a value that names an object, so that no other will do.
func Only(literal string) string { return onlyPrefix + literal }

// fits reports whether a rule's value covers a write's.
func fits(ruled, sent string) bool {
	return ruled == sent || ruled == AnyValue ||
		(sent == AnyValue || sent == BoundNull) && !strings.HasPrefix(ruled, onlyPrefix)
}

// NewRule makes the rule that always allows a write: by shape for an edit, by text otherwise.
func NewRule(mode Mode, w Write) (Rule, error) {
	if w.Kind == classify.Admin {
		return Rule{}, errors.New("an admin statement cannot be always-allowed; approve it once")
	}
	rule := Rule{Mode: mode, Agent: w.Agent, Database: w.Database, SearchPath: w.SearchPath, Statement: w.SQL, Exact: true, Values: w.Values}
	if w.Kind == classify.Edit && w.Pattern != "" {
		rule.Statement, rule.Exact = w.Pattern, false
	}
	return rule.Identified(), nil
}

// Identified gives the rule with its ID.
func (r Rule) Identified() Rule {
	text := fmt.Appendf(nil, "%q %q %q %q %q %t", r.Mode, r.Agent, r.Database, r.SearchPath, r.Statement, r.Exact)
	if len(r.Values) > 0 {
		text = fmt.Appendf(text, " %q", r.Values)
	}
	sum := sha256.Sum256(text)
	r.ID = hex.EncodeToString(sum[:5])
	return r
}

// Terms says what a rule asks of values and rows. It is empty if the rule says nothing of either.
func (r Rule) Terms() string {
	var terms []string
	if len(r.Values) > 0 {
		terms = append(terms, "values: "+strings.Join(r.Values, ", "))
	}
	switch rows := r.MaxRows.Rows; {
	case !r.MaxRows.Given:
	case rows == Unlimited:
		terms = append(terms, "no bound on rows")
	case rows == 1:
		terms = append(terms, "at most 1 row")
	default:
		terms = append(terms, fmt.Sprintf("at most %d rows", rows))
	}
	return strings.Join(terms, "; ")
}

// Match finds the rule of the current mode that allows a write with the widest bound. None does while locked.
// shape gives that of a rule's statement, and maxRows is the bound of a rule that has none.
func (a Access) Match(w Write, shape func(sql string) Shape, maxRows int64) (widest Rule, found bool) {
	if a.Locked || w.Kind == classify.Admin {
		return Rule{}, false
	}
	for _, rule := range a.Rules {
		if rule.Mode == a.Mode && rule.reaches(w) && rule.covers(w, shape) && (!found || rule.MaxRows.or(maxRows) > widest.MaxRows.or(maxRows)) {
			widest, found = rule, true
		}
	}
	return widest, found
}

func (r Rule) covers(w Write, shape func(sql string) Shape) bool {
	if r.Statement != w.SQL {
		// A rule written by hand may have values, comments or its own spacing.
		if r.Exact || w.Kind != classify.Edit || w.Pattern == "" || r.Statement != w.Pattern && shape(r.Statement).Pattern != w.Pattern {
			return false
		}
	}
	if len(r.Values) > 0 {
		return slices.EqualFunc(r.Values, w.Values, fits)
	}
	values := shape(r.Statement).Values
	if !slices.EqualFunc(values, w.Values, fits) {
		return false
	}
	// Nobody has approved a number where the rule has only a placeholder. In MySQL, email = 0 matches nearly every row.
	for i, sent := range w.Values {
		if values[i] == AnyValue && (sent == classify.NumberValue || sent == classify.BooleanValue) {
			return w.Coerces == nil || !w.Coerces()
		}
	}
	return true
}

func (r Rule) reaches(w Write) bool {
	return r.Agent == w.Agent &&
		(r.Database == "" || r.Database == w.Database) &&
		(r.SearchPath == "" || r.SearchPath == w.SearchPath)
}
