package impact

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// The bits of pg_trigger.tgtype.
const (
	triggerEachRow = 1 << iota
	triggerBefore
	triggerInsert
	triggerDelete
	triggerUpdate
	triggerTruncate
	triggerInstead
)

func (d postgresDialect) describe(name []string) (*table, error) {
	rows, err := d.p.lookup(`WITH RECURSIVE family (oid) AS (
			SELECT pg_catalog.to_regclass(%[1]s)::pg_catalog.oid
			UNION
			SELECT child.oid FROM family f, LATERAL (
				SELECT i.inhrelid FROM pg_catalog.pg_inherits i WHERE i.inhparent = f.oid
				UNION ALL
				SELECT d.refobjid FROM pg_catalog.pg_rewrite r
				JOIN pg_catalog.pg_class v ON v.oid = r.ev_class AND v.relkind = 'v'
				JOIN pg_catalog.pg_depend d ON d.classid = 'pg_catalog.pg_rewrite'::pg_catalog.regclass AND d.objid = r.oid
					AND d.refclassid = 'pg_catalog.pg_class'::pg_catalog.regclass
				WHERE r.ev_class = f.oid AND r.ev_type = '1') AS child (oid))
		SELECT c.oid, n.nspname, c.relname, c.oid::pg_catalog.regclass, c.relkind,
			(SELECT pg_catalog.string_agg(f.oid::pg_catalog.text, ',') FROM family f),
			EXISTS (SELECT FROM pg_catalog.pg_inherits i WHERE i.inhrelid = c.oid),
			c.relrowsecurity AND pg_catalog.row_security_active(c.oid),
			EXISTS (SELECT FROM family f JOIN pg_catalog.pg_foreign_table t ON t.ftrelid = f.oid),
			(SELECT pg_catalog.string_agg(r.ev_type::pg_catalog.text, '') FROM pg_catalog.pg_rewrite r
				WHERE r.ev_class = c.oid AND r.ev_enabled <> 'D'),
			EXISTS (SELECT FROM pg_catalog.pg_policy y WHERE y.polrelid = c.oid AND y.polcmd IN ('r', 'w', 'd')),
			%[2]s, c.relkind = 'r' AND EXISTS (SELECT FROM pg_catalog.pg_inherits i WHERE i.inhparent = c.oid), c.relpersistence = 't',
			NOT pg_catalog.has_any_column_privilege(c.oid, 'UPDATE')
		FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
		WHERE c.oid = pg_catalog.to_regclass(%[1]s)`, d.literal(d.p.quote(name...)), postgresStamp(d.literal(d.p.quote(name...))))
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, errNoTable
	}
	row := rows[0]
	oid, kind, inherits, foreign, rules := row[0], row[4], row[6] == "t", row[8] == "t", row[9]
	t := &table{schema: row[1], name: row[2], label: row[3], family: row[5], rowless: strings.Contains("viI", kind)}
	t.stamp, t.inherited, t.temporary, t.unlockable = row[11], row[12] == "t", row[13] == "t", row[14] == "t"
	t.aliased = inherits || t.family != oid
	t.secured, t.splitPolicies = row[7] == "t", row[10] == "t"
	for code, e := range map[string]event{"2": onUpdate, "3": onInsert, "4": onDelete} {
		if strings.Contains(rules, code) {
			t.rules |= e
		}
	}
	switch {
	case kind == "v":
		t.doubt = t.label + " is a view, so the tables behind it decide what is written."
	case foreign:
		t.doubt = t.label + " has rows on another server, which decides what is written."
	default:
		t.identity = []string{"tableoid", "ctid"}
	}
	if t.columns, err = d.columns(oid); err != nil {
		return nil, err
	}
	t.triggers, err = d.triggers(t.family)
	return t, err
}

func (d postgresDialect) columns(oid string) (columns []column, err error) {
	rows, err := d.p.lookup(`SELECT a.attname, pg_catalog.format_type(a.atttypid, a.atttypmod),
			EXISTS (SELECT FROM pg_catalog.pg_constraint k
				WHERE k.conrelid = a.attrelid AND k.contype = 'p' AND a.attnum = ANY (k.conkey)),
			a.attgenerated <> '', pg_catalog.pg_get_serial_sequence(a.attrelid::pg_catalog.regclass::pg_catalog.text, a.attname) IS NOT NULL
		FROM pg_catalog.pg_attribute a
		WHERE a.attrelid = %s AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum`, d.literal(oid))
	for _, row := range rows {
		columns = append(columns, column{name: row[0], sqlType: row[1], key: row[2] == "t", derived: row[3] == "t", generated: row[3] == "t", serial: row[4] == "t"})
	}
	return columns, err
}

