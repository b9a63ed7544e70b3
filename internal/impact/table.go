package impact

import (
	"fmt"
	"slices"
	"strings"
)

// maxListed bounds each list on a card.
const maxListed = 50

// event is a set of the things that fire a trigger.
type event uint8

const (
	onInsert event = 1 << iota
	onUpdate
	onDelete
	onTruncate
)

func (e event) String() string {
	var names []string
	for i, name := range []string{"INSERT", "UPDATE", "DELETE", "TRUNCATE"} {
		if e&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, " OR ")
}

// table is what the catalog says of a table or a view.
type table struct {
	schema, name string
	// label is its name for people.
	label   string
	columns []column
	// identity is the columns that tell its rows apart, if any do.
	identity []string
	triggers []trigger
	// unindexed are MySQL columns that are known to be in no index, so that no foreign key points at them.
	unindexed []string
	// rules are the events that a PostgreSQL rule rewrites.
	rules event
	// doubt says why a count of its rows may not be a write's.
	doubt string
	// family is the PostgreSQL OIDs of the table, its partitions, and the tables behind a view.
	family string
	// behind is the tables of a MySQL view.
	behind []*table
	// aliased says that its rows go by other names too: it is a view, or takes part in inheritance.
	aliased bool
	// inherited says that its key does not cover the tables that inherit from it.
	inherited bool
	// stamp changes with a PostgreSQL table's definition.
	stamp string
	// secured says that row security is in force, and splitPolicies that some policy is for reads or
	// for writes alone.
	secured, splitPolicies bool
	// unlockable says that the PostgreSQL account may not lock its rows.
	unlockable bool
	// triggersHidden says that the account may be unable to see its triggers.
	triggersHidden bool
	// rowless marks a view or an index, which stores no rows of its own.
	rowless      bool
	temporary    bool
	versioned    bool
	irreversible bool
}

type column struct {
	name string
	// sqlType is the type as the server spells it, and charset is a MySQL string's.
	sqlType, charset string
	key              bool
	required         bool
	// hidden says that an INSERT without a column list leaves it out.
	hidden bool
	// derived says that an UPDATE of other columns may change it.
	derived bool
	// generated says that the server computes it, and serial that the server counts it up for new rows.
	generated, serial bool
}

func (t *table) column(name string) (column, bool) {
	i := slices.IndexFunc(t.columns, func(c column) bool { return c.name == name })
	if i < 0 {
		i = slices.IndexFunc(t.columns, func(c column) bool { return strings.EqualFold(c.name, name) })
	}
	if i < 0 {
		return column{name: name}, false
	}
	return t.columns[i], true
}

type trigger struct {
	// schema is set in MySQL.
	schema       string
	name, timing string
	events       event
	// columns limit an UPDATE trigger, if there are any.
	columns []string
	eachRow bool
	// passes are the events for which it is known never to skip a row.
	passes event
	// mentions are the words of a PL/pgSQL trigger, and nil for any other.
	mentions mentions
}

// mayWrite reports whether a PostgreSQL trigger may change other rows than the one that fired it.
func (t trigger) mayWrite() bool {
	return t.mentions == nil || t.mentions.any([]string{"insert", "update", "delete", "merge", "execute", "perform", "call"}) != ""
}

type foreignKey struct {
	name string
	// child is the qualified name of the table that refers.
	child                       []string
	childColumns, parentColumns []string
	// onDelete and onUpdate are CASCADE, SET NULL, SET DEFAULT, or something that changes no row.
	onDelete, onUpdate string
}

type described struct {
	table *table
	err   error
}

func (p *preview) table(name []string) (*table, error) {
	key := strings.Join(name, "\x00")
	d, ok := p.tables[key]
	if !ok {
		d.table, d.err = p.dialect.describe(name)
		p.tables[key] = d
	}
	if d.err == nil {
		p.used[key] = d.table
	}
	return d.table, d.err
}

func (p *preview) references(t *table) (keys []foreignKey, err error) {
	keys, ok := p.foreignKeys[t]
	if !ok {
		if keys, err = p.dialect.references(t); err == nil {
			p.foreignKeys[t] = keys
		}
	}
	return keys, err
}

