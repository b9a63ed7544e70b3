package undo

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"writegate/internal/config"
	"writegate/internal/impact/capture"
	"writegate/pgwire/dial"
)

type postgres struct{ conn *dial.Session }

func openPostgres(ctx context.Context, upstream config.Upstream, writing bool) (server, error) {
	conn, err := dial.Connect(ctx, upstream, dial.Options{Optional: map[string]string{"application_name": "writegate undo"}})
	if err != nil {
		return nil, err
	}
	access := "ONLY"
	if writing {
		access = "WRITE"
	}
	sql := fmt.Sprintf("BEGIN ISOLATION LEVEL READ COMMITTED READ %s; SET LOCAL client_encoding = 'UTF8'; "+
		"SET LOCAL lock_timeout = '%ds'; SET CONSTRAINTS ALL DEFERRED", access, lockWaitSeconds)
	for _, setting := range capture.PostgresSettings {
		sql += fmt.Sprintf("; SET LOCAL %s = '%s'", setting[0], setting[1])
	}
	s := postgres{conn}
	if _, err := s.query(ctx, sql); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s postgres) backend() (string, uint64) { return s.conn.Server, uint64(s.conn.Backend) }

func (s postgres) query(ctx context.Context, sql string) (rows []capture.Row, _ error) {
	results, err := s.conn.Exec(ctx, sql).ReadAll()
	if refused, ok := errors.AsType[*pgconn.PgError](err); ok && refused.SeverityUnlocalized == "ERROR" {
		return nil, &refusal{code: refused.Code, message: refused.Message, constraint: strings.HasPrefix(refused.Code, "23")}
	} else if err != nil {
		return nil, err
	}
	for _, result := range results {
		for _, row := range result.Rows {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

func (s postgres) attempt(ctx context.Context, sql string) error {
	_, err := s.query(ctx, "SAVEPOINT attempt; "+sql+"; RELEASE attempt")
	if _, refused := errors.AsType[*refusal](err); refused {
		if _, err := s.query(ctx, "ROLLBACK TO attempt; RELEASE attempt"); err != nil {
			return err
		}
	}
	return err
}

func (s postgres) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	s.conn.Leave(ctx)
}

func (postgres) quote(name ...string) string { return pgx.Identifier(name).Sanitize() }

func (postgres) literal(c capture.Column, value []byte) string {
	if value == nil {
		return "CAST(NULL AS " + c.Type + ")" // a list of VALUES would take it for text
	}
	return c.Literal(value)
}

func (postgres) among(columns []string, rows string) string {
	return fmt.Sprintf("(%s) IN (VALUES %s)", strings.Join(columns, ", "), rows)
}

// share is empty, since each statement sees the latest rows, and the lock on a row keeps new rows from referring to it.
func (postgres) share() string { return "" }

func (postgres) insertion() string { return "OVERRIDING SYSTEM VALUE VALUES" }

// oid is SQL for a table's OID.
func (s postgres) oid(t *table) string {
	text := capture.Column{Type: "pg_catalog.text", Form: capture.PostgresText}
	return "pg_catalog.to_regclass(" + text.Literal([]byte(s.quote(t.Schema, t.Name))) + ")"
}

// family is SQL for the OIDs of a table and its partitions.
func (s postgres) family(t *table) string {
	return fmt.Sprintf("SELECT %[1]s UNION SELECT relid FROM pg_catalog.pg_partition_tree(%[1]s)", s.oid(t))
}

func (s postgres) columns(ctx context.Context, t *table) ([]capture.Row, error) {
	return s.query(ctx, `SELECT attname, pg_catalog.format_type(atttypid, atttypmod) FROM pg_catalog.pg_attribute
		WHERE attnum > 0 AND NOT attisdropped AND attrelid = `+s.oid(t))
}

// references leaves out the copies of a key that the server keeps for each partition.
func (s postgres) references(ctx context.Context, t *table, _ func(string) bool) ([]reference, error) {
	return groupReferences(s.query(ctx, fmt.Sprintf(`SELECT k.oid, n.nspname, c.relname, child.attname, parent.attname,
			(k.confdeltype NOT IN ('a', 'r') OR k.confupdtype NOT IN ('a', 'r'))::int,
			(pg_catalog.row_security_active(c.oid) OR NOT pg_catalog.has_schema_privilege(n.oid, 'USAGE')
				OR NOT pg_catalog.has_column_privilege(c.oid, child.attnum, 'SELECT'))::int
		FROM pg_catalog.pg_constraint k
		JOIN pg_catalog.pg_class c ON c.oid = k.conrelid JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
		CROSS JOIN pg_catalog.generate_subscripts(k.conkey, 1) AS i
		JOIN pg_catalog.pg_attribute child ON child.attrelid = k.conrelid AND child.attnum = k.conkey[i]
		JOIN pg_catalog.pg_attribute parent ON parent.attrelid = k.confrelid AND parent.attnum = k.confkey[i]
		WHERE k.contype = 'f' AND k.confrelid IN (%[1]s) AND NOT EXISTS (
			SELECT FROM pg_catalog.pg_constraint whole WHERE whole.oid = k.conparentid AND whole.confrelid IN (%[1]s))
		ORDER BY k.oid, i`, s.family(t))))
}

// revert sets only the columns that changed, since an identity column cannot be set even to its own value.
func (s postgres) revert(t *table, moves []*move) (sql string, taken int) {
	columns := t.touched(moves)
	if columns == nil {
		return "SELECT", len(moves)
	}
	var sets, keys []string
	for i := range t.Key {
		keys = append(keys, fmt.Sprintf("v.column%d", i+1))
	}
	for i, name := range qualified(s, "", t.names(columns)) {
		sets = append(sets, fmt.Sprintf("%s = v.column%d", name, len(t.Key)+i+1))
	}
	both, rows := append(t.Key[:len(t.Key):len(t.Key)], columns...), make([]string, len(moves))
	for i, m := range moves {
		rows[i] = tuple(s, t, both, append(m.Before.Pick(t.Key), m.After.Pick(columns)...))
	}
	return fmt.Sprintf("UPDATE %s AS t SET %s FROM (VALUES %s) AS v WHERE (%s) = (%s)", s.quote(t.Schema, t.Name), strings.Join(sets, ", "),
		strings.Join(rows, ", "), strings.Join(qualified(s, "t", t.names(t.Key)), ", "), strings.Join(keys, ", ")), len(moves)
}

func (s postgres) checkConstraints(ctx context.Context) error {
	_, err := s.query(ctx, "SET CONSTRAINTS ALL IMMEDIATE")
	return err
}

// withoutTriggers needs the table's owner. No other session ever sees the triggers off, since they are on
// again before the commit.
func (s postgres) withoutTriggers(ctx context.Context, t *table, update func() error) error {
	rows, err := s.query(ctx, `SELECT
			pg_catalog.string_agg(pg_catalog.format('ALTER TABLE ONLY %s DISABLE TRIGGER %I', tgrelid::pg_catalog.regclass, tgname), '; '),
			pg_catalog.string_agg(pg_catalog.format('ALTER TABLE ONLY %s ENABLE %s TRIGGER %I', tgrelid::pg_catalog.regclass,
				CASE tgenabled WHEN 'A' THEN 'ALWAYS' END, tgname), '; ')
		FROM pg_catalog.pg_trigger WHERE NOT tgisinternal AND tgenabled IN ('O', 'A') AND tgrelid IN (`+s.family(t)+")")
	if err != nil {
		return err
	}
	off, on := rows[0][0], rows[0][1]
	if off == nil {
		return update()
	}
	err = s.attempt(ctx, string(off))
	if refused, ok := errors.AsType[*refusal](err); ok && refused.code == "42501" {
		return errTriggersStay
	}
	if err == nil {
		err = update()
	}
	if err == nil {
		_, err = s.query(ctx, string(on))
	}
	return err
}
