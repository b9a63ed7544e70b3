package impact

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/contention"
)

// keysQuery gives the foreign keys that meet a condition: each one's schema, table and name, its rules for a
// delete and an update, and the schema and table that it points at.
const keysQuery = `SELECT CONSTRAINT_SCHEMA, TABLE_NAME, CONSTRAINT_NAME, DELETE_RULE, UPDATE_RULE, UNIQUE_CONSTRAINT_SCHEMA, REFERENCED_TABLE_NAME
	FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE `

// childrenPerQuery is how many tables one query reads the foreign keys of.
const childrenPerQuery = 50

func changesRows(rule string) bool { return rule == "CASCADE" || rule == "SET NULL" }

// allKeys gives every foreign key. MariaDB opens every table to answer, so it is asked once.
func (d *mysqlDialect) allKeys() (_ [][]string, err error) {
	if d.keys == nil {
		d.keys, err = d.p.lookup(keysQuery+"CONSTRAINT_SCHEMA NOT IN %s ORDER BY 1, 2, 3 LIMIT 100000", mysqlSystemSchemas)
	}
	return d.keys, err
}

// referrers gives the foreign keys that point at a table, as keysQuery does.
func (d *mysqlDialect) referrers(t *table) ([][]string, error) {
	if t.temporary {
		return nil, nil
	}
	keys, err := d.keysNear(t)
	return slices.DeleteFunc(slices.Clone(keys), func(key []string) bool {
		return !strings.EqualFold(key[5], t.schema) || !strings.EqualFold(key[6], t.name)
	}), err
}

// keysNear gives some foreign keys, among which are all that point at a table. On MariaDB it asks InnoDB's own
// list which tables to open.
func (d *mysqlDialect) keysNear(t *table) (keys [][]string, err error) {
	parent, spelt := innoDBName(t)
	if !d.session.mariaDB || d.keys != nil || !spelt {
		return d.allKeys()
	}
	children, listed := d.innoDBChildren(parent)
	if !listed {
		return d.allKeys()
	}
	var queries []string
	for _, row := range children {
		child, ok := innoDBTable(row[0])
		if !ok {
			return d.allKeys()
		}
		queries = append(queries, keysQuery+about("CONSTRAINT_SCHEMA", "TABLE_NAME", child))
	}
	for some := range slices.Chunk(queries, childrenPerQuery) {
		more, err := d.p.lookup("%s ORDER BY 1, 2, 3 LIMIT 100000", strings.Join(some, " UNION ALL "))
		if err != nil {
			return nil, err
		}
		keys = append(keys, more...)
	}
	return keys, nil
}

// innoDBChildren lists the tables that refer to one. That needs the PROCESS privilege, which the account may have only
// through a role. The session that takes the role runs nothing of the client's.
func (d *mysqlDialect) innoDBChildren(parent string) (rows [][]string, listed bool) {
	// The server adds @@@ to the names that Windows reserves, such as aux.
	query := `SELECT DISTINCT CAST(FOR_NAME AS BINARY) FROM information_schema.INNODB_SYS_FOREIGN
		WHERE REPLACE(REF_NAME, '@@@', '') = ` + mysqlString(parent) + ` ORDER BY 1 LIMIT 100000`
	ctx, cancel := context.WithTimeout(d.p.current(), describeTime)
	defer cancel()
	if d.monitor.conn == nil {
		rows, err := d.p.lookup("%s", query)
		if _, refused := errors.AsType[*mysql.MyError](err); !refused {
			return rows, err == nil
		}
		if _, err := d.monitor.query(ctx, &d.p.Job, d.session, "SET ROLE "+contention.MySQLRole, nil); err != nil {
			return nil, false
		}
	}
	result, err := d.monitor.query(ctx, &d.p.Job, d.session, query, nil)
	if err != nil {
		return nil, false
	}
	return texts(result), true
}

// InnoDB spells names as files are named. In ASCII, any character but a letter, a digit or _ is @ and four hex digits.
var (
	innoDBSpecial = regexp.MustCompile(`\W`)
	innoDBEscape  = regexp.MustCompile(`@00[2-7][0-9a-f]`)
	innoDBASCII   = regexp.MustCompile(`^((?:\w|@00[2-7][0-9a-f])+)/((?:\w|@00[2-7][0-9a-f])+)$`)
)

// innoDBName spells a table as schema/name. It reports false for a name that is not plain ASCII.
func innoDBName(t *table) (string, bool) {
	escape := func(name string) string {
		return innoDBSpecial.ReplaceAllStringFunc(name, func(c string) string { return fmt.Sprintf("@%04x", c[0]) })
	}
	name := escape(t.schema) + "/" + escape(t.name)
	return name, innoDBASCII.MatchString(name) && !strings.Contains(t.schema+t.name, "#") // #mysql50# turns the escapes off
}

// innoDBTable is the reverse of innoDBName.
func innoDBTable(name string) (*table, bool) {
	parts := innoDBASCII.FindStringSubmatch(name)
	if parts == nil {
		return nil, false
	}
	unescape := func(name string) string {
		return innoDBEscape.ReplaceAllStringFunc(name, func(escape string) string {
			c, _ := strconv.ParseUint(escape[1:], 16, 8)
			return string(rune(c))
		})
	}
	return &table{schema: unescape(parts[1]), name: unescape(parts[2])}, true
}
