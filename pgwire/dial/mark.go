package dial

import (
	"context"
	"errors"
)

// markQuery's answer changes with every commit of a write anywhere on the server, and so with any change to a
// password, a role or a default. It also changes with a reload, a restart and a promotion.
const markQuery = `SELECT pg_catalog.concat_ws(' ', pg_catalog.pg_current_snapshot(), pg_catalog.pg_is_in_recovery(),
	pg_catalog.encode(pg_catalog.timestamptz_send(pg_catalog.pg_conf_load_time()), 'hex'))`

// Mark gives a text that is the same at two moments only if a login at either would have had the same result.
func (s *Session) Mark(ctx context.Context) (string, error) {
	results, err := s.Exec(ctx, markQuery).ReadAll()
	if err != nil {
		return "", err
	}
	if len(results) != 1 || len(results[0].Rows) != 1 || len(results[0].Rows[0]) != 1 {
		return "", errors.New("the server did not describe its state")
	}
	return s.Server + " " + string(results[0].Rows[0][0]), nil
}
