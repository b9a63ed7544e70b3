package impact

import (
	"encoding/json"
	"slices"
)

type postgresDialect struct{ p *preview }

var postgresWords = vocabulary{
	volatile: []string{"tablesample"},
	clock:    []string{"statement_timestamp()"},
	transactionClock: []string{
		"now()", "transaction_timestamp()", "current_timestamp", "current_date", "current_time", "localtimestamp",
		"localtime", "age(", "'now'",
	},
	effects: []string{
		"set_config(", "setseed(", "pg_notify(",
		"pg_advisory_lock(", "pg_advisory_lock_shared(", "pg_advisory_xact_lock(", "pg_advisory_xact_lock_shared(",
		"pg_try_advisory_lock(", "pg_try_advisory_lock_shared(",
		"pg_try_advisory_xact_lock(", "pg_try_advisory_xact_lock_shared(",
		"pg_advisory_unlock(", "pg_advisory_unlock_shared(", "pg_advisory_unlock_all()",
	},
	nameQuote:            `"`,
	cascadesFireTriggers: true,
	setsInValues:         true,
}

func (postgresDialect) vocabulary() *vocabulary { return &postgresWords }

func (postgresDialect) close() {}

// literal relies on standard_conforming_strings, which the proxy keeps on.
func (postgresDialect) literal(s string) string { return quoted(s, `'`) }

func (d postgresDialect) arguments(execute code, name string) (values []code, doubt string, err error) {
	_, rest := execute.cut("execute")
	_, rest = rest.from(1).cut("(")
	given, _ := rest.group()
	types, err := d.p.lookup(`SELECT pg_catalog.format_type(t.type, -1)
		FROM pg_catalog.pg_prepared_statements s, pg_catalog.unnest(s.parameter_types) WITH ORDINALITY AS t (type, n)
		WHERE s.name = %s ORDER BY t.n`, d.literal(name))
	for i, value := range given.list() {
		if i < len(types) {
			value = compose("CAST(% AS %)", value, raw(types[i][0]))
		}
		values = append(values, slices.Concat(code{{text: "("}}, value, code{{text: ")"}}))
	}
	if !execute.starts("execute") {
		doubt = "The server answers with a plan, not a count."
	}
	return values, doubt, err
}

// source names the target with its schema, since a name in WITH hides a table from a read only.
func (d postgresDialect) source(w *write, t target) code {
	name := d.p.quote(t.schema, t.table.name)
	if t.only {
		name = "ONLY " + name
	}
	if !slices.Equal(t.alias, t.reference.name) {
		name += " AS " + d.p.quote(t.alias[0])
	}
	return compose("% %", raw(name), clause(",", w.others))
}

// derive asks how wide the query is, since it may have fewer columns than the table.
func (d postgresDialect) derive(w *write, columns int) (code, int, error) {
	if w.columns == nil {
		empty, err := d.p.send(d.p.current(), d.p.rows, compose("% SELECT * FROM (%) AS writegate_query LIMIT 0", w.with, w.query))
		if err != nil {
			return nil, 0, err
		}
		if columns = min(columns, len(empty.Columns)); columns == 0 {
			return compose("(%) AS writegate_query", w.query), 0, nil
		}
	}
	return compose("(%) AS writegate_query (%)", w.query, numberedList(columns)), columns, nil
}

func (postgresDialect) stored(value code, c column) code {
	if c.sqlType == "" {
		return value
	}
	return compose("CAST((%) AS %)", value, raw(c.sqlType))
}

func (postgresDialect) cell(value code, _ column) code {
	return compose("pg_catalog.left(CAST(% AS pg_catalog.text), %)", value, number(comparedLength+1))
}

func (postgresDialect) assigned(sets []assignment, _ target) []assignment {
	sets = slices.Clone(sets)
	for i, set := range sets {
		if len(set.qualifier) > 0 { // a field of a composite column
			sets[i] = assignment{column: set.qualifier[0], value: set.value, opaque: true}
		}
	}
	return sets
}

func (d postgresDialect) doubts(s *selection) (doubts []string) {
	a := s.target.action(s.write)
	if s.target.aliased && a.events&onUpdate != 0 { // a row that moves between partitions is deleted and inserted
		a.events |= onDelete | onInsert
	}
	for _, t := range s.target.triggers {
		if t.eachRow && t.timing != "AFTER" && a.fires(t) && a.events&t.events&^t.passes != 0 {
			doubts = append(doubts, "The trigger "+t.name+" may skip or alter rows.")
		}
	}
	// A policy that refuses a new row fails the INSERT, and does not skip the row.
	if s.target.secured && s.target.splitPolicies && s.verb != onInsert {
		doubts = append(doubts, "Row security on "+s.target.label+" may allow writes to other rows than it shows.")
	}
	return doubts
}

func (d postgresDialect) count(s *selection, _ *finding) (int64, error) {
	counts, err := d.p.numbers(d.p.rows, s.counting())
	if err != nil {
		return 0, err
	}
	s.matched = counts[0]
	return s.matched, nil
}

func (d postgresDialect) estimate(query code) (int64, error) {
	result, err := d.p.send(d.p.current(), d.p.rows, compose("EXPLAIN (FORMAT JSON) %", query))
	if err != nil {
		return 0, err
	}
	var plans []struct {
		Plan struct {
			Rows float64 `json:"Plan Rows"`
		}
	}
	if len(result.Rows) != 1 || json.Unmarshal([]byte(texts(result)[0][0]), &plans) != nil || len(plans) != 1 {
		return 0, errTimeUp
	}
	return whole(plans[0].Plan.Rows), nil
}

// blocks follows the lock levels in PostgreSQL's pages on ALTER TABLE and on explicit locking.
func (postgresDialect) blocks(a *alteration, _ *table) string {
	switch {
	case a.concurrently:
		return blocksNobody
	case a.verb == "create":
		return blocksWriters
	case a.verb != "alter":
		return blocksAll
	case a.noun == "index" && a.rest.starts("rename"):
		return blocksNobody
	}
	const blocksPartition = "readers and writers of the partition"
	return strictest(a.rest, []string{blocksNobody, blocksPartition, blocksWriters, blocksAll}, func(c code) string {
		if c.starts("alter") && !c.starts("alter", "constraint") {
			if c = c[1:].skip("column").from(1); c.starts("set", "statistics") || c.at(1).is("(") {
				return blocksNobody
			}
			return blocksAll
		}
		if c.starts("add", "constraint") {
			c = slices.Concat(c[:1], c.from(3))
		}
		switch {
		case c.starts("attach"):
			return blocksPartition
		case c.starts("validate"), c.starts("cluster"), c.starts("set", "without", "cluster"),
			c.starts("detach") && c.at(len(c)-1).is("concurrently", "finalize"),
			a.noun == "table" && c.at(0).is("set", "reset") && c.at(1).is("(") && !c.has("user_catalog_table"):
			return blocksNobody
		case c.starts("add", "foreign"), c.at(0).is("enable", "disable") && c.from(1).skip("replica", "always").starts("trigger"):
			return blocksWriters
		}
		return blocksAll
	})
}
