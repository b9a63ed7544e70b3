package contention

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/config"
	"writegate/mysqlwire/dial"
)

// MySQLRole holds the privileges that show other accounts' sessions, and with them the application's SQL. Only
// the monitor's session takes the role, so agents that share its account do not have them.
const MySQLRole = "writegate_monitor"

const (
	mysqlLimits = "SELECT " + dial.ServerIdentity + ", @@global.max_connections, @@max_user_connections LIMIT 1"

	// Without PROCESS this lists only the account's own sessions.
	mysqlNameWaits = `SELECT id, user, LEFT(info, 4096), state <> 'User lock' FROM information_schema.processlist
		WHERE state LIKE 'Waiting for %lock' OR state IN ('Waiting for table flush', 'User lock') LIMIT 10000`

	// mysqlNameHolders gives each waiter with those that hold its object. It needs the Performance Schema.
	mysqlNameHolders = `SELECT DISTINCT wt.processlist_id, ht.processlist_id FROM performance_schema.metadata_locks w
		JOIN performance_schema.metadata_locks h ON h.object_type = w.object_type AND h.object_schema <=> w.object_schema
			AND h.object_name <=> w.object_name AND h.owner_thread_id <> w.owner_thread_id
		JOIN performance_schema.threads wt ON wt.thread_id = w.owner_thread_id
		JOIN performance_schema.threads ht ON ht.thread_id = h.owner_thread_id
		WHERE w.lock_status = 'PENDING' AND (w.lock_type NOT IN ('SHARED_READ', 'SHARED_WRITE') AND h.lock_status = 'GRANTED'
			OR h.lock_type IN ('EXCLUSIVE', 'SHARED_NO_READ_WRITE')
			OR w.lock_type = 'SHARED_WRITE' AND h.lock_type IN ('SHARED_NO_WRITE', 'SHARED_READ_ONLY')) LIMIT 100000`

	mariadbRowWaits = `SELECT r.trx_mysql_thread_id, p.user, b.trx_mysql_thread_id FROM information_schema.innodb_lock_waits w
		JOIN information_schema.innodb_trx r ON r.trx_id = w.requesting_trx_id
		JOIN information_schema.innodb_trx b ON b.trx_id = w.blocking_trx_id
		LEFT JOIN information_schema.processlist p ON p.id = r.trx_mysql_thread_id LIMIT 100000`
	mysqlRowWaits = `SELECT r.processlist_id, r.processlist_user, b.processlist_id FROM performance_schema.data_lock_waits w
		JOIN performance_schema.threads r ON r.thread_id = w.requesting_thread_id
		JOIN performance_schema.threads b ON b.thread_id = w.blocking_thread_id LIMIT 100000`

	mysqlRowCounters = "SHOW GLOBAL STATUS WHERE variable_name IN ('Innodb_row_lock_current_waits', 'Innodb_row_lock_waits')"
)

type mysqlSide struct {
	conn    *client.Conn
	mariadb bool
	// rowWaitsEnded is how many waits for rows had ended at the last look.
	rowWaitsEnded uint64
}

func openMySQL(ctx context.Context, upstream config.Upstream) (side, string, error) {
	conn, err := dial.Connect(ctx, upstream)
	if err != nil {
		return nil, "", err
	}
	s := &mysqlSide{conn: conn, mariadb: strings.Contains(conn.GetServerVersion(), "MariaDB")}
	var server string
	err = s.use(ctx, func() error {
		if _, err := conn.Execute("SET NAMES utf8mb4, autocommit = 1, sql_big_selects = 1"); err != nil {
			return err
		}
		// An account that lacks the role may have the privileges itself.
		if _, err := conn.Execute("SET ROLE " + MySQLRole); err != nil && !refused(err) {
			return err
		}
		server, err = dial.Identify(conn)
		return err
	})
	if err != nil {
		s.close()
		return nil, "", err
	}
	return s, server, nil
}

