package impact

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"writegate/classify"
	"writegate/internal/engine"
)

// counters is some of a MySQL session's status variables. The Com ones count statements, also those that
// triggers and routines run. The Handler ones count the rows that were given to a storage engine. Those may be
// more than were changed: MariaDB counts a partition's rows twice, MySQL counts its internal temporary tables,
// and both count an insert that meets a duplicate.
type counters map[string]int64

var counterNames = []string{
	"Com_insert", "Com_insert_select", "Com_replace", "Com_replace_select", "Com_update", "Com_update_multi", "Com_delete", "Com_delete_multi",
	"Com_load", "Handler_write", "Handler_update", "Handler_delete",
}

const errNoCounters obstacle = "the session's status variables could not be read"

// countsCode reports whether the measurement must count what stored code changes, if the statement runs any.
func (m *Measurement) countsCode() bool { return m.Count && m.p.Dialect == classify.MySQL }

// watchCode takes the first reading, if the statement may run a trigger or a routine. It must be the last read
// before the statement.
func (m *Measurement) watchCode() {
	if !m.countsCode() {
		return
	}
	m.runsCode = m.statement().StoredCode || len(m.targets) == 0 || slices.ContainsFunc(m.targets, func(t target) bool {
		return t.triggersHidden || slices.ContainsFunc(t.triggers, t.action(m.write).fires)
	})
	if m.runsCode {
		m.counters = m.readCounters()
	}
}

func (m *Measurement) statement() *classify.Statement {
	return &m.p.Request.Parts[m.Part].Verdict.Statements[m.Statement]
}

// readCounters gives nil if it cannot read them all. sql_select_limit may cut each answer short.
func (m *Measurement) readCounters() counters {
	found := counters{}
	for missing := slices.Clone(counterNames); len(missing) > 0; {
		results, err := m.session.Read(engine.Query{SQL: "SHOW SESSION STATUS WHERE Variable_name IN ('" + strings.Join(missing, "', '") + "')"})
		if err != nil {
			return nil
		}
		for _, row := range texts(results[0]) {
			if found[row[0]], err = strconv.ParseInt(row[1], 10, 64); err != nil {
				return nil
			}
		}
		asked := len(missing)
		missing = slices.DeleteFunc(missing, func(name string) bool { _, ok := found[name]; return ok })
		if len(missing) == asked {
			return nil
		}
	}
	return found
}

// movedCounters gives what the statement added to the counters, or nil. It must be the first read after the statement.
func (m *Measurement) movedCounters() counters {
	if m.counters == nil {
		return nil
	}
	moved := m.readCounters()
	for name := range moved {
		moved[name] -= m.counters[name]
	}
	return moved
}

// nestedWrites counts the statements that stored code ran.
type nestedWrites struct {
	// listInserts have a VALUES list, and queryInserts a query.
	listInserts, queryInserts, replaces, updates, deletes int64
}

// nested leaves out the client's own statement, which is nil if it could not be parsed.
func (c counters) nested(w *write) nestedWrites {
	n := nestedWrites{
		listInserts: c["Com_insert"], queryInserts: c["Com_insert_select"], replaces: c["Com_replace"] + c["Com_replace_select"],
		updates: c["Com_update"] + c["Com_update_multi"], deletes: c["Com_delete"] + c["Com_delete_multi"],
	}
	own := &n.listInserts
	switch {
	case w == nil, c["Com_load"] > 0:
		return n
	case w.verb == onUpdate:
		own = &n.updates
	case w.verb == onDelete:
		own = &n.deletes
	case w.events&onDelete != 0:
		own = &n.replaces
	case w.query != nil && !w.query.skip("(").starts("values"):
		own = &n.queryInserts
	}
	*own = max(0, *own-1)
	return n
}

// altered gives the ways in which stored code may have changed rows that were there. reported is the server's
// number for the client's statement.
func (c counters) altered(w *write, reported int64) (kinds event) {
	var ownUpdates, ownDeletes int64
	if w != nil && w.events&onUpdate != 0 {
		ownUpdates = reported
	}
	if w != nil && w.verb == onDelete {
		ownDeletes = reported
	}
	n, updated, deleted := c.nested(w), c["Handler_update"], c["Handler_delete"]
	// An UPDATE that moves a row to another partition deletes it, and a REPLACE may update one in place.
	if n.updates > 0 && updated+deleted > 0 || n.listInserts+n.queryInserts > 0 && updated > ownUpdates {
		kinds |= onUpdate
	}
	if n.deletes > 0 && deleted > ownDeletes || n.replaces > 0 && updated+deleted > 0 {
		kinds |= onDelete
	}
	return kinds
}

