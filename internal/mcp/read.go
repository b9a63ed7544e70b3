package mcp

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"writegate/classify"
	"writegate/classify/mysql"
	"writegate/classify/postgres"
	"writegate/internal/agent"
	"writegate/internal/engine"
)

type readInput struct {
	SQL string `json:"sql" jsonschema:"One statement, with its values written out"`
}

func (s *server) read(ctx context.Context, in readInput) (string, error) {
	if err := checkRead(s.client.Dialect(), in.SQL); err != nil {
		return "", err
	}
	var out agent.Output
	err := s.client.Read(ctx, &out, in.SQL)
	if hasCode(err, engine.Locked) {
		return "", fmt.Errorf("nothing ran: read runs only what writegate can prove to be a read. "+
			"Leave out what may write, such as a call of a function, or send the statement to write. The refusal was: %w", err)
	}
	if err != nil {
		return "", s.explain(ctx, err)
	}
	if out.Cut {
		return out.String() + "To see the rest, select fewer columns, add a WHERE, or page with ORDER BY, LIMIT and OFFSET.", nil
	}
	return out.String(), nil
}

// checkRead words the mistakes that show without a catalog. It is agent.Client.Read that keeps a read from writing.
func checkRead(dialect classify.Dialect, sql string) error {
	classifier := postgres.New(nil, classify.Vouched{})
	if dialect == classify.MySQL {
		classifier = mysql.New(nil, classify.Vouched{})
	}
	verdict := classifier.Classify(sql, classify.Env{})
	switch {
	case verdict.Fault != nil:
		return nil
	case len(verdict.Statements) != 1:
		return fmt.Errorf("nothing ran: read takes exactly one statement, and this text has %d", len(verdict.Statements))
	case verdict.Kind != classify.Read && verdict.Kind != classify.Unknown:
		return fmt.Errorf("nothing ran: read never writes, and this statement %s. Send it to write, with a purpose", verdict.Reason)
	case verdict.Statements[0].Control != classify.NoControl:
		return errors.New("nothing ran: read takes a query. It has its own session and transaction, and status, request_access and wait are tools of their own")
	}
	return nil
}

func hasCode(err error, code engine.Code) bool {
	sent, ok := errors.AsType[*agent.Error](err)
	return ok && sent.SQLState == code.SQLState && strings.HasPrefix(sent.Message, engine.DenialPrefix)
}

// explain adds what to do next to the error of a call that is safe to repeat.
func (s *server) explain(ctx context.Context, err error) error {
	if _, sent := errors.AsType[*agent.Error](err); sent && !unreached(err) {
		return err
	}
	if ctx.Err() != nil && !unreached(err) {
		return fmt.Errorf("the call was cancelled after %s. If it was a query, make it cheaper with a narrower WHERE or a LIMIT", s.timeout)
	}
	return fmt.Errorf("%w. Nothing was changed. Try again, since each call connects anew; if it keeps failing, tell the user", err)
}

func unreached(err error) bool {
	_, ok := errors.AsType[*agent.ConnectError](err)
	return ok
}
