package catalog

import (
	"errors"
	"fmt"
	"sort"

	"github.com/go-mysql-org/go-mysql/client"
	protocol "github.com/go-mysql-org/go-mysql/mysql"

	"writegate/classify/mysql"
)

// identifyMySQL learns the flavour and version from which executable comments the server runs.
// VERSION() is only a first guess: an option or a proxy in between can make it say anything.
func identifyMySQL(conn *client.Conn) (mysql.Server, error) {
	rows, err := mysqlRows(conn, "SELECT VERSION(), 0 /*M! + 1 */")
	if err != nil {
		return mysql.Server{}, err
	}
	server, mark := mysql.Server{MariaDB: rows[0][1] == "1"}, "!"
	if server.MariaDB {
		mark = "M!"
	}
	var failure error
	skips := func(version int) bool {
		rows, err := mysqlRows(conn, fmt.Sprintf("SELECT 0 /*%s%05d + 1 */", mark, version))
		// An older MySQL takes a sixth digit for the comment's content.
		if err != nil && !mysqlRefused(err, protocol.ER_PARSE_ERROR) {
			failure = err
		}
		return err != nil || rows[0][0] != "1"
	}
	claimed, _ := mysql.ParseServer(rows[0][0]) // if it has no version, the search finds one
	server.Version = claimed.Version
	if skips(server.Version) || !skips(server.Version+1) {
		server.Version = sort.Search(mysql.NoVersion+1, skips) - 1
	}
	if failure == nil && (server.Version <= 0 || server.Version >= mysql.NoVersion) {
		failure = errors.New("the server reads executable comments as neither MySQL nor MariaDB does")
	}
	return server, failure
}

// checkMySQLVersion refuses a server older than those whose SQL the classifier is written for.
func checkMySQLVersion(server mysql.Server) error {
	name, oldest := "MySQL", 80000
	if server.MariaDB {
		name, oldest = "MariaDB", 100500
	}
	if server.Version >= oldest {
		return nil
	}
	return fmt.Errorf("%s %d.%d is too old; writegate needs version %d.%d or later",
		name, server.Version/10000, server.Version/100%100, oldest/10000, oldest/100%100)
}

// checkMySQLGuard makes sure that the session has become read-only, and that the server acts on it.
func checkMySQLGuard(conn *client.Conn) error {
	const ignored = "the server accepts SET SESSION TRANSACTION READ ONLY, but "
	guard, err := mysqlRows(conn, "SHOW SESSION VARIABLES WHERE variable_name IN ('transaction_read_only', 'tx_read_only')")
	if err != nil {
		return err
	}
	if len(guard) == 0 || guard[0][1] != "ON" {
		return errors.New(ignored + "the session did not become read-only")
	}
	// A read-only session refuses this before it looks for the table. An account that may not lock
	// rows is refused sooner still, which shows nothing.
	_, err = mysqlRows(conn, "SELECT 1 FROM writegate_no_such_table LIMIT 0 FOR UPDATE")
	if err == nil || mysqlRefused(err, protocol.ER_NO_SUCH_TABLE) {
		return errors.New(ignored + "does not refuse writes in a read-only session")
	}
	if _, refused := errors.AsType[*protocol.MyError](err); refused {
		return nil
	}
	return err
}
