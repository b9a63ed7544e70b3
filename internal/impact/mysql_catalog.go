package impact

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

const mysqlSystemSchemas = "('mysql', 'sys', 'information_schema', 'performance_schema')"

// tableEngine finds the engine in the answer to SHOW CREATE TABLE, where only it starts a line so.
var tableEngine = regexp.MustCompile(`(?m)^\) ENGINE=(\w+)`)

// derivedColumn finds, in a column's EXTRA, that the server computes it.
var derivedColumn = regexp.MustCompile(`(?i)virtual|stored|on update`)

var generatedColumn = regexp.MustCompile(`(?i)virtual|stored|row start|row end`)

// about is SQL that picks a table out of one of information_schema's.
func about(schemaColumn, nameColumn string, t *table) string {
	return schemaColumn + " = " + mysqlString(t.schema) + " AND " + nameColumn + " = " + mysqlString(t.name)
}

func (d *mysqlDialect) label(schema, name string) string {
	if schema == d.session.database {
		return name
	}
	return schema + "." + name
}

func (d *mysqlDialect) describe(name []string) (*table, error) {
	if err := d.readSession(); err != nil {
		return nil, err
	}
	t := &table{schema: d.session.database, name: name[len(name)-1]}
	if len(name) > 1 {
		t.schema = name[0]
	}
	if t.schema == "" {
		return nil, errNoTable
	}
	t.label = d.label(t.schema, t.name)
	// Only SHOW sees a temporary table, which hides any other of its name.
	created, err := d.p.lookup("SHOW CREATE TABLE %s", d.p.quote(t.schema, t.name))
	failure, refused := errors.AsType[*mysql.MyError](err)
	switch {
	case refused && (failure.Code == mysql.ER_NO_SUCH_TABLE || failure.Code == mysql.ER_BAD_DB_ERROR):
		return nil, errNoTable
	case err != nil && !refused:
		return nil, err
	case len(created) == 1 && strings.HasPrefix(created[0][1], "CREATE TEMPORARY"):
		engine := tableEngine.FindStringSubmatch(created[0][1])
		t.temporary, t.irreversible = true, engine != nil && engine[1] != "InnoDB"
		return t, t.addColumns(d.p.lookup("SHOW FULL COLUMNS FROM %s", d.p.quote(t.schema, t.name)))
	}
	rows, err := d.p.lookup(`SELECT t.TABLE_TYPE, e.TRANSACTIONS FROM information_schema.TABLES t
		LEFT JOIN information_schema.ENGINES e ON e.ENGINE = t.ENGINE WHERE %s LIMIT 1`, about("t.TABLE_SCHEMA", "t.TABLE_NAME", t))
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, errNoTable
	}
	t.irreversible, t.versioned = rows[0][1] == "NO", rows[0][0] == "SYSTEM VERSIONED"
	if err := t.addColumns(d.p.lookup(`SELECT COLUMN_NAME, COLUMN_TYPE, COLLATION_NAME, IS_NULLABLE, COLUMN_KEY, NULL, EXTRA
		FROM information_schema.COLUMNS WHERE %s ORDER BY ORDINAL_POSITION LIMIT 4096`, about("TABLE_SCHEMA", "TABLE_NAME", t))); err != nil {
		return nil, err
	}
	if rows[0][0] == "VIEW" {
		return t, d.describeView(t)
	}
	// A definition that is whole names a column again for each index that it is in.
	if len(created) == 1 && strings.Contains(created[0][1], "\n) ENGINE=InnoDB") {
		for _, c := range t.columns {
			if strings.Count(created[0][1], d.p.quote(c.name)) == 1 {
				t.unindexed = append(t.unindexed, c.name)
			}
		}
	}
	rows, err = d.p.lookup(`SELECT TRIGGER_NAME, ACTION_TIMING, EVENT_MANIPULATION FROM information_schema.TRIGGERS
		WHERE %s ORDER BY 1 LIMIT 1000`, about("EVENT_OBJECT_SCHEMA", "EVENT_OBJECT_TABLE", t))
	for _, row := range rows {
		fired := trigger{schema: t.schema, name: row[0], timing: row[1], eachRow: true}
		for _, e := range []event{onInsert, onUpdate, onDelete} {
			if strings.Contains(row[2], e.String()) {
				fired.events |= e
			}
		}
		t.triggers = append(t.triggers, fired)
	}
	if err == nil && len(t.triggers) == 0 {
		t.triggersHidden, err = d.hidesTriggers(t)
	}
	return t, err
}

