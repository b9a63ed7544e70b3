package catalog

import (
	"context"
	"strconv"

	"writegate/classify"
)

const lookupStatement = "lookup"

func (s *postgresSource) lookUp(ctx context.Context, name classify.Object) (presence, error) {
	if s.session.conn == nil {
		return notable, errNoSession
	}
	if err := s.session.prepareLookup(ctx); err != nil {
		s.session.close()
		return notable, err
	}
	values := [][]byte{append([]byte{}, name.Schema...), append([]byte{}, name.Name...), strconv.AppendBool(nil, name.Function)}
	result := s.session.conn.ExecPrepared(ctx, lookupStatement, values, nil, nil).Read()
	if result.Err != nil {
		s.session.close()
		return notable, result.Err
	}
	found := absent
	for _, row := range result.Rows {
		if found = plainTable; string(row[0]) != "t" {
			return notable, nil
		}
	}
	return found, nil
}

// prepareLookup prepares the query once for a session, since planning it takes longer than running it.
func (s *postgresSession) prepareLookup(ctx context.Context) error {
	if s.preparedOn == s.conn {
		return nil
	}
	sql, err := queries.ReadFile("sql/lookup.sql")
	if err != nil {
		return err
	}
	if err := s.exec(ctx, "SET search_path = pg_catalog, pg_temp; SET jit = off; SET plan_cache_mode = force_generic_plan"); err != nil {
		return err
	}
	if _, err := s.conn.Prepare(ctx, lookupStatement, string(sql), nil); err != nil {
		return err
	}
	s.preparedOn = s.conn
	return nil
}
