package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/config"
	"writegate/mysqlwire/dial"
)

// maxReplyBytes bounds what one session receives, because the library holds a script's results whole.
const maxReplyBytes = 64 << 20

var (
	errFull          = errors.New("the output is full")
	errReplyTooLarge = fmt.Errorf("the reply is larger than %d MiB", maxReplyBytes>>20)
)

type mysqlSession struct {
	proxy  config.Upstream
	conn   *client.Conn
	socket *limitedConn
}

type limitedConn struct {
	net.Conn
	reader io.LimitedReader
}

func (c *limitedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func connectMySQL(ctx context.Context, proxy config.Upstream, scripts bool) (_ session, err error) {
	s := &mysqlSession{proxy: proxy}
	limit := func(conn net.Conn) net.Conn {
		s.socket = &limitedConn{Conn: conn, reader: io.LimitedReader{R: conn, N: maxReplyBytes}}
		return s.socket
	}
	s.conn, err = dial.ConnectThrough(ctx, proxy, limit, func(conn *client.Conn) error {
		if !scripts {
			return nil
		}
		return errors.Join(conn.SetCapability(mysql.CLIENT_MULTI_STATEMENTS), conn.SetCapability(mysql.CLIENT_MULTI_RESULTS))
	})
	return s, err
}

func (s *mysqlSession) query(ctx context.Context, out *Output, sql string, args ...string) error {
	return s.run(ctx, func() error {
		if len(args) > 0 {
			values := make([]any, len(args))
			for i, arg := range args {
				values[i] = arg
			}
			result, err := s.conn.Execute(sql, values...)
			if err == nil {
				addResult(out, result)
			}
			return err
		}
		err := s.conn.ExecuteSelectStreaming(sql, new(mysql.Result), func(row []mysql.FieldValue) error {
			if !out.add(rowText(row)) {
				return errFull
			}
			return nil
		}, func(result *mysql.Result) error {
			out.begin(fieldNames(result))
			return nil
		})
		if out.Cut {
			s.interrupt()
			return nil
		}
		return err
	})
}

func (s *mysqlSession) script(ctx context.Context, out *Output, sql string) (open bool, err error) {
	err = s.run(ctx, func() error {
		var failure error
		_, err := s.conn.ExecuteMultiple(sql, func(result *mysql.Result, err error) {
			failure = err
			if err == nil {
				addResult(out, result)
			}
		})
		return errors.Join(failure, err)
	})
	return s.conn.IsInTransaction(), err
}

// run makes a call of the library, which heeds no context.
func (s *mysqlSession) run(ctx context.Context, call func() error) error {
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		s.interrupt()
	})
	err := call()
	if !stop() {
		<-interrupted
		if err != nil {
			return ctx.Err()
		}
	}
	if sent, ok := errors.AsType[*mysql.MyError](err); ok {
		return &Error{SQLState: sent.State, Message: spell([]byte(sent.Message))}
	}
	if err != nil && s.socket.reader.N <= 0 {
		return errReplyTooLarge
	}
	return err
}

// interrupt stops the running statement, which a closed socket alone may not, and breaks the session.
func (s *mysqlSession) interrupt() {
	defer s.socket.Close()
	ctx, done := context.WithTimeout(context.Background(), partingTime)
	defer done()
	killer, err := dial.Connect(ctx, s.proxy)
	if err != nil {
		return
	}
	defer killer.Close()
	deadline, _ := ctx.Deadline()
	_ = killer.SetDeadline(deadline)
	_, _ = killer.Execute(fmt.Sprintf("KILL QUERY %d", s.conn.GetConnectionID()))
}

func (s *mysqlSession) close() {
	_ = s.conn.Quit()
	_ = s.socket.Close()
}

func addResult(out *Output, result *mysql.Result) {
	columns := fieldNames(result)
	out.begin(columns)
	if len(columns) > 0 {
		for _, row := range result.Values {
			out.add(rowText(row))
		}
		return
	}
	out.last().Summary = fmt.Sprintf("rows affected: %d", result.AffectedRows)
	if result.InsertId != 0 {
		out.last().Summary += fmt.Sprintf(", insert id: %d", result.InsertId)
	}
	if result.Warnings != 0 {
		out.last().Summary += fmt.Sprintf(", warnings: %d", result.Warnings)
	}
}

func fieldNames(result *mysql.Result) (names []string) {
	if result.Resultset == nil {
		return nil
	}
	for _, field := range result.Fields {
		names = append(names, string(field.Name))
	}
	return names
}

func rowText(row []mysql.FieldValue) [][]byte {
	values := make([][]byte, len(row))
	for i := range row {
		switch value := row[i].Value().(type) {
		case nil:
		case []byte:
			values[i] = append([]byte{}, value...)
		default:
			values[i] = fmt.Append(nil, value)
		}
	}
	return values
}
