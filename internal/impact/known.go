package impact

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"writegate/classify"
	"writegate/internal/engine"
)

// mysqlKnownTime bounds how long a description is trusted on MySQL, which counts a schema change when it
// starts and not when it takes effect.
const mysqlKnownTime = 10 * time.Second

// Known is what one session's writes have learnt of their tables, so that the next need not ask again.
// Each use is checked against the database. The zero value knows nothing.
type Known struct {
	descriptions
	counting counting
	// pins says that the session has had PostgreSQL settings under which a value's text is not the kept one.
	pins bool
}

type descriptions struct {
	tables      map[string]described
	foreignKeys map[*table][]foreignKey
	// The rest is for MySQL. changes is the server's count of schema changes.
	session *mysqlSession
	keys    [][]string
	code    map[string][][]string
	changes string
	since   time.Time
}

// maxKnownTables bounds what a session keeps.
const maxKnownTables = 500

// recall gives a preview what is known, and reports whether there was anything.
func (k *Known) recall(p *preview, session engine.Lent) (bool, error) {
	if d, ok := p.dialect.(*mysqlDialect); ok {
		if err := k.checkMySQL(session); err != nil {
			return false, err
		}
		d.session, d.keys = k.session, k.keys
		maps.Copy(d.code, k.code)
	}
	maps.Copy(p.tables, k.tables)
	maps.Copy(p.foreignKeys, k.foreignKeys)
	return len(k.tables) > 0, nil
}

func (p *preview) forgetFailures() {
	maps.DeleteFunc(p.tables, func(_ string, d described) bool { return d.err != nil })
}

func (k *Known) remember(p *preview) {
	p.forgetFailures()
	k.tables, k.foreignKeys = p.tables, p.foreignKeys
	if d, ok := p.dialect.(*mysqlDialect); ok {
		k.session, k.keys, k.code = d.session, d.keys, d.code
	}
	if len(k.tables)+len(k.code) > maxKnownTables {
		k.descriptions = descriptions{}
	}
}

const mysqlSchemaChanges = `SHOW GLOBAL STATUS WHERE Variable_name IN ('Com_alter_table', 'Com_create_index', 'Com_create_table',
	'Com_create_temporary_table', 'Com_create_trigger', 'Com_create_view', 'Com_drop_db', 'Com_drop_index', 'Com_drop_table',
	'Com_drop_temporary_table', 'Com_drop_trigger', 'Com_drop_view', 'Com_rename_table', 'Com_set_role', 'Com_grant',
	'Com_create_function', 'Com_create_procedure', 'Com_drop_function', 'Com_drop_procedure')`

// checkMySQL forgets everything if any schema has changed, or a setting that the descriptions depend on.
func (k *Known) checkMySQL(session engine.Lent) error {
	changes := func(sql string) (string, error) {
		results, err := session.Read(engine.Query{SQL: sql})
		if err != nil || len(results[0].Rows) < 17 { // MySQL lacks two, and sql_select_limit may hide any
			return "", stopping(err)
		}
		return fmt.Sprint(texts(results[0])), nil
	}
	if s := k.session; s != nil && k.changes != "" && time.Since(k.since) < mysqlKnownTime {
		now, err := changes(fmt.Sprintf("%s AND CAST(CONVERT(IFNULL(DATABASE(), '') USING utf8mb4) AS BINARY) = %s AND @@sql_mode = %s AND @@foreign_key_checks = %t",
			mysqlSchemaChanges, mysqlString(s.database), mysqlString(s.sqlMode), s.foreignKeyChecks))
		if err != nil || now == k.changes {
			return err
		}
	}
	now, err := changes(mysqlSchemaChanges)
	k.descriptions = descriptions{changes: now, since: time.Now()}
	return err
}

// postgresStamp is SQL for a text that changes when a name leads to another table, or that table's columns,
// keys or triggers change. A foreign key puts triggers on the table that it points at.
func postgresStamp(name string) string {
	return fmt.Sprintf(`(SELECT pg_catalog.concat(r.oid, ' ', r.xmin, ' ',
		ARRAY(SELECT a.xmin FROM pg_catalog.pg_attribute a WHERE a.attrelid = r.oid AND a.attnum > 0 ORDER BY a.attnum),
		ARRAY(SELECT i.indexrelid FROM pg_catalog.pg_index i WHERE i.indrelid = r.oid ORDER BY 1),
		ARRAY(SELECT g.xmin FROM pg_catalog.pg_trigger g WHERE g.tgrelid = r.oid ORDER BY g.oid))
		FROM pg_catalog.pg_class r WHERE r.oid = pg_catalog.to_regclass(%s))`, name)
}

// stampCheck is a query that says whether the tables in use are still as they were described, or nil.
func (p *preview) stampCheck() code {
	if p.Dialect != classify.Postgres || len(p.used) == 0 {
		return nil
	}
	var checks []string
	for key, t := range p.used {
		name := p.dialect.literal(p.quote(strings.Split(key, "\x00")...))
		checks = append(checks, postgresStamp(name)+" = "+p.dialect.literal(t.stamp))
	}
	return raw("SELECT " + strings.Join(checks, " AND "))
}