// columnNames is SQL for a JSON array of the names of some columns.
func columnNames(relation, numbers string) string {
	return fmt.Sprintf(`(SELECT pg_catalog.json_agg(a.attname ORDER BY a.attnum) FROM pg_catalog.pg_attribute a
		WHERE a.attrelid = %s AND a.attnum = ANY (%s))`, relation, numbers)
}

// namesIn reads what columnNames gives, which is NULL for no columns.
func namesIn(array string) (names []string) {
	_ = json.Unmarshal([]byte(array), &names)
	return names
}

func (d postgresDialect) triggers(family string) (triggers []trigger, err error) {
	rows, err := d.p.lookup(`SELECT DISTINCT t.tgname, t.tgtype, %s::pg_catalog.text, CASE l.lanname WHEN 'plpgsql' THEN f.prosrc END
		FROM pg_catalog.pg_trigger t JOIN pg_catalog.pg_proc f ON f.oid = t.tgfoid JOIN pg_catalog.pg_language l ON l.oid = f.prolang
		WHERE t.tgrelid = ANY ('{%s}') AND NOT t.tgisinternal AND t.tgenabled IN ('A',
			CASE pg_catalog.current_setting('session_replication_role') WHEN 'replica' THEN 'R' ELSE 'O' END::"char")
		ORDER BY 1`, columnNames("t.tgrelid", "t.tgattr"), family)
	for _, row := range rows {
		bits, _ := strconv.Atoi(row[1])
		t := trigger{name: row[0], timing: "AFTER", columns: namesIn(row[2]), eachRow: bits&triggerEachRow != 0}
		if row[3] != "" {
			t.mentions = mentionsOf(collect(d.tokens(row[3])).code)
		}
		if bits&triggerBefore != 0 {
			t.timing, t.passes = "BEFORE", passes(collect(d.tokens(row[3])).code)
		} else if bits&triggerInstead != 0 {
			t.timing = "INSTEAD OF"
		}
		for bit, e := range map[int]event{triggerInsert: onInsert, triggerUpdate: onUpdate, triggerDelete: onDelete, triggerTruncate: onTruncate} {
			if bits&bit != 0 {
				t.events |= e
			}
		}
		triggers = append(triggers, t)
	}
	return triggers, err
}

// passes gives the events for which a PL/pgSQL trigger returns a row on every path. NEW is null in a
// DELETE and OLD in an INSERT, and either may be once it is assigned as a whole.
func passes(body code) event {
	if !body.has("return") || body.has("call") {
		return 0
	}
	events := onInsert | onUpdate | onDelete
	for i, t := range body {
		before, after := body.at(i-1), body.at(i+1)
		switch {
		case t.is("return"):
			// collect has dropped the semicolons, so a word that follows starts another statement.
			if next := body.at(i + 2); !after.is("new", "old") || next.kind != keyword {
				return 0
			} else if after.is("new") {
				events &^= onDelete
			} else {
				events &^= onInsert
			}
		case t.name != "new" && t.name != "old", before.is("return"), after.is(".", "is"):
		case before.is("(") && after.is(")"), before.name == "from" && body.at(i-2).is("distinct"):
		default:
			return 0
		}
	}
	return events
}

