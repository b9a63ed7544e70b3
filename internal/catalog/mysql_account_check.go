package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/client"
	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/config"
	"writegate/internal/contention"
)

// mysqlRights asks for the account, whether the server is read-only, and whether any column can be read.
const mysqlRights = `SELECT CURRENT_USER(), @@global.read_only + 0, EXISTS (
	SELECT 1 FROM information_schema.columns WHERE privileges LIKE '%select%' AND (table_schema = DATABASE() OR DATABASE() IS NULL
	AND table_schema NOT IN ('information_schema', 'performance_schema', 'mysql', 'sys')))`

func checkMySQLAccount(ctx context.Context, upstream config.Upstream, needs Needs) (problems []Problem, err error) {
	source := &mysqlSource{upstream: upstream}
	defer source.close()
	if len(needs.Functions) > 0 {
		catalog, err := source.catalog(ctx)
		if err != nil {
			return nil, err
		}
		var routines []routine
		for _, function := range catalog.Functions {
			routines = append(routines, routine{function.Database, function.Name})
		}
		for _, name := range catalog.Loadable {
			routines = append(routines, routine{Name: name})
		}
		problems = unknownFunctions(needs.Functions, routines)
	}
	err = source.use(ctx, func(conn *client.Conn) error {
		rows, err := mysqlRows(conn, mysqlRights)
		if err != nil {
			return err
		}
		account, readOnly, reads := quotedAccount(rows[0][0]), rows[0][1] != "0", rows[0][2] != "0"
		if !reads {
			problems = append(problems, mysqlTableProblem(conn, upstream.Database, account))
		}
		problems = append(problems, mysqlExposure(conn, source.server.MariaDB, account)...)
		if needs.Monitors {
			problems = append(problems, mysqlMonitorProblems(conn, source.server.MariaDB, account)...)
		}
		if needs.Monitors && readOnly {
			problems = append(problems, Problem{Message: "the server is read-only, as a standby or replica is, so no write can run; for writes, name the primary in the URL"})
		}
		return nil
	})
	return problems, err
}

// mysqlTableProblem is fatal only if tables are known to exist. The server hides those on which an account has no privilege.
func mysqlTableProblem(conn *client.Conn, database, account string) Problem {
	problem := Problem{Message: noTableMessage + ", unless the database is still empty"}
	if rows, _ := mysqlRows(conn, "SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() LIMIT 1"); len(rows) > 0 {
		problem = Problem{Fatal: true, Message: noTableMessage}
	}
	problem.SQL = []string{fmt.Sprintf("GRANT SELECT, SHOW VIEW ON %s.* TO %s;", backquoted(cmp.Or(database, "DATABASE")), account)}
	return problem
}

// needsProcess is a table that only an account with PROCESS can read.
const needsProcess = "information_schema.innodb_metrics"

// mysqlExposure finds the privileges that show agents what other accounts' sessions run.
func mysqlExposure(conn *client.Conn, mariadb bool, account string) []Problem {
	var revokes []string
	if !isDenied(conn, needsProcess) {
		revokes = append(revokes, "REVOKE PROCESS ON *.* FROM "+account+";")
	}
	if !mariadb && !isDenied(conn, "performance_schema.threads") {
		revokes = append(revokes, "REVOKE SELECT ON performance_schema.threads FROM "+account+";")
	}
	if revokes == nil {
		return nil
	}
	return []Problem{{Message: exposureMessage + "; if a role or a wider grant gives it that right, revoke that one", SQL: revokes}}
}

// mysqlMonitorProblems tries each privilege as the monitor would, and leaves the session in the monitor's role.
func mysqlMonitorProblems(conn *client.Conn, mariadb bool, account string) []Problem {
	const role = contention.MySQLRole
	_, _ = conn.Execute("SET ROLE " + role) // without it, the account's own privileges count
	grants, lacking := []string{"CREATE ROLE IF NOT EXISTS " + role + ";", "GRANT PROCESS ON *.* TO " + role + ";"}, isDenied(conn, needsProcess)
	if !mariadb {
		for _, table := range []string{"performance_schema.threads", "performance_schema.data_lock_waits", "performance_schema.metadata_locks"} {
			grants, lacking = append(grants, fmt.Sprintf("GRANT SELECT ON %s TO %s;", table, role)), lacking || isDenied(conn, table)
		}
	}
	if !lacking {
		return nil
	}
	return []Problem{{
		Message: "the account lacks the role " + role + " or one of its privileges, so the proxy cannot tell which agent keeps the application waiting",
		SQL:     append(grants, fmt.Sprintf("GRANT %s TO %s;", role, account)),
	}}
}

func isDenied(conn *client.Conn, table string) bool {
	_, err := mysqlRows(conn, "SELECT 1 FROM "+table+" LIMIT 1")
	refusal, ok := errors.AsType[*gomysql.MyError](err)
	return ok && (refusal.Code == gomysql.ER_SPECIFIC_ACCESS_DENIED_ERROR || refusal.Code == gomysql.ER_TABLEACCESS_DENIED_ERROR)
}

// quotedAccount spells what CURRENT_USER() gives for SQL.
func quotedAccount(user string) string {
	at := strings.LastIndexByte(user, '@')
	return backquoted(user[:max(at, 0)]) + "@" + backquoted(user[at+1:])
}

func backquoted(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
