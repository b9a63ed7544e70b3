package contention

import (
	"context"
	"fmt"
	"strings"
	"time"

	"writegate/internal/config"
	"writegate/pgwire/dial"
)

// None of these needs a privilege.
const (
	postgresLimits = `SELECT extract(epoch FROM pg_postmaster_start_time()),
		least(current_setting('max_connections')::int,
			(SELECT nullif(datconnlimit, -1) FROM pg_database WHERE datname = current_database())),
		(SELECT rolconnlimit FROM pg_roles WHERE rolname = session_user)`

	// The session that reads the catalog is the proxy's own, and gives up by itself.
	postgresWaits = `SELECT l.pid, a.usename, array_to_string(pg_blocking_pids(l.pid), ' '),
		l.locktype = 'relation' AND l.mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')
		FROM pg_locks l LEFT JOIN pg_stat_activity a ON a.pid = l.pid
		WHERE NOT l.granted AND (a.usename = session_user AND a.application_name LIKE '% catalog') IS NOT TRUE`

	postgresHeld = `SELECT CASE
			WHEN bool_or(mode = 'AccessExclusiveLock') THEN 'all of ' || relname || ', against reads and writes'
			WHEN bool_or(mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock')) THEN 'all of ' || relname || ', against writes'
			ELSE 'rows of ' || relname END
		FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
		WHERE pid = %[1]d AND granted AND mode <> 'AccessShareLock' AND relkind IN ('r', 'p', 'v', 'm', 'f')
			AND relnamespace <> 'pg_catalog'::regnamespace
		GROUP BY c.oid, relname
		UNION ALL SELECT DISTINCT 'an advisory lock' FROM pg_locks WHERE pid = %[1]d AND granted AND locktype = 'advisory'
		ORDER BY 1`
)

type postgresSide struct{ conn *dial.Session }

func openPostgres(ctx context.Context, upstream config.Upstream) (side, string, error) {
	conn, err := dial.Connect(ctx, upstream, dial.Options{Optional: map[string]string{
		"client_encoding": "UTF8", "application_name": "writegate monitor",
	}})
	if err != nil {
		return nil, "", err
	}
	return postgresSide{conn}, conn.Server, nil
}

// rows runs a query where no name of a user's can stand in for the catalog's, and leaves no setting behind.
func (s postgresSide) rows(ctx context.Context, sql string) (rows [][]string, err error) {
	results, err := s.conn.Exec(ctx, "BEGIN READ ONLY; SET LOCAL search_path = pg_catalog, pg_temp; "+sql+"; COMMIT").ReadAll()
	if err != nil {
		return nil, err
	}
	for _, result := range results {
		for _, cells := range result.Rows {
			row := make([]string, len(cells))
			for i, cell := range cells {
				row[i] = string(cell)
			}
			rows = append(rows, row)
		}
	}
	return rows, nil
}

func (s postgresSide) limits(ctx context.Context) (Limits, error) {
	return limitsOf(s.rows(ctx, postgresLimits))
}

func (s postgresSide) waits(ctx context.Context) (waits []Wait, unseen, err error) {
	rows, err := s.rows(ctx, postgresWaits)
	for _, row := range rows {
		wait := Wait{Backend: number(row[0]), User: row[1], Queues: row[3] == "t"}
		for blocker := range strings.FieldsSeq(row[2]) {
			wait.Blockers = append(wait.Blockers, number(blocker))
		}
		waits = append(waits, wait)
	}
	return waits, nil, err
}

func (s postgresSide) held(ctx context.Context, backend uint64) (locks []string, err error) {
	rows, err := s.rows(ctx, fmt.Sprintf(postgresHeld, backend))
	for _, row := range rows {
		locks = append(locks, row[0])
	}
	return locks, err
}

func (s postgresSide) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	s.conn.Leave(ctx)
}
