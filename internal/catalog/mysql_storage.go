package catalog

import (
	"slices"

	"github.com/go-mysql-org/go-mysql/client"

	"writegate/classify/mysql"
)

// readStorage lists the tables that cannot roll back, given each table's engine. Triggers matter
// only if a user has such a table, so they are not read otherwise.
func (r *mysqlReader) readStorage(conn *client.Conn, catalog *mysql.Catalog, engines map[mysql.Table]string) error {
	rows, err := mysqlRows(conn, "SELECT engine FROM information_schema.engines WHERE transactions = 'YES'")
	if err != nil {
		return err
	}
	r.transactional = slices.Concat(rows...)
	for _, table := range catalog.Tables {
		if engine := engines[table]; engine != "" && !slices.Contains(r.transactional, engine) {
			catalog.NonTransactional = append(catalog.NonTransactional, table)
		}
	}
	r.readsTriggers = slices.ContainsFunc(catalog.NonTransactional, func(table mysql.Table) bool { return !table.IsSystem() })
	if !r.readsTriggers {
		return nil
	}
	rows, err = mysqlRows(conn, "SELECT event_object_schema, event_object_table, action_statement FROM information_schema.triggers")
	for _, row := range rows {
		catalog.Triggers = append(catalog.Triggers, mysql.Trigger{Table: mysql.Table{Database: row[0], Name: row[1]}, Body: row[2]})
	}
	return err
}
