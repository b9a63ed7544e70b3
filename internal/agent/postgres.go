package agent

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"writegate/internal/config"
	"writegate/pgwire/dial"
)

// partingTime bounds a cancel request and a goodbye.
const partingTime = 2 * time.Second

type postgresSession struct{ conn *pgconn.PgConn }

func connectPostgres(ctx context.Context, proxy config.Upstream) (session, error) {
	s := &postgresSession{}
	return s, proxy.LogIn(ctx, func(ctx context.Context, host config.Upstream) error {
		login, err := dial.Config(host)
		if err != nil {
			return err
		}
		login.RuntimeParams["client_encoding"] = "UTF8"
		s.conn, err = pgconn.ConnectConfig(ctx, login)
		return err
	})
}

func (s *postgresSession) query(ctx context.Context, out *Output, sql string, args ...string) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	values := make([][]byte, len(args))
	for i, arg := range args {
		values[i] = []byte(arg)
	}
	result := s.conn.ExecParams(ctx, sql, values, nil, nil, nil)
	out.begin(columnNames(result))
	for result.NextRow() {
		if !out.add(result.Values()) {
			stop()
			_, _ = result.Close()
			return nil
		}
	}
	_, err := result.Close()
	return postgresError(err)
}

func (s *postgresSession) script(ctx context.Context, out *Output, sql string) (open bool, err error) {
	results := s.conn.Exec(ctx, sql)
	for results.NextResult() {
		result := results.ResultReader()
		out.begin(columnNames(result))
		for result.NextRow() {
			out.add(result.Values())
		}
		if tag, err := result.Close(); err == nil {
			out.last().Summary = tag.String()
		}
	}
	err = results.Close()
	return s.conn.TxStatus() != 'I', postgresError(err)
}

func (s *postgresSession) close() {
	ctx, done := context.WithTimeout(context.Background(), partingTime)
	defer done()
	_ = s.conn.Close(ctx)
	// pgconn sends a broken session's cancel request in the background.
	select {
	case <-s.conn.CleanupDone():
	case <-ctx.Done():
	}
}

func columnNames(result *pgconn.ResultReader) (names []string) {
	for _, field := range result.FieldDescriptions() {
		names = append(names, field.Name)
	}
	return names
}

func postgresError(err error) error {
	sent, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	message := sent.Message
	if sent.Detail != "" {
		message += "\nDetail: " + sent.Detail
	}
	if sent.Hint != "" {
		message += "\nHint: " + sent.Hint
	}
	return &Error{SQLState: sent.Code, Message: spell([]byte(message))}
}
