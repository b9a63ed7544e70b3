package lab

import (
	"context"
	"database/sql"
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/testdb"
)

// Statements that many tests use.
const (
	InsertNote      = "INSERT INTO notes (body) VALUES ('x')"
	InsertBoundNote = "INSERT INTO notes (body) VALUES ($1)"
	CountNotes      = "SELECT count(*) FROM notes"
	// DisguisedWrite is wrongly vouched for, so only the second guard stops it.
	DisguisedWrite = "SELECT vouched_note('disguised')"
)

// Session is one session of pgx or go-sql-driver. Values travel apart from the SQL, whose
// placeholders are $1, $2 and so on, in order, in either dialect.
type Session struct {
	Conn *sql.Conn

	dialect classify.Dialect
	ctx     context.Context
	close   func()
}

// Connect logs in through the proxy as Agent.
func (p *Proxy) Connect(t testing.TB) *Session {
	t.Helper()
	return Connect(t, p.URL(Agent))
}

// Connect logs in to a URL, whose query may hold the driver's options, until the test ends.
func Connect(t testing.TB, url string) *Session {
	t.Helper()
	session, err := TryConnect(t, url)
	require.NoError(t, err)
	return session
}

// WithQuery adds the driver's options to a URL.
func WithQuery(url, query string) string {
	base, _, _ := strings.Cut(url, "?")
	return base + "?" + query
}

// TryConnect is Connect for a login that may fail.
func TryConnect(t testing.TB, url string) (*Session, error) {
	pool, err := testdb.Open(url)
	if err != nil {
		return nil, err
	}
	login, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	conn, err := pool.Conn(login)
	if err != nil {
		pool.Close()
		return nil, err
	}
	ctx, abandon := context.WithCancel(t.Context())
	scheme, _, _ := strings.Cut(url, ":")
	s := &Session{Conn: conn, dialect: classify.Dialect(scheme), ctx: ctx, close: func() {
		abandon()
		conn.Close()
		pool.Close()
	}}
	t.Cleanup(s.close)
	return s, nil
}

// Close ends the session, even in the middle of a call.
func (s *Session) Close() { s.close() }

var placeholder = regexp.MustCompile(`\$\d+`)

func (s *Session) spell(query string, args []any) string {
	if s.dialect == classify.MySQL && len(args) > 0 {
		return placeholder.ReplaceAllString(query, "?")
	}
	return query
}

// Query runs a query that must succeed, and returns its rows as text, with "NULL" for a null.
func (s *Session) Query(t testing.TB, query string, args ...any) [][]string {
	t.Helper()
	ctx, cancel := context.WithTimeout(s.ctx, Patience)
	defer cancel()
	rows, err := s.Conn.QueryContext(ctx, s.spell(query, args), args...)
	require.NoError(t, err, query)
	table, err := testdb.Text(rows)
	require.NoError(t, err, query)
	return table
}

// Value is Query for one row of one column.
func (s *Session) Value(t testing.TB, query string, args ...any) string {
	t.Helper()
	rows := s.Query(t, query, args...)
	require.Len(t, rows, 1, query)
	require.Len(t, rows[0], 1, query)
	return rows[0][0]
}

// Exec runs a statement that must succeed with no card, and returns the count of rows affected.
func (s *Session) Exec(t testing.TB, query string, args ...any) int64 {
	t.Helper()
	return s.Go(query, args...).Succeeds(t)
}

// Go sends a statement and leaves it running, or waiting for approval.
func (s *Session) Go(query string, args ...any) *Call {
	return Go(func() (int64, error) {
		result, err := s.Conn.ExecContext(s.ctx, s.spell(query, args), args...)
		if err != nil {
			return 0, err
		}
		return result.RowsAffected()
	})
}

// Call is a driver's call in progress.
type Call struct {
	done chan struct{}
	rows int64
	err  error
}

// Go makes any driver's call in the background. It returns a count of rows.
func Go(call func() (int64, error)) *Call {
	c := &Call{done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.rows, c.err = call()
	}()
	return c
}

// Done reports whether the call has returned.
func (c *Call) Done() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// Wait waits for the call's result.
func (c *Call) Wait(t testing.TB) (int64, error) {
	t.Helper()
	select {
	case <-c.done:
	case <-time.After(Patience):
		require.FailNow(t, "the call did not return")
	}
	return c.rows, c.err
}

// Succeeds waits for a call that must succeed, and returns its count.
func (c *Call) Succeeds(t testing.TB) int64 {
	t.Helper()
	rows, err := c.Wait(t)
	require.NoError(t, err)
	return rows
}

// Fails waits for a call that must fail, for any reason.
func (c *Call) Fails(t testing.TB) error {
	t.Helper()
	_, err := c.Wait(t)
	require.Error(t, err)
	return err
}

// Denied waits for a call that the proxy itself must deny with the code, and returns the message.
func (c *Call) Denied(t testing.TB, code engine.Code) string {
	t.Helper()
	return Denied(t, c.Fails(t), code)
}

// Denied requires an error of pgx or go-sql-driver to be the proxy's own, and returns its message.
func Denied(t testing.TB, err error, code engine.Code) (message string) {
	t.Helper()
	if denial, ok := errors.AsType[*mysql.MySQLError](err); ok {
		require.Equal(t, code.MySQL, denial.Number, denial.Message)
		message = denial.Message
	} else if denial, ok := errors.AsType[*pgconn.PgError](err); ok {
		require.Equal(t, code.SQLState, denial.Code, denial.Message)
		message = denial.Message
	}
	require.True(t, strings.HasPrefix(message, "writegate:"), "not the proxy's own error: %v", err)
	return message
}
