package catalog

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/client"

	"writegate/classify/mysql"
	"writegate/internal/config"
)

var (
	mysqlGrant = regexp.MustCompile("^GRANT (.+?) ON (\\*|`[^`]+`)\\.\\* TO ")
	// mysqlPowers are privileges that reach beyond a database's rows.
	mysqlPowers = []string{"ALL PRIVILEGES", "SUPER", "FILE", "CREATE USER", "SHUTDOWN", "SYSTEM_VARIABLES_ADMIN"}
)

// checkMySQL tries the guard and the catalog, and looks at what the account may do.
func checkMySQL(ctx context.Context, upstream config.Upstream) (version string, warnings []string, err error) {
	source := &mysqlSource{upstream: upstream}
	defer source.close()
	catalog, err := source.catalog(ctx)
	if err != nil {
		return "", nil, err
	}
	err = source.use(ctx, func(conn *client.Conn) error {
		if err := checkMySQLMode(conn); err != nil {
			return err
		}
		grants, err := mysqlRows(conn, "SHOW GRANTS")
		warnings = mysqlGrantWarnings(grants)
		return err
	})
	return source.server.String(), append(warnings, mysqlHiddenWarnings(catalog)...), err
}

func checkMySQLMode(conn *client.Conn) error {
	mode, err := mysqlRows(conn, "SELECT @@global.sql_mode")
	if err != nil {
		return err
	}
	_, err = mysql.ParseMode(mode[0][0])
	return err
}

// mysqlGrantWarnings never quotes a grant, since MariaDB's hold the password's hash.
func mysqlGrantWarnings(grants [][]string) (warnings []string) {
	var powers []string
	passwords, passesOn := false, false
	for _, row := range grants {
		passesOn = passesOn || strings.Contains(row[0], "WITH GRANT OPTION")
		grant := mysqlGrant.FindStringSubmatch(row[0])
		if grant == nil || grant[2] != "*" && grant[2] != "`mysql`" {
			continue
		}
		for privilege := range strings.SplitSeq(grant[1], ",") {
			privilege = strings.TrimSpace(privilege)
			passwords = passwords || privilege == "SELECT" || privilege == "ALL PRIVILEGES"
			if grant[2] == "*" && slices.Contains(mysqlPowers, privilege) && !slices.Contains(powers, privilege) {
				powers = append(powers, privilege)
			}
		}
	}
	if len(powers) > 0 {
		warnings = append(warnings, "the account has "+strings.Join(powers, ", ")+
			" on the whole server, and approved code runs with its rights; use an account with privileges on one database")
	}
	if passwords {
		warnings = append(warnings, "the account can read password hashes in the database mysql")
	}
	if passesOn {
		warnings = append(warnings, "the account can grant its privileges to others")
	}
	return warnings
}

func mysqlHiddenWarnings(catalog *mysql.Catalog) (warnings []string) {
	var views, functions []string
	for _, view := range catalog.Views {
		if view.Database == catalog.Database && view.Definition == "" && !view.Busy {
			views = append(views, view.Name)
		}
	}
	for _, function := range catalog.Functions {
		if function.Database == catalog.Database && function.Definition == "" && !function.Busy {
			functions = append(functions, function.Name)
		}
	}
	if len(views) > 0 {
		warnings = append(warnings, fmt.Sprintf("the account cannot see the definitions of %d view(s), such as %q, "+
			"so reading them is refused; grant it SHOW VIEW", len(views), views[0]))
	}
	if len(functions) > 0 {
		warnings = append(warnings, fmt.Sprintf("the account cannot see the definitions of %d function(s), such as %q, "+
			"so calls are refused; let it show routines, or list the harmless ones under read_functions", len(functions), functions[0]))
	}
	return warnings
}