// keysFor gives the foreign keys that an action may set off. It avoids asking for them if it can, since
// MariaDB may open every table to answer.
func (p *preview) keysFor(a action) ([]foreignKey, error) {
	mayBeKey := func(name string) bool { return !slices.Contains(a.table.unindexed, name) }
	if a.events&^onInsert == onUpdate && len(a.columns) > 0 && !slices.ContainsFunc(a.columns, mayBeKey) {
		return nil, nil
	}
	return p.references(a.table)
}

// action is something that happens to a table's rows.
type action struct {
	table  *table
	events event
	// columns are those that an update sets.
	columns []string
}

func (a action) fires(t trigger) bool {
	events := a.events & t.events
	return events&^onUpdate != 0 || events != 0 && (len(t.columns) == 0 || overlap(t.columns, a.columns))
}

func (a action) listTriggers(f *finding) {
	for _, t := range a.table.triggers {
		if a.fires(t) {
			f.Triggers = listed(f.Triggers, fmt.Sprintf("%s (%s %s on %s)", t.name, t.timing, t.events, a.table.label))
		}
	}
}

// warnOfTriggers says what the triggers that fire mean for the bound.
func (p *preview) warnOfTriggers(a action, f *finding) {
	if p.measuring {
		return
	}
	if d, ok := p.dialect.(*mysqlDialect); ok {
		d.warnOfCode(a, f)
		return
	}
	for _, t := range a.table.triggers {
		if a.fires(t) && t.mayWrite() {
			f.doubt(t.doubt())
		}
	}
}

func (t trigger) doubt() string {
	return "The trigger " + t.name + " may change more rows, which count too."
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
}

// through gives what a foreign key does to its own table when the action happens, in words too.
func (a action) through(key foreignKey) (next action, words string) {
	rule, deleted := "", a.events&onDelete != 0
	switch {
	case a.events&onTruncate != 0:
		return action{events: onTruncate}, "is emptied"
	case deleted && key.onDelete == "CASCADE":
		return action{events: onDelete}, "rows are deleted"
	case deleted && strings.HasPrefix(key.onDelete, "SET"):
		rule = key.onDelete
	case a.events&onUpdate != 0 && overlap(a.columns, key.parentColumns):
		rule = key.onUpdate
	}
	words = map[string]string{"CASCADE": "updated", "SET NULL": "set to NULL", "SET DEFAULT": "set to its default"}[rule]
	if words == "" {
		return action{}, ""
	}
	return action{events: onUpdate, columns: key.childColumns}, strings.Join(key.childColumns, ", ") + " is " + words
}

// follow names the triggers and cascades that an action sets off, and gives the tables that the
// cascades reach. After an error the lists are incomplete.
func (p *preview) follow(first action, f *finding) (reached []*table, err error) {
	for queue := []action{first}; len(queue) > 0; queue = queue[1:] {
		a := queue[0]
		if len(reached) == 0 || p.dialect.vocabulary().cascadesFireTriggers {
			a.listTriggers(f)
			p.warnOfTriggers(a, f)
		}
		if a.events == onInsert {
			continue
		}
		keys, err := p.keysFor(a)
		if err != nil {
			return reached, err
		}
		for _, key := range keys {
			next, words := a.through(key)
			if words == "" {
				continue
			}
			if next.table, err = p.table(key.child); err != nil {
				return reached, err
			}
			line := fmt.Sprintf("%s: %s (%s, from %s)", next.table.label, words, key.name, a.table.label)
			if slices.Contains(f.Cascades, line) {
				continue
			}
			if f.Cascades = listed(f.Cascades, line); len(f.Cascades) > maxListed {
				return reached, obstacle("there are too many")
			}
			reached, queue = append(reached, next.table), append(queue, next)
		}
	}
	return reached, nil
}

// listed adds a line to a bounded list that has no repeats.
func listed(lines []string, line string) []string {
	switch {
	case len(lines) > maxListed || slices.Contains(lines, line):
		return lines
	case len(lines) == maxListed:
		return append(lines, "and more")
	}
	return append(lines, line)
}
