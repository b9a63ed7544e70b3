package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/client"
	protocol "github.com/go-mysql-org/go-mysql/mysql"

	"writegate/classify/mysql"
)

// The server's own databases that hold no views, and whose tables the classifier takes as given.
const mysqlSkipped = "('information_schema', 'performance_schema')"

// mysqlReader copies a server's catalog. It remembers the last copy, which stands in for objects
// that are locked and spares reading functions that have not changed.
type mysqlReader struct {
	tables map[mysql.Table]bool
	views  map[mysql.Table]mysql.View
	// functions are keyed by all that information_schema says of one.
	functions        map[string]mysql.Function
	sequenceDefaults bool
	// transactional are the engines that roll back. readsTriggers says that some table of a user's has another.
	transactional []string
	readsTriggers bool
}

// mysqlRows runs a query and gives its rows as text, with "" for NULL.
func mysqlRows(conn *client.Conn, query string) ([][]string, error) {
	result, err := conn.Execute(query)
	if err != nil {
		return nil, err
	}
	defer result.Close()
	rows := make([][]string, result.RowNumber())
	for i := range rows {
		rows[i] = make([]string, result.ColumnNumber())
		for j := range rows[i] {
			text, err := result.GetString(i, j)
			if err != nil {
				return nil, err
			}
			rows[i][j] = strings.Clone(text)
		}
	}
	slices.SortFunc(rows, slices.Compare)
	return rows, nil
}

// mysqlRefused reports whether err is the server's answer with one of the codes.
func mysqlRefused(err error, codes ...uint16) bool {
	refusal, ok := errors.AsType[*protocol.MyError](err)
	return ok && slices.Contains(codes, refusal.Code)
}

// read gives the catalog in an order that depends only on its content.
func (r *mysqlReader) read(conn *client.Conn, server mysql.Server, database string) (*mysql.Catalog, error) {
	catalog := &mysql.Catalog{Server: server, Database: database}
	for _, step := range []func(*client.Conn, *mysql.Catalog) error{r.readTables, r.readFunctions, readMySQLNames} {
		if err := step(conn, catalog); err != nil {
			return nil, err
		}
	}
	return catalog, nil
}

func (r *mysqlReader) readTables(conn *client.Conn, catalog *mysql.Catalog) error {
	rows, err := mysqlRows(conn, "SELECT table_schema, table_name, table_type, engine FROM information_schema.tables WHERE table_schema NOT IN "+mysqlSkipped)
	if err != nil {
		return err
	}
	viewRows, err := mysqlRows(conn, "SELECT table_schema, table_name, view_definition FROM information_schema.views WHERE table_schema NOT IN "+mysqlSkipped)
	if err != nil {
		return err
	}
	tables, views := map[mysql.Table]bool{}, map[mysql.Table]mysql.View{}
	for _, row := range viewRows {
		views[mysql.Table{Database: row[0], Name: row[1]}] = mysql.View{Database: row[0], Name: row[1], Definition: row[2]}
	}
	sequences, locked, engines := false, false, map[mysql.Table]string{}
	for _, row := range rows {
		name, kind, engine := mysql.Table{Database: row[0], Name: row[1]}, row[2], row[3]
		sequences = sequences || kind == "SEQUENCE"
		if _, isView := views[name]; isView {
			continue
		}
		// MariaDB calls whatever it cannot lock a base table with no engine, a view included.
		locked = locked || engine == ""
		if engine != "" || kind != "VIEW" && r.tables[name] {
			tables[name], engines[name] = true, engine
			catalog.Tables = append(catalog.Tables, name)
		} else {
			views[name] = cmp.Or(r.views[name], mysql.View{Database: name.Database, Name: name.Name, Busy: true})
		}
	}
	for _, view := range views {
		catalog.Views = append(catalog.Views, view)
	}
	slices.SortFunc(catalog.Views, func(a, b mysql.View) int {
		return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Name, b.Name))
	})
	catalog.SequenceDefaults = locked && r.sequenceDefaults
	if sequences {
		rows, err := mysqlRows(conn, sequenceDefaultsQuery(catalog.Views))
		if err != nil {
			return err
		}
		catalog.SequenceDefaults = catalog.SequenceDefaults || len(rows) > 0
	}
	r.tables, r.views, r.sequenceDefaults = tables, views, catalog.SequenceDefaults
	return r.readStorage(conn, catalog, engines)
}