// hidesTriggers looks for the TRIGGER privilege. These tables do not show what a role grants.
func (d *mysqlDialect) hidesTriggers(t *table) (bool, error) {
	const granted = "PRIVILEGE_TYPE = 'TRIGGER' AND REPLACE(CAST(GRANTEE AS BINARY), X'27', '') = CAST(CURRENT_USER() AS BINARY)"
	rows, err := d.p.lookup(`SELECT 1 FROM information_schema.USER_PRIVILEGES WHERE %[1]s
		UNION ALL SELECT 1 FROM information_schema.SCHEMA_PRIVILEGES WHERE %[1]s AND %[2]s LIKE CONVERT(TABLE_SCHEMA USING utf8mb4)
		UNION ALL SELECT 1 FROM information_schema.TABLE_PRIVILEGES WHERE %[1]s AND %[3]s LIMIT 1`,
		granted, mysqlString(t.schema), about("TABLE_SCHEMA", "TABLE_NAME", t))
	return len(rows) == 0, err
}

// addColumns takes rows as SHOW FULL COLUMNS gives them.
func (t *table) addColumns(rows [][]string, err error) error {
	for _, row := range rows {
		charset, _, _ := strings.Cut(row[2], "_")
		c := column{
			name: row[0], sqlType: row[1], charset: charset, required: row[3] == "NO", key: row[4] == "PRI",
			hidden:    strings.Contains(row[6], "INVISIBLE"),
			derived:   derivedColumn.MatchString(row[6]),
			generated: generatedColumn.MatchString(row[6]),
			serial:    strings.Contains(row[6], "auto_increment"),
		}
		if t.columns = append(t.columns, c); c.key {
			t.identity = append(t.identity, c.name)
		}
	}
	return err
}

// describeView gives a view the triggers and the engines of the tables that it names. The server
// keeps a definition with every table's name qualified.
func (d *mysqlDialect) describeView(t *table) error {
	t.doubt = t.label + " is a view, so the tables behind it decide what is written."
	t.aliased, t.rowless, t.identity = true, true, nil
	rows, err := d.p.lookup("SELECT VIEW_DEFINITION FROM information_schema.VIEWS WHERE %s LIMIT 1", about("TABLE_SCHEMA", "TABLE_NAME", t))
	if err != nil || len(rows) == 0 {
		return err
	}
	_, from := collect(d.tokens(rows[0][0])).code.cut("from")
	from, _ = from.from(1).cut("where", "group", "order", "limit", "union")
	var behind write
	behind.parseTables(from)
	for _, r := range behind.tables {
		base, err := d.p.table(r.name)
		if errors.Is(err, errNoTable) {
			continue
		} else if err != nil {
			return err
		}
		t.irreversible, t.triggers = t.irreversible || base.irreversible, append(t.triggers, base.triggers...)
		t.triggersHidden = t.triggersHidden || base.triggersHidden
		t.behind = append(t.behind, base)
	}
	return nil
}

