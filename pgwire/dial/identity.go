package dial

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
)

// oldestVersion is the first major version that reports changes to default_transaction_read_only.
const oldestVersion = 14

// identityQuery needs no privilege, and no setting of the session changes its answer.
const identityQuery = `SELECT pg_catalog.concat(oid, '/', pg_catalog.encode(pg_catalog.timestamptz_send(pg_catalog.pg_postmaster_start_time()), 'hex')),
		pg_catalog.pg_backend_pid(), pg_catalog.pg_is_in_recovery(), pg_catalog.current_setting('server_version_num')
		FROM pg_catalog.pg_database WHERE datname OPERATOR(pg_catalog.=) pg_catalog.current_database()`

// Identity says where a session is.
type Identity struct {
	// Server is the same for two sessions only if they are in one database of one running server. An
	// address can lead to different servers: in turn after a cutover, or at once behind a balancer.
	Server string
	// Backend is the server's own process id for the session.
	Backend uint32
	Standby bool
}

func identify(ctx context.Context, conn *pgconn.PgConn) (Identity, error) {
	results, err := conn.Exec(ctx, identityQuery).ReadAll()
	if err != nil {
		return Identity{}, fmt.Errorf("cannot identify the server: %w", err)
	}
	if len(results) != 1 || len(results[0].Rows) != 1 || len(results[0].Rows[0]) != 4 {
		return Identity{}, errors.New("cannot identify the server: pg_database does not list the session's database")
	}
	row := results[0].Rows[0]
	backend, backendErr := strconv.ParseUint(string(row[1]), 10, 32)
	version, versionErr := strconv.Atoi(string(row[3]))
	if err := errors.Join(backendErr, versionErr); err != nil {
		return Identity{}, fmt.Errorf("cannot identify the server: %w", err)
	}
	if major := version / 10000; major < oldestVersion {
		return Identity{}, fmt.Errorf("PostgreSQL %d is too old; the read-only guard needs version %d or later", major, oldestVersion)
	}
	return Identity{Server: string(row[0]), Backend: uint32(backend), Standby: string(row[2]) == "t"}, nil
}