// sequenceDefaultsQuery looks for a column whose default advances a sequence. It leaves views out by
// name, since MariaDB may run a view's functions to work out its columns.
func sequenceDefaultsQuery(views []mysql.View) string {
	names := []string{"''"}
	for _, view := range views {
		names = append(names, fmt.Sprintf("'%X'", view.Database+"."+view.Name))
	}
	return "SELECT table_name FROM information_schema.columns WHERE table_schema NOT IN ('mysql', 'sys') AND table_schema NOT IN " + mysqlSkipped +
		" AND HEX(CONCAT(table_schema, '.', table_name)) NOT IN (" + strings.Join(names, ", ") + ")" +
		" AND (column_default LIKE '%nextval(%' OR column_default LIKE '%setval(%') LIMIT 1"
}

func (r *mysqlReader) readFunctions(conn *client.Conn, catalog *mysql.Catalog) error {
	rows, err := mysqlRows(conn, `SELECT routine_schema, routine_name, routine_definition, sql_mode,
		CAST(created AS CHAR), CAST(last_altered AS CHAR) FROM information_schema.routines WHERE routine_type = 'FUNCTION'`)
	if err != nil {
		return err
	}
	functions := make(map[string]mysql.Function, len(rows))
	for _, row := range rows {
		version := strings.Join(row, "\x00")
		function := r.functions[version]
		if function.Definition == "" {
			function = mysql.Function{Database: row[0], Name: row[1]}
			if row[2] != "" {
				if err := showMySQLFunction(conn, &function); err != nil {
					return err
				}
			}
		}
		functions[version] = function
		catalog.Functions = append(catalog.Functions, function)
	}
	r.functions = functions
	return nil
}

// showMySQLFunction fills in a function's text. The copy in information_schema will not do: it has
// lost the escapes in its strings, so code can look like a string there.
func showMySQLFunction(conn *client.Conn, function *mysql.Function) error {
	quote := func(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
	rows, err := mysqlRows(conn, "SHOW CREATE FUNCTION "+quote(function.Database)+"."+quote(function.Name))
	switch {
	case mysqlRefused(err, protocol.ER_LOCK_WAIT_TIMEOUT, protocol.ER_SP_DOES_NOT_EXIST, protocol.ER_BAD_DB_ERROR):
		function.Busy = true
	case mysqlRefused(err, protocol.ER_SP_PROC_TABLE_CORRUPT, protocol.ER_PARSE_ERROR):
	case err != nil:
		return err
	case len(rows) == 1 && len(rows[0]) > 3:
		function.Mode, function.Definition, function.Charset = rows[0][1], rows[0][2], rows[0][3]
	}
	return nil
}

// readMySQLNames reads the names of system variables and loadable functions. An account that may
// not list the latter loses nothing: a name that is not known is no read either.
func readMySQLNames(conn *client.Conn, catalog *mysql.Catalog) (err error) {
	column := func(query string) (names []string, err error) {
		rows, err := mysqlRows(conn, query)
		for _, row := range rows {
			names = append(names, row[0])
		}
		return names, err
	}
	variables, loadable := "SHOW VARIABLES", "SELECT udf_name FROM performance_schema.user_defined_functions"
	if catalog.Server.MariaDB {
		variables, loadable = "SELECT variable_name FROM information_schema.system_variables", "SELECT name FROM mysql.func"
	}
	if catalog.Variables, err = column(variables); err != nil {
		return err
	}
	catalog.Loadable, err = column(loadable)
	if mysqlRefused(err, protocol.ER_TABLEACCESS_DENIED_ERROR, protocol.ER_NO_SUCH_TABLE) {
		return nil
	}
	return err
}
