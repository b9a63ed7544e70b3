package config

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/jackc/pgx/v5/pgconn"
)

// An address can lead to different servers: in turn after a cutover, or at once behind a balancer.
// These queries give a text that is the same for two sessions only if they are on one running
// server. Neither needs a privilege, and no setting of the session changes the text.
const (
	identifyPostgres = `SELECT pg_catalog.concat(oid, '/', pg_catalog.encode(pg_catalog.timestamptz_send(pg_catalog.pg_postmaster_start_time()), 'hex'))
		FROM pg_catalog.pg_database WHERE datname OPERATOR(pg_catalog.=) pg_catalog.current_database()`
	// The upper bits of UUID_SHORT() hold the time at which the server started.
	identifyMySQL = `SELECT CONCAT_WS('/', HEX(@@hostname), @@port, HEX(@@datadir), UUID_SHORT() >> 24) LIMIT 1`
)

// IdentifyPostgres names the running server and the database that a session is on.
func IdentifyPostgres(ctx context.Context, conn *pgconn.PgConn) (string, error) {
	results, err := conn.Exec(ctx, identifyPostgres).ReadAll()
	if err != nil {
		return "", fmt.Errorf("cannot identify the server: %w", err)
	}
	if len(results) != 1 || len(results[0].Rows) != 1 || len(results[0].Rows[0]) != 1 {
		return "", errors.New("cannot identify the server: pg_database does not list the session's database")
	}
	return string(results[0].Rows[0][0]), nil
}

// IdentifyMySQL names the running server that a session is on.
func IdentifyMySQL(conn *client.Conn) (string, error) {
	result, err := conn.Execute(identifyMySQL)
	if err != nil {
		return "", fmt.Errorf("cannot identify the server: %w", err)
	}
	defer result.Close()
	if result.Resultset == nil || len(result.Values) != 1 || len(result.Values[0]) != 1 {
		return "", errors.New("cannot identify the server: it answered with no row")
	}
	return string(result.Values[0][0].AsString()), nil
}
