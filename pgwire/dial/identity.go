package dial

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
)

// An address can lead to different servers: in turn after a cutover, or at once behind a balancer.
// identify gives a text that is the same for two sessions only if they are on one running server.
// It needs no privilege, and no setting of the session changes the text.
const identify = `SELECT pg_catalog.concat(oid, '/', pg_catalog.encode(pg_catalog.timestamptz_send(pg_catalog.pg_postmaster_start_time()), 'hex'))
		FROM pg_catalog.pg_database WHERE datname OPERATOR(pg_catalog.=) pg_catalog.current_database()`

// Identify names the running server and the database that a session is on.
func Identify(ctx context.Context, conn *pgconn.PgConn) (string, error) {
	results, err := conn.Exec(ctx, identify).ReadAll()
	if err != nil {
		return "", fmt.Errorf("cannot identify the server: %w", err)
	}
	if len(results) != 1 || len(results[0].Rows) != 1 || len(results[0].Rows[0]) != 1 {
		return "", errors.New("cannot identify the server: pg_database does not list the session's database")
	}
	return string(results[0].Rows[0][0]), nil
}