func (d *mysqlDialect) references(t *table) (keys []foreignKey, err error) {
	if !d.session.foreignKeyChecks {
		return nil, nil
	}
	for _, base := range t.behind {
		more, err := d.p.references(base)
		if err != nil {
			return nil, err
		}
		keys = append(keys, more...)
	}
	referrers, err := d.referrers(t)
	if err != nil {
		return nil, err
	}
	for _, row := range referrers {
		key := foreignKey{name: row[2], child: row[:2], onDelete: row[3], onUpdate: row[4]}
		if !slices.ContainsFunc(row[3:5], changesRows) {
			continue
		}
		columns, err := d.p.lookup(`SELECT COLUMN_NAME, REFERENCED_COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE
			WHERE %s AND CONSTRAINT_NAME = %s AND REFERENCED_COLUMN_NAME IS NOT NULL ORDER BY ORDINAL_POSITION LIMIT 100`,
			about("TABLE_SCHEMA", "TABLE_NAME", &table{schema: row[0], name: row[1]}), mysqlString(key.name))
		if err != nil {
			return nil, err
		}
		for _, pair := range columns {
			parent, _ := t.column(pair[1])
			key.childColumns, key.parentColumns = append(key.childColumns, pair[0]), append(key.parentColumns, parent.name)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// definitions takes as volatile a body that the account may not see, and a function that reads
// tables, since it sees the write's own changes.
func (d *mysqlDialect) definitions(names string) (found []definition, err error) {
	views, err := d.p.lookup(`SELECT TABLE_NAME, VIEW_DEFINITION FROM information_schema.VIEWS
		WHERE TABLE_SCHEMA NOT IN %s AND LOWER(TABLE_NAME) IN (%s) LIMIT 1000`, mysqlSystemSchemas, names)
	if err != nil {
		return nil, err
	}
	for _, row := range views {
		found = append(found, definition{name: row[0], body: row[1], volatile: row[1] == ""})
	}
	functions, err := d.p.lookup(`SELECT ROUTINE_NAME, ROUTINE_DEFINITION FROM information_schema.ROUTINES
		WHERE ROUTINE_TYPE = 'FUNCTION' AND ROUTINE_SCHEMA NOT IN %s AND LOWER(ROUTINE_NAME) IN (%s) LIMIT 1000`, mysqlSystemSchemas, names)
	for _, row := range functions {
		volatile := row[1] == "" || strings.Contains(strings.ToLower(row[1]), "from")
		found = append(found, definition{name: row[0], body: row[1], function: true, volatile: volatile})
	}
	return found, err
}

const mysqlSize = "SELECT SUM(DATA_LENGTH + INDEX_LENGTH), SUM(TABLE_ROWS) FROM information_schema.TABLES WHERE %s LIMIT 1"

func (d *mysqlDialect) footprint(t *table) (f footprint, err error) {
	if t.temporary {
		return f, nil
	}
	if f, err = f.sized(d.p.lookup(mysqlSize, about("TABLE_SCHEMA", "TABLE_NAME", t))); err != nil {
		return f, err
	}
	keys, err := d.referrers(t)
	if err != nil {
		return f, err
	}
	for _, key := range keys {
		if key[0] != t.schema || key[1] != t.name {
			f.dependents = append(f.dependents, "constraint "+key[2]+" on table "+d.label(key[0], key[1]))
		}
	}
	views, err := d.p.lookup(`SELECT TABLE_SCHEMA, TABLE_NAME, VIEW_DEFINITION FROM information_schema.VIEWS
		WHERE TABLE_SCHEMA NOT IN %s ORDER BY 1, 2 LIMIT 10000`, mysqlSystemSchemas)
	for used := []string{d.p.quote(t.schema, t.name)}; len(used) > 0 && len(f.dependents) <= maxListed; used = used[1:] {
		for _, view := range views {
			line := "view " + d.label(view[0], view[1])
			if strings.Contains(view[2], used[0]) && !slices.Contains(f.dependents, line) {
				f.dependents, used = append(f.dependents, line), append(used, d.p.quote(view[0], view[1]))
			}
		}
	}
	return f, err
}

func (d *mysqlDialect) contents(_, name string) (f footprint, err error) {
	in := "TABLE_SCHEMA = " + mysqlString(name)
	rows, err := d.p.lookup(`SELECT CONCAT(IF(TABLE_TYPE = 'VIEW', 'view ', 'table '), TABLE_NAME)
		FROM information_schema.TABLES WHERE %s ORDER BY 1 LIMIT %d`, in, maxListed+1)
	if err != nil {
		return f, err
	}
	f.dependents = firstColumn(rows)
	return f.sized(d.p.lookup(mysqlSize, in))
}
