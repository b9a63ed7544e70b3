package contention

import (
	"context"
	"errors"
	"fmt"
	"time"

	"writegate/internal/config"
)

// End ends a session of the same account, if that is at least age old, and returns once it has gone. A
// session on a server that the address no longer leads to is out of reach, and is no error.
func End(ctx context.Context, upstream config.Upstream, server string, backend uint64, age time.Duration) error {
	m, err := Open(ctx, upstream, server)
	if errors.Is(err, errOtherServer) {
		return nil
	}
	if err != nil {
		return err
	}
	defer m.Close()
	for {
		if found, err := m.side.end(ctx, backend, age); err != nil || !found {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// A process id is used again, so a younger session is another one.
func (s postgresSide) end(ctx context.Context, backend uint64, age time.Duration) (found bool, _ error) {
	rows, err := s.rows(ctx, fmt.Sprintf(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = %d AND pid <> pg_backend_pid()
		AND usename = session_user AND backend_start < now() - make_interval(secs => %f)`, backend, age.Seconds()))
	return len(rows) > 0, err
}

// A running server gives no id twice.
func (s *mysqlSide) end(ctx context.Context, backend uint64, _ time.Duration) (found bool, _ error) {
	err := s.use(ctx, func() error {
		_, _ = s.conn.Execute(fmt.Sprintf("KILL CONNECTION %d", backend)) // it fails if the session has gone
		result, err := s.conn.Execute(fmt.Sprintf("SELECT 1 FROM information_schema.processlist WHERE id = %d LIMIT 1", backend))
		found = err == nil && result.RowNumber() > 0
		return err
	})
	return found, err
}
