package impact

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// maxProgramParts bounds the triggers and routines that are read for one write.
const maxProgramParts = 200

// program is what the triggers and routines that a MySQL write sets off may write, as their text shows.
type program struct {
	d      *mysqlDialect
	writes []action
	// longestList is the most rows in one of its VALUES lists.
	longestList int64
	// unseen says that it may write more: some of its code or tables are hidden from the account.
	unseen bool
	// read has the triggers and routines that have been read.
	read map[string]bool
}

// programOf reads the code that some actions fire, and the routines that a statement calls.
func (d *mysqlDialect) programOf(actions []action, statement code) (*program, error) {
	g := &program{d: d, read: map[string]bool{}}
	for _, a := range actions {
		if err := g.addTriggers(a); err != nil {
			return nil, err
		}
	}
	return g, g.addRoutines(statement)
}

func (g *program) addTriggers(a action) error {
	g.unseen = g.unseen || a.table.triggersHidden
	for _, t := range a.table.triggers {
		if a.fires(t) {
			if err := g.add("TRIGGER", t.schema, t.name); err != nil {
				return err
			}
		}
	}
	return nil
}

// addRoutines takes a name that is called for every routine of that name, in any schema.
func (g *program) addRoutines(c code) error {
	mustExist := map[string]bool{}
	for i, t := range c {
		switch name := strings.ToLower(t.name); {
		case t.is("call"):
			if called, _ := c[i+1:].qualified(); called != nil {
				mustExist[strings.ToLower(called[len(called)-1])] = true
			}
		case t.isName() && c.at(i+1).is("(") && !t.is("values", "in", "and", "or", "not", "exists") && !c.at(i-1).is("into") && !mustExist[name]:
			mustExist[name] = false
		}
	}
	if len(mustExist) == 0 {
		return nil
	}
	var names []string
	for _, name := range slices.Sorted(maps.Keys(mustExist)) {
		names = append(names, mysqlString(name))
	}
	routines, err := g.d.lookupCode(fmt.Sprintf(`SELECT ROUTINE_TYPE, ROUTINE_SCHEMA, ROUTINE_NAME FROM information_schema.ROUTINES
		WHERE ROUTINE_TYPE IN ('FUNCTION', 'PROCEDURE') AND LOWER(ROUTINE_NAME) IN (%s) LIMIT 1000`, strings.Join(names, ", ")))
	if err != nil {
		return err
	}
	for _, row := range routines {
		delete(mustExist, strings.ToLower(row[2]))
		if err := g.add(row[0], row[1], row[2]); err != nil {
			return err
		}
	}
	for _, missing := range mustExist {
		g.unseen = g.unseen || missing
	}
	return nil
}

// add reads one trigger or routine. Only SHOW gives a body with its strings still escaped.
func (g *program) add(noun, schema, name string) error {
	show := "SHOW CREATE " + noun + " " + g.d.p.quote(schema, name)
	if g.read[show] {
		return nil
	}
	g.read[show] = true
	if len(g.read) > maxProgramParts {
		g.unseen = true
		return nil
	}
	rows, err := g.d.lookupCode(show)
	if _, refused := errors.AsType[*mysql.MyError](err); err != nil && !refused {
		return err
	}
	var body code
	if len(rows) == 1 {
		body = slices.Collect(g.d.tokens(rows[0][2]))
	}
	// What comes first names the trigger's event, or the routine itself.
	if noun == "TRIGGER" {
		_, body = body.cut("each")
	} else {
		_, body = body.cut("(")
	}
	if len(body) == 0 {
		g.unseen = true
		return nil
	}
	for i := range body {
		if startsWrite(body, i) {
			statement, _ := body[i:].cut(";")
			if err := g.addWrite(schema, statement); err != nil {
				return err
			}
		}
	}
	return g.addRoutines(body)
}

// startsWrite tells a write's first word from FOR UPDATE, ON DUPLICATE KEY UPDATE, a column and a string function.
func startsWrite(c code, i int) bool {
	if c.at(i-1).is("for", "key", "on", ".") {
		return false
	}
	return c[i].is("update", "delete") || c[i].is("insert", "replace") && !c.at(i+1).is("(")
}

func (g *program) addWrite(schema string, statement code) error {
	p := g.d.p
	w := parseWrite(collect(slices.Values(statement)), p.Dialect)
	if w == nil {
		g.unseen = true
		return nil
	}
	g.longestList = max(g.longestList, int64(len(w.rows))+w.moreRows)
	for i, r := range w.tables {
		if len(r.name) == 1 {
			w.tables[i].name = []string{schema, r.name[0]}
		}
	}
	targets, err := p.targets(w)
	if errors.Is(err, errNoTable) || errors.Is(err, errUnreadable) {
		g.unseen = true
		return nil
	} else if err != nil {
		return err
	}
	for _, t := range targets {
		a := t.action(w)
		g.writes = append(g.writes, a)
		if err := g.addTriggers(a); err != nil {
			return err
		}
	}
	return nil
}

// lookupCode reads the catalog once for as long as the tables' descriptions are kept.
func (d *mysqlDialect) lookupCode(sql string) ([][]string, error) {
	if rows, ok := d.code[sql]; ok {
		return rows, nil
	}
	rows, err := d.p.lookup("%s", sql)
	if err == nil {
		d.code[sql] = rows
	}
	return rows, err
}

// events is all that the program is seen to do.
func (g *program) events() (all event) {
	for _, a := range g.writes {
		all |= a.events
	}
	return all
}

// cascadesFrom names a table from which the program's writes of some kinds may cascade, or gives nothing.
func (g *program) cascadesFrom(kinds event) (string, error) {
	for _, a := range g.writes {
		if a.events &= kinds; a.events == 0 {
			continue
		}
		keys, err := g.d.p.cascading(a)
		if err != nil || len(keys) > 0 {
			return a.table.label, err
		}
	}
	return "", nil
}

// serverCountsCascades reports whether foreign keys work above the storage engine, as they do from MySQL 9.6.
// The session's counters then include the rows that cascade.
func (d *mysqlDialect) serverCountsCascades() bool {
	if d.session.mariaDB {
		return false
	}
	rows, _ := d.lookupCode("SHOW VARIABLES LIKE 'innodb_native_foreign_keys'")
	return len(rows) == 1 && rows[0][1] == "OFF"
}

// warnOfCode says on a card what the triggers that an action fires mean for its bound.
func (d *mysqlDialect) warnOfCode(a action, f *finding) {
	for _, t := range a.table.triggers {
		if !a.fires(t) {
			continue
		}
		g := &program{d: d, read: map[string]bool{}}
		if err := g.add("TRIGGER", t.schema, t.name); err != nil || g.unseen || len(g.writes) > 0 {
			f.doubt(t.doubt())
		}
		for _, written := range g.writes {
			if written.table.irreversible {
				f.say("The trigger " + t.name + " may change " + written.table.label + ", which cannot roll back.")
			}
		}
		if from, err := g.cascadesFrom(onUpdate | onDelete); err == nil && from != "" && !d.serverCountsCascades() {
			f.say("The trigger " + t.name + " may change rows of " + from + " that cascade. Those cannot be counted, so the write is " +
				"then rolled back, unless it is approved with --max-rows unlimited.")
		}
	}
}