// countCode adds to what was found the rows that triggers and routines changed.
func (m *Measurement) countCode(found *Measured, moved counters, reported int64) {
	if !m.runsCode || found.Uncounted != "" || moved != nil && moved.nested(m.write) == (nestedWrites{}) {
		return
	}
	if moved == nil {
		found.Uncounted = string(errNoCounters)
		return
	}
	d := m.reopen()
	defer d.p.close()
	defer d.p.forgetFailures()
	if err := d.readSession(); err != nil {
		found.Uncounted = explain(err)
		return
	}
	n, rows := moved.nested(m.write), moved["Handler_update"]+moved["Handler_delete"]
	if n.listInserts+n.queryInserts+n.replaces > 0 || m.write == nil || m.write.verb == onInsert {
		rows += moved["Handler_write"]
	}
	if m.cascade != nil && m.cascade.total() > 0 && reported > 0 && !d.serverCountsCascades() {
		rows += m.cascade.total()
	}
	// Code that only adds listed rows, as an audit trigger does, has a count that the server's own work does not swell.
	if n == (nestedWrites{listInserts: n.listInserts}) && rows > found.Rows+n.listInserts {
		if g, err := m.program(d); err == nil && !g.unseen && g.events() == onInsert {
			rows = min(rows, found.Rows+n.listInserts*g.longestList)
		}
	}
	found.Rows = max(found.Rows, rows)
	if kinds := moved.altered(m.write, reported); kinds != 0 && d.session.foreignKeyChecks && !d.serverCountsCascades() {
		if err := m.ruleOutCascades(d, kinds, n); err != nil {
			found.Uncounted = explain(err)
		}
	}
}

// reopen gives a dialect for more lookups after the statement, which shares what the measurement knows.
func (m *Measurement) reopen() *mysqlDialect {
	job, request := m.p.Job, *m.p.Request
	request.Database, job.Request = &borrowed{Lent: m.session}, &request
	p := newPreview(context.Background(), job)
	p.part, p.measuring, p.tables, p.foreignKeys = m.Part, true, m.p.tables, m.p.foreignKeys
	d, earlier := p.dialect.(*mysqlDialect), m.p.dialect.(*mysqlDialect)
	d.session, d.keys, d.code = earlier.session, earlier.keys, earlier.code
	return d
}

// program reads the code that the statement may have run.
func (m *Measurement) program(d *mysqlDialect) (*program, error) {
	if len(m.targets) == 0 {
		return &program{d: d, unseen: true}, nil
	}
	var actions []action
	for _, t := range m.targets {
		actions = append(actions, t.action(m.write))
	}
	var calls code
	switch statement := m.statement(); {
	case !statement.StoredCode:
	case statement.Control == classify.Execute:
		calls = m.p.body(statement).code
	default:
		calls = m.p.read(m.Statement).code
	}
	return d.programOf(actions, calls)
}

// ruleOutCascades says why the changes of stored code may have cascaded. InnoDB tells nobody of the rows
// that it changes for a foreign key.
func (m *Measurement) ruleOutCascades(d *mysqlDialect, kinds event, n nestedWrites) error {
	g, err := m.program(d)
	if err != nil {
		return err
	}
	switch from, err := g.cascadesFrom(kinds); {
	case err != nil:
		return err
	case from != "":
		return obstacle("a trigger or a function may have changed rows of " + from + " that a foreign key refers to")
	}
	// A statement that ran and that no text shows is in code which was not found.
	shown := g.events()
	if !g.unseen && shown != 0 && (n.updates == 0 || shown&onUpdate != 0) && (n.deletes+n.replaces == 0 || shown&onDelete != 0) {
		return nil
	}
	keys, err := d.allKeys()
	for _, key := range keys {
		if kinds&onDelete != 0 && changesRows(key[3]) || kinds&onUpdate != 0 && changesRows(key[4]) {
			return obstacle("a trigger or a routine changed rows, and the upstream account lacks the privileges to read its code or tables")
		}
	}
	return err
}
