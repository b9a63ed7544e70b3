package gate

import (
	"context"
	"slices"
	"strings"
	"time"

	"writegate/classify"
)

// maxReshaped is the most tables that a transaction is followed by. Past it, the catalog is read whole.
const maxReshaped = 64

// definitions is what requests may have changed in the catalog.
type definitions struct {
	// tables were made, altered or dropped.
	tables []classify.Object
	// code says that something more was defined. opaque says that code ran, which may have defined anything.
	code, opaque bool
}

var definingCommands = []string{"CREATE", "ALTER", "DROP", "RENAME"}

func (o *outline) definitions(dialect classify.Dialect) (d definitions) {
	for i := range o.steps {
		s := &o.steps[i]
		command, _, _ := strings.Cut(s.Verb, " ")
		switch {
		case s.needs <= classify.Edit:
		case s.Is(classify.OnlyReshapes) && s.needs == classify.Schema && !s.namesMayHaveChanged:
			d.add(definitions{tables: s.Reshaped})
		case s.Is(classify.OnlyReshapes) && s.Verb == "NOTIFY":
		case s.needs != classify.Unknown || slices.Contains(definingCommands, command):
			d.code = true
		case dialect == classify.Postgres || s.Is(classify.Commits): // MySQL's DDL commits, which a function cannot
			d.opaque = true
		}
	}
	return d
}

func (d *definitions) add(other definitions) {
	d.code, d.opaque = d.code || other.code, d.opaque || other.opaque
	for _, name := range other.tables {
		if d.code = d.code || len(d.tables) == maxReshaped; !d.code && !slices.Contains(d.tables, name) {
			d.tables = append(d.tables, classify.Object{Schema: strings.Clone(name.Schema), Name: strings.Clone(name.Name)})
		}
	}
}

// followDefinitions has the next statement judged by what a transaction has made. If the catalog cannot be
// read now, its timer tries again.
func (s *Session) followDefinitions(d definitions, began time.Time) {
	if d.opaque {
		s.catalog().Doubt(began)
	}
	switch {
	case d.code:
		s.Refresh()
	case len(d.tables) > 0:
		ctx, done := context.WithTimeout(s.gate().ctx, refreshTime)
		defer done()
		_ = s.catalog().RefreshNames(ctx, d.tables)
	}
}

// outlastsDoubt reports whether a verdict may be acted on although the catalog may have changed. A statement
// that only controls its transaction uses no catalog, and one that is Unknown is trusted with nothing already.
// A refusal waits, since the statement may have become a read.
func (c *Connection) outlastsDoubt(verdict *classify.Verdict) bool {
	if verdict.Fault != nil {
		return false
	}
	for i := range verdict.Statements {
		switch s := &verdict.Statements[i]; {
		case s.Control == classify.Begin, s.Control == classify.Commit, s.Control == classify.Rollback:
		case s.Kind != classify.Unknown || c.Access().Locked:
			return false
		}
	}
	return true
}
