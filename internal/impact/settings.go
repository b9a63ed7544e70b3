package impact

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"writegate/classify"
	"writegate/internal/engine"
)

// postgresSettings gives the roles, and what the client has set apart from names, time limits and the
// characteristics of transactions.
const postgresSettings = `SELECT 'roles', pg_catalog.concat(current_user, '/', session_user)
UNION ALL (SELECT name, setting FROM pg_catalog.pg_settings
  WHERE source OPERATOR(pg_catalog.~) '^(client|session)$' AND name OPERATOR(pg_catalog.!~) 'application_name|timeout|transaction_'
  ORDER BY name)`

// mysqlSettings are the account, the role and the variables that change what a write does.
const mysqlSettings = `SELECT CURRENT_USER(), CURRENT_ROLE(), @@sql_mode, @@time_zone, @@collation_connection, @@foreign_key_checks,
  @@unique_checks, @@sql_safe_updates, @@sql_auto_is_null, @@auto_increment_increment, @@auto_increment_offset, @@lc_time_names,
  @@div_precision_increment, @@default_week_format, @@group_concat_max_len, @@default_storage_engine`

// Settings reads the state of a session that changes what a statement means, for comparing with another
// session's. names are PostgreSQL's application settings, which the server does not list, or MySQL's user variables.
func Settings(ctx context.Context, dialect classify.Dialect, database engine.Database, names []string) ([][]*string, error) {
	var sql strings.Builder
	if dialect == classify.MySQL {
		sql.WriteString(mysqlSettings)
		for _, name := range names {
			fmt.Fprintf(&sql, ", HEX(%s)", name)
		}
		sql.WriteString(" LIMIT 1")
	} else {
		sql.WriteString(postgresSettings)
		for _, name := range names {
			// A setting that was reset is empty, and one that was never set is null.
			text := fmt.Sprintf("pg_catalog.convert_from(pg_catalog.decode('%s', 'hex'), 'UTF8')", hex.EncodeToString([]byte(name)))
			fmt.Fprintf(&sql, "\nUNION ALL SELECT %s, pg_catalog.encode(pg_catalog.sha256(pg_catalog.textsend("+
				"COALESCE(pg_catalog.current_setting(%[1]s, true), ''))), 'hex')", text)
		}
	}
	table, err := database.Query(ctx, sql.String(), 0, nil)
	if err != nil {
		return nil, err
	}
	if len(table.Rows) == 0 {
		return nil, errors.New("the session's settings could not be read")
	}
	return table.Rows, nil
}

// These give a row for each thing that a permitted statement has switched in a session, and that an operator would not expect.
const (
	postgresSwitches = `SELECT pg_catalog.concat('the role ', current_user) WHERE current_user OPERATOR(pg_catalog.<>) session_user
UNION ALL SELECT 'session_replication_role = replica, so foreign keys are not enforced and ordinary triggers do not fire'
  WHERE pg_catalog.current_setting('session_replication_role') OPERATOR(pg_catalog.=) 'replica'`
	mysqlSwitches = `SELECT 'foreign_key_checks = 0, so foreign keys are not enforced and do not cascade' FROM DUAL WHERE @@foreign_key_checks = 0
UNION ALL SELECT 'unique_checks = 0, so a duplicate key may go unnoticed' FROM DUAL WHERE @@unique_checks = 0 LIMIT 2`
)

// Switches gives a sentence for each check that a session has turned off, and for a role that it has taken.
func Switches(ctx context.Context, dialect classify.Dialect, database engine.Database) (sentences []string) {
	sql := postgresSwitches
	if dialect == classify.MySQL {
		sql = mysqlSwitches
	}
	table, err := database.Query(ctx, sql, 0, nil)
	if err != nil {
		return []string{"Its session may have changed its role or turned off checks, and could not be asked."}
	}
	for _, row := range texts(table) {
		sentences = append(sentences, "Its session has set "+row[0]+".")
	}
	return sentences
}
