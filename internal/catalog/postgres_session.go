package catalog

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"time"

	"writegate/internal/config"
	pgdial "writegate/pgwire/dial"
)

//go:embed sql/*.sql
var queries embed.FS

// beginReading pins what a role's or a database's defaults could change: where names lead, and how
// definitions are printed.
const beginReading = `BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY;
	SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL standard_conforming_strings = on;
	SET LOCAL quote_all_identifiers = off; SET LOCAL jit = off;
	SET LOCAL lock_timeout = '2s'; SET LOCAL statement_timeout = '1min'`

// postgresSession is a read-only session that is opened when needed.
type postgresSession struct {
	upstream config.Upstream
	conn     *pgdial.Session
	// preparedOn is the session on which the lookup was last prepared.
	preparedOn *pgdial.Session
	// pin, if not nil, is the only server that the session may be on.
	pin *pin
}

// read runs work in one snapshot, with up to readAttempts tries.
func (s *postgresSession) read(ctx context.Context, work func() error) (err error) {
	for range readAttempts {
		if s.conn == nil {
			if err := s.connect(ctx); err != nil {
				return err
			}
		}
		if err = s.transaction(ctx, work); err == nil {
			break
		}
		s.close()
	}
	return err
}

func (s *postgresSession) transaction(ctx context.Context, work func() error) error {
	if err := s.exec(ctx, beginReading); err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	return s.exec(ctx, "COMMIT")
}

func (s *postgresSession) connect(ctx context.Context) error {
	opened, err := pgdial.Connect(ctx, s.upstream, pgdial.Options{Optional: map[string]string{
		"client_encoding": "UTF8", "application_name": cmp.Or(s.upstream.Params["application_name"], "writegate") + " catalog",
	}})
	if err != nil {
		return err
	}
	s.conn = opened
	err = s.pin.check(opened.Server, nil)
	// Such a database may hold text that is not UTF-8, which the server would refuse to send.
	if err == nil && s.conn.ParameterStatus("server_encoding") == "SQL_ASCII" {
		err = s.exec(ctx, "SET client_encoding = SQL_ASCII")
	}
	if err != nil {
		s.close()
	}
	return err
}

func (s *postgresSession) exec(ctx context.Context, sql string) error {
	return s.conn.Exec(ctx, sql).Close()
}

// selectInto decodes the rows of sql/name.sql into a slice of structs with the columns' names.
func (s *postgresSession) selectInto(ctx context.Context, rows any, name string, params ...string) error {
	sql, err := queries.ReadFile("sql/" + name + ".sql")
	if err != nil {
		return err
	}
	values := make([][]byte, len(params))
	for i, param := range params {
		values[i] = []byte(param)
	}
	result := s.conn.ExecParams(ctx, "SELECT coalesce(json_agg(q), '[]') FROM (\n"+string(sql)+") q", values, nil, nil, nil).Read()
	if result.Err != nil {
		return fmt.Errorf("reading %s: %w", name, result.Err)
	}
	return json.Unmarshal(result.Rows[0][0], rows)
}

func (s *postgresSession) close() {
	if s.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		s.conn.Leave(ctx)
		s.conn = nil
	}
}