// use runs work until ctx ends.
func (s *mysqlSide) use(ctx context.Context, work func() error) (err error) {
	socket := s.conn.Conn.Conn
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	defer func() {
		// The library indexes replies without checking their length.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the server's reply cannot be read: %v", cause)
		}
	}()
	return work()
}

func (s *mysqlSide) rows(ctx context.Context, sql string) (rows [][]string, err error) {
	err = s.use(ctx, func() error {
		result, err := s.conn.Execute(sql)
		if err != nil {
			return err
		}
		defer result.Close()
		for i := range result.RowNumber() {
			row := make([]string, result.ColumnNumber())
			for j := range row {
				cell, _ := result.GetString(i, j)
				row[j] = strings.Clone(cell)
			}
			rows = append(rows, row)
		}
		return nil
	})
	return rows, err
}

// refused reports whether the server itself turned a query down, which leaves the connection usable.
func refused(err error) bool {
	_, is := errors.AsType[*mysql.MyError](err)
	return is
}

func (s *mysqlSide) limits(ctx context.Context) (Limits, error) {
	return limitsOf(s.rows(ctx, mysqlLimits))
}

func (s *mysqlSide) waits(ctx context.Context) (waits []Wait, unseen, err error) {
	if waits, err = s.nameWaits(ctx); err != nil {
		return nil, nil, err
	}
	query, privilege := mysqlRowWaits, "PROCESS, and SELECT on performance_schema"
	if s.mariadb {
		query, privilege = mariadbRowWaits, "PROCESS"
	}
	rows, err := s.rows(ctx, query)
	if refused(err) {
		unseen = fmt.Errorf("grant the account the role %s, with %s: %w", MySQLRole, privilege, err)
		counted, err := s.countedRowWaits(ctx)
		return append(waits, counted...), unseen, err
	}
	for _, row := range rows {
		waits = append(waits, Wait{Backend: number(row[0]), User: row[1], Blockers: []uint64{number(row[2])}})
	}
	return waits, nil, err
}

func (s *mysqlSide) nameWaits(ctx context.Context) (waits []Wait, err error) {
	rows, err := s.rows(ctx, mysqlNameWaits)
	if len(rows) == 0 {
		return nil, err
	}
	holders, err := s.rows(ctx, mysqlNameHolders)
	if err != nil && !refused(err) {
		return nil, err
	}
	blockers := map[string][]uint64{}
	for _, pair := range holders {
		blockers[pair[0]] = append(blockers[pair[0]], number(pair[1]))
	}
	for _, row := range rows {
		wait := Wait{Backend: number(row[0]), User: row[1], Blockers: blockers[row[0]], Queues: row[3] == "1"}
		if wait.Blockers == nil {
			wait.Unnamed, wait.SQL = NameLock, row[2]
		}
		waits = append(waits, wait)
	}
	return waits, nil
}

// countedRowWaits goes by the counters that any account may read. It reports a wait only if none has ended
// since the last look, so that a run of short waits does not pass for one long one.
func (s *mysqlSide) countedRowWaits(ctx context.Context) ([]Wait, error) {
	rows, err := s.rows(ctx, mysqlRowCounters)
	var current, begun uint64
	for _, row := range rows {
		if strings.EqualFold(row[0], "Innodb_row_lock_waits") {
			begun = number(row[1])
		} else {
			current = min(number(row[1]), 1000)
		}
	}
	before := s.rowWaitsEnded
	s.rowWaitsEnded = begun - current
	if s.rowWaitsEnded != before {
		return nil, err
	}
	return slices.Repeat([]Wait{{Unnamed: RowLock}}, int(current)), err
}

// held gives nothing, since MariaDB lists only the locks that someone waits for.
func (*mysqlSide) held(context.Context, uint64) ([]string, error) { return nil, nil }

func (s *mysqlSide) close() {
	_ = s.conn.Quit()
	_ = s.conn.Close()
}