// references leaves out the copies of a key that the server keeps for each partition.
func (d postgresDialect) references(t *table) (keys []foreignKey, err error) {
	rows, err := d.p.lookup(`SELECT k.conname, n.nspname, c.relname, %s, %s, k.confdeltype, k.confupdtype
		FROM pg_catalog.pg_constraint k
		JOIN pg_catalog.pg_class c ON c.oid = k.conrelid JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
		WHERE k.contype = 'f' AND k.confrelid = ANY ('{%[3]s}') AND NOT EXISTS (
			SELECT FROM pg_catalog.pg_constraint whole WHERE whole.oid = k.conparentid AND whole.confrelid = ANY ('{%[3]s}'))
		ORDER BY 2, 3, 1`, columnNames("k.conrelid", "k.conkey"), columnNames("k.confrelid", "k.confkey"), t.family)
	rules := map[string]string{"c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}
	for _, row := range rows {
		keys = append(keys, foreignKey{
			name: row[0], child: row[1:3], childColumns: namesIn(row[3]), parentColumns: namesIn(row[4]),
			onDelete: rules[row[5]], onUpdate: rules[row[6]],
		})
	}
	return keys, err
}

// definitions judges a function in SQL that reads no table by its body, since VOLATILE is also the
// label of one whose author chose none.
func (d postgresDialect) definitions(names string) (found []definition, err error) {
	rows, err := d.p.lookup(`SELECT c.relname, pg_catalog.pg_get_viewdef(c.oid), false, false, false
		FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relkind = 'v' AND n.nspname NOT IN ('pg_catalog', 'information_schema') AND pg_catalog.lower(c.relname) IN (%[1]s)
		UNION
		SELECT c.relname, pg_catalog.pg_get_expr(y.polqual, y.polrelid), false, false, false
		FROM pg_catalog.pg_policy y JOIN pg_catalog.pg_class c ON c.oid = y.polrelid
		WHERE pg_catalog.lower(c.relname) IN (%[1]s) AND pg_catalog.row_security_active(c.oid)
		UNION
		SELECT f.proname, b.body, true, f.provolatile = 'v' AND NOT (l.lanname = 'sql' AND b.body <> '' AND b.body !~* 'from'), f.proretset
		FROM pg_catalog.pg_proc f JOIN pg_catalog.pg_language l ON l.oid = f.prolang,
		LATERAL (SELECT CASE
			WHEN f.pronamespace = 'pg_catalog'::pg_catalog.regnamespace THEN ''
			WHEN f.prosrc = '' THEN pg_catalog.pg_get_functiondef(f.oid)
			ELSE f.prosrc END) AS b (body)
		WHERE pg_catalog.lower(f.proname) IN (%[1]s)`, names)
	for _, row := range rows {
		found = append(found, definition{
			name: row[0], body: row[1], function: row[2] == "t", volatile: row[3] == "t", returnsSet: row[4] == "t",
		})
	}
	return found, err
}

// postgresSize is SQL for the bytes and the estimated rows of the relations c.
const postgresSize = `SELECT pg_catalog.sum(pg_catalog.pg_total_relation_size(c.oid)),
	pg_catalog.sum(c.reltuples::pg_catalog.int8) FILTER (WHERE c.reltuples >= 0 AND c.relkind IN ('r', 'm'))
	FROM pg_catalog.pg_class c`

// footprint lists what DROP would need CASCADE for, and the partitions that go without it.
func (d postgresDialect) footprint(t *table) (f footprint, err error) {
	self := "pg_catalog.to_regclass(" + d.literal(d.p.quote(t.schema, t.name)) + ")::pg_catalog.oid"
	rows, err := d.p.lookup(`WITH RECURSIVE dependent (classid, objid) AS (
			SELECT 'pg_catalog.pg_class'::pg_catalog.regclass::pg_catalog.oid, %[1]s
			UNION
			SELECT CASE WHEN r.oid IS NULL THEN d.classid ELSE 'pg_catalog.pg_class'::pg_catalog.regclass::pg_catalog.oid END,
				coalesce(r.ev_class, d.objid)
			FROM dependent o JOIN pg_catalog.pg_depend d ON d.refclassid = o.classid AND d.refobjid = o.objid
			LEFT JOIN pg_catalog.pg_rewrite r
				ON d.classid = 'pg_catalog.pg_rewrite'::pg_catalog.regclass AND r.oid = d.objid AND r.ev_type = '1'
			WHERE d.deptype = 'n' AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend own
					WHERE own.classid = d.classid AND own.objid = d.objid AND own.refobjid = d.refobjid AND own.deptype IN ('a', 'i'))
				OR d.classid = 'pg_catalog.pg_class'::pg_catalog.regclass AND EXISTS (
					SELECT FROM pg_catalog.pg_inherits i WHERE i.inhrelid = d.objid AND i.inhparent = d.refobjid))
		SELECT pg_catalog.pg_describe_object(o.classid, o.objid, 0) FROM dependent o WHERE o.objid <> %[1]s
		ORDER BY 1 LIMIT %[2]d`, self, maxListed+1)
	if err != nil {
		return f, err
	}
	f.dependents = firstColumn(rows)
	stored := "ANY ('{" + t.family + "}')"
	if t.rowless {
		stored = self
	}
	return f.sized(d.p.lookup(postgresSize+" WHERE c.oid = %s", stored))
}

func (d postgresDialect) contents(noun, name string) (f footprint, err error) {
	if noun == "database" {
		return f.sized(d.p.lookup("SELECT pg_catalog.pg_database_size(%s), NULL", d.literal(name)))
	}
	in := "c.relnamespace = pg_catalog.to_regnamespace(" + d.literal(d.p.quote(name)) + ")"
	rows, err := d.p.lookup(`SELECT pg_catalog.pg_describe_object(c.tableoid, c.oid, 0) FROM pg_catalog.pg_class c
		WHERE %s AND c.relkind IN ('r', 'p', 'v', 'm', 'f') ORDER BY 1 LIMIT %d`, in, maxListed+1)
	if err != nil {
		return f, err
	}
	f.dependents = firstColumn(rows)
	return f.sized(d.p.lookup(postgresSize+" WHERE %s AND c.relkind IN ('r', 'm')", in))
}
