package undo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/client"
	wire "github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/config"
	"writegate/internal/impact/capture"
	"writegate/mysqlwire/dial"
)

type mysql struct {
	conn   *client.Conn
	server string
}

// mysqlSettings take back any value that a table can hold, and change none on the way.
const mysqlSettings = `SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES',
	foreign_key_checks = 1, unique_checks = 1, sql_safe_updates = 0, sql_big_selects = 1, sql_select_limit = 18446744073709551615,
	innodb_lock_wait_timeout = %[1]d, lock_wait_timeout = %[1]d`

func openMySQL(ctx context.Context, upstream config.Upstream, writing bool) (server, error) {
	conn, err := dial.Connect(ctx, upstream)
	if err != nil {
		return nil, err
	}
	s, begin := mysql{conn: conn}, "START TRANSACTION READ ONLY"
	if s.server, err = dial.Identify(conn); err != nil {
		s.close()
		return nil, err
	}
	if writing {
		begin = "START TRANSACTION READ WRITE"
	}
	for _, sql := range []string{fmt.Sprintf(mysqlSettings, lockWaitSeconds), begin} {
		if _, err := s.query(ctx, sql); err != nil {
			s.close()
			return nil, err
		}
	}
	return s, nil
}

// query takes only columns of text.
func (s mysql) query(ctx context.Context, sql string) (rows []capture.Row, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	socket := s.conn.Conn.Conn
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	defer func() {
		// The library indexes replies without checking their length.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the server's reply cannot be read: %v", cause)
		}
	}()
	result, err := s.conn.Execute(sql)
	if refused, ok := errors.AsType[*wire.MyError](err); ok && !strings.HasPrefix(refused.State, "08") && refused.State != "70100" {
		return nil, &refusal{code: strconv.Itoa(int(refused.Code)), message: refused.Message, constraint: refused.State == "23000"}
	} else if err != nil {
		return nil, err
	}
	defer result.Close()
	if result.Resultset == nil {
		return nil, nil
	}
	for _, values := range result.Values {
		row := make(capture.Row, len(values))
		for i := range values {
			if values[i].Type != wire.FieldValueTypeNull {
				row[i] = append([]byte{}, values[i].AsString()...)
			}
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (s mysql) attempt(ctx context.Context, sql string) error {
	_, err := s.query(ctx, sql)
	return err
}

func (s mysql) backend() (string, uint64) { return s.server, uint64(s.conn.GetConnectionID()) }

func (s mysql) close() { _ = s.conn.Close() }

func (mysql) quote(name ...string) string {
	parts := make([]string, len(name))
	for i, part := range name {
		parts[i] = "`" + strings.ReplaceAll(part, "`", "``") + "`"
	}
	return strings.Join(parts, ".")
}

func (mysql) literal(c capture.Column, value []byte) string {
	if c.Form == capture.MySQLInstant { // the session is in UTC
		c.Form = capture.MySQLText
	}
	return c.Literal(value)
}

func (mysql) among(columns []string, rows string) string {
	return fmt.Sprintf("(%s) IN (%s)", strings.Join(columns, ", "), rows)
}

func (mysql) share() string { return " LOCK IN SHARE MODE" }

func (mysql) insertion() string { return "VALUES" }

// named is a condition that picks a table out of one of information_schema's.
func named(schemaColumn, nameColumn string, t *table) string {
	return fmt.Sprintf("%s = _utf8mb4 X'%x' AND %s = _utf8mb4 X'%x'", schemaColumn, t.Schema, nameColumn, t.Name)
}

// columns refuses a table that cannot roll back.
func (s mysql) columns(ctx context.Context, t *table) ([]capture.Row, error) {
	engines, err := s.query(ctx, `SELECT e.TRANSACTIONS FROM information_schema.TABLES t
		JOIN information_schema.ENGINES e ON e.ENGINE = t.ENGINE WHERE `+named("t.TABLE_SCHEMA", "t.TABLE_NAME", t))
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(engines, func(row capture.Row) bool { return !bytes.Equal(row[0], []byte("YES")) }) {
		return nil, fmt.Errorf("%s cannot roll back, so an undo could stop half way", t.Label)
	}
	return s.query(ctx, "SELECT COLUMN_NAME, COLUMN_TYPE FROM information_schema.COLUMNS WHERE "+named("TABLE_SCHEMA", "TABLE_NAME", t))
}

// references takes every key as one that acts. The server lists only those of tables that the account can see.
// MariaDB opens every table to answer, so it is not asked unless an indexed column changes: a key points at no other.
func (s mysql) references(ctx context.Context, t *table, changes func(column string) bool) ([]reference, error) {
	indexed, err := s.query(ctx, "SELECT COLUMN_NAME FROM information_schema.STATISTICS WHERE COLUMN_NAME IS NOT NULL AND "+
		named("TABLE_SCHEMA", "TABLE_NAME", t))
	if err != nil || len(indexed) > 0 && !slices.ContainsFunc(indexed, func(row capture.Row) bool { return changes(string(row[0])) }) {
		return nil, err
	}
	return groupReferences(s.query(ctx, `SELECT CONSTRAINT_NAME, TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME, REFERENCED_COLUMN_NAME, '1', '0'
		FROM information_schema.KEY_COLUMN_USAGE WHERE `+named("REFERENCED_TABLE_SCHEMA", "REFERENCED_TABLE_NAME", t)+
		" ORDER BY 2, 3, 1, ORDINAL_POSITION"))
}

// revert takes one row, since a list of values would give each column one type. It sets every column, so
// that none is set by ON UPDATE.
func (s mysql) revert(t *table, moves []*move) (sql string, taken int) {
	var sets []string
	for _, column := range t.writable() {
		c := t.Columns[column]
		sets = append(sets, s.quote(c.Name)+" = "+s.literal(c, moves[0].After[column]))
	}
	return fmt.Sprintf("UPDATE %s SET %s WHERE %s", s.quote(t.Schema, t.Name), strings.Join(sets, ", "), at(s, t, "", moves[0].from)), 1
}

func (mysql) checkConstraints(context.Context) error { return nil }

// withoutTriggers cannot: MySQL has no switch for a trigger.
func (mysql) withoutTriggers(context.Context, *table, func() error) error { return errTriggersStay }
