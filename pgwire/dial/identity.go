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

// identityQuery needs no privilege, and no setting of the session changes its answer. It takes the database's OID from
// the directory of pg_class (1259), because a new backend needs twice as long for a query that names a table.
const identityQuery = `SELECT pg_catalog.concat(
		pg_catalog.reverse(pg_catalog.split_part(pg_catalog.reverse(pg_catalog.pg_relation_filepath('1259')), '/', 2)), '/',
		pg_catalog.encode(pg_catalog.timestamptz_send(pg_catalog.pg_postmaster_start_time()), 'hex')),
		pg_catalog.pg_backend_pid(), pg_catalog.pg_is_in_recovery(), pg_catalog.current_setting('server_version_num')`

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
		return Identity{}, errors.New("cannot identify the server: it answered with no row")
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
