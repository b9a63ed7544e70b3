// Package agent is an ordinary client of the proxy, with an agent's DSN and no other privilege.
// The commands mcp and request are built on it.
package agent

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"writegate/classify"
	"writegate/internal/config"
)

// Client logs in anew for each call. So calls may overlap, none leaves a setting or a transaction to
// the next, and a restart of the proxy needs no recovery.
type Client struct {
	proxy config.Upstream
	// isProxy is set once the DSN is known to lead to writegate, and not straight to a database.
	isProxy atomic.Bool
}

// New checks a DSN. It does not connect.
func New(dsn string) (*Client, error) {
	proxy, err := config.ParseUpstream(dsn)
	if err != nil {
		return nil, err
	}
	return &Client{proxy: proxy}, nil
}

// Dialect is that of the DSN.
func (c *Client) Dialect() classify.Dialect { return c.proxy.Dialect }

// Error is an error that the proxy or the database sent.
type Error struct {
	SQLState, Message string
}

func (e *Error) Error() string { return fmt.Sprintf("%s (SQLSTATE %s)", e.Message, e.SQLState) }

// ConnectError says that a call failed before its SQL was sent.
type ConnectError struct{ Err error }

func (e *ConnectError) Error() string { return "cannot connect to writegate: " + e.Err.Error() }
func (e *ConnectError) Unwrap() error { return e.Err }

// ErrLeftOpen is returned for a script that began a transaction and did not end it.
var ErrLeftOpen = errors.New("the SQL began a transaction and did not commit it, so that transaction was rolled back")

// session is one login. The end of a call's context cancels its statement, and breaks the session.
type session interface {
	// query runs one statement, and stops reading once the output is full. It is then broken.
	query(ctx context.Context, out *Output, sql string, args ...string) error
	// script runs any number of statements to their end, and reports whether a transaction is left open.
	script(ctx context.Context, out *Output, sql string) (open bool, err error)
	close()
}

func (c *Client) connect(ctx context.Context, scripts bool) (s session, err error) {
	if c.Dialect() == classify.Postgres {
		s, err = connectPostgres(ctx, c.proxy)
	} else {
		s, err = connectMySQL(ctx, c.proxy, scripts)
	}
	if err != nil {
		return nil, &ConnectError{err}
	}
	if !c.isProxy.Load() {
		if err := s.query(ctx, new(Output), c.statusSQL()); err != nil {
			s.close()
			return nil, &ConnectError{fmt.Errorf("%s does not answer as the proxy does; the DSN must not lead straight to a database: %w", c.proxy, err)}
		}
		c.isProxy.Store(true)
	}
	return s, nil
}

func (c *Client) statusSQL() string {
	if c.Dialect() == classify.Postgres {
		return "SHOW writegate.status"
	}
	return "SHOW WRITEGATE STATUS"
}

// Read runs one statement in a read-only transaction, where the proxy refuses a write in every mode.
// Neither protocol takes a second statement here, so the text cannot leave that transaction and go on.
func (c *Client) Read(ctx context.Context, out *Output, sql string, args ...string) error {
	s, err := c.connect(ctx, false)
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.query(ctx, new(Output), "START TRANSACTION READ ONLY"); err != nil {
		return err
	}
	return s.query(ctx, out, sql, args...)
}

// Write runs a script. After an error, out has the results of the statements before it.
func (c *Client) Write(ctx context.Context, out *Output, sql string) error {
	s, err := c.connect(ctx, true)
	if err != nil {
		return err
	}
	defer s.close()
	open, err := s.script(ctx, out, sql)
	if err == nil && open {
		return ErrLeftOpen
	}
	return err
}

// Status gives the row of the proxy's status, by column.
func (c *Client) Status(ctx context.Context) (map[string]string, error) {
	return c.ask(ctx, c.statusSQL())
}

// Decision is the state of a request.
type Decision struct {
	ID, Status string
	// Reason is the operator's or the proxy's, and may be empty.
	Reason string
}

// Request asks for access, with a plan unless that is empty. It does not wait.
func (c *Client) Request(ctx context.Context, purpose, plan string) (Decision, error) {
	args := []string{purpose}
	if plan != "" {
		args = append(args, plan)
	}
	row, err := c.ask(ctx, "SELECT writegate.request("+c.placeholders(len(args))+")", args...)
	return Decision{ID: row["id"], Status: row["status"]}, err
}

// Wait returns when a request is decided, or else at the end of the proxy's hold.
func (c *Client) Wait(ctx context.Context, id string) (Decision, error) {
	row, err := c.ask(ctx, "SELECT writegate.wait("+c.placeholders(1)+")", id)
	return Decision{ID: id, Status: row["status"], Reason: row["reason"]}, err
}

func (c *Client) placeholders(n int) string {
	if c.Dialect() == classify.Postgres {
		return [...]string{1: "$1", 2: "$1, $2"}[n]
	}
	return [...]string{1: "?", 2: "?, ?"}[n]
}

// ask runs a statement that the proxy itself answers, with one row.
func (c *Client) ask(ctx context.Context, sql string, args ...string) (map[string]string, error) {
	s, err := c.connect(ctx, false)
	if err != nil {
		return nil, err
	}
	defer s.close()
	var out Output
	if err := s.query(ctx, &out, sql, args...); err != nil {
		return nil, err
	}
	if len(out.Results) != 1 || len(out.Results[0].Rows) != 1 {
		return nil, fmt.Errorf("%s did not give one row", sql)
	}
	row := map[string]string{}
	for i, value := range out.Results[0].Rows[0] {
		if value != nil {
			row[out.Results[0].Columns[i]] = *value
		}
	}
	return row, nil
}
