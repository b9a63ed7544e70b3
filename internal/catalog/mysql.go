package catalog

import (
	"cmp"
	"context"
	"fmt"

	"github.com/go-mysql-org/go-mysql/client"

	"writegate/classify/mysql"
	"writegate/internal/config"
	mysqldial "writegate/mysqlwire/dial"
)

// mysqlSource loads the catalog of MySQL or MariaDB, in a read-only session of its own.
type mysqlSource struct {
	upstream config.Upstream
	conn     *client.Conn
	server   mysql.Server
	reader   mysqlReader
	defined  definitionCount
	// pin, if not nil, is the only server that the session may be on.
	pin *pin
}

// catalog reads a fresh copy, with up to readAttempts tries.
func (s *mysqlSource) catalog(ctx context.Context) (catalog *mysql.Catalog, err error) {
	for range readAttempts {
		connected := false
		err = s.use(ctx, func(conn *client.Conn) (err error) {
			connected = true
			s.defined.read(conn)
			catalog, err = s.reader.read(conn, s.server, s.upstream.Database)
			return err
		})
		if err == nil || !connected || ctx.Err() != nil {
			break
		}
	}
	return catalog, err
}

// use runs work in the session, which it opens if need be and closes if work fails or ctx ends.
func (s *mysqlSource) use(ctx context.Context, work func(*client.Conn) error) (err error) {
	fresh := s.conn == nil
	if fresh {
		if s.conn, err = mysqldial.Connect(ctx, s.upstream); err != nil {
			return err
		}
	}
	socket := s.conn.Conn.Conn
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	defer func() {
		// The library indexes replies without checking their length.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the server's reply cannot be read: %v", cause)
		}
		if !stop() {
			err = ctx.Err()
		}
		if err != nil {
			_ = socket.Close()
			s.conn = nil
		}
	}()
	if fresh {
		s.defined = definitionCount{} // the server may have restarted
		if err := s.pin.check(mysqldial.Identify(s.conn)); err != nil {
			return err
		}
		if err := s.prepare(); err != nil {
			return err
		}
	}
	return work(s.conn)
}

// prepare makes the session read-only, and undoes the server's defaults that would cut a list short
// or make it wait for locks. MySQL's shortest wait is a second; only SHOW CREATE waits there.
func (s *mysqlSource) prepare() error {
	if _, err := s.conn.Execute("SET SESSION TRANSACTION READ ONLY"); err != nil {
		return fmt.Errorf("cannot make the session read-only: %w", err)
	}
	// The mode goes first and alone: a strict one refuses a value that the server has to round, and
	// under EMPTY_STRING_IS_NULL an empty string is no mode.
	for _, sql := range []string{
		"SET sql_mode = 0",
		"SET NAMES utf8mb4, autocommit = 1, lock_wait_timeout = 0, sql_select_limit = 18446744073709551615, sql_big_selects = 1",
	} {
		if _, err := s.conn.Execute(sql); err != nil {
			return err
		}
	}
	err := checkMySQLGuard(s.conn)
	if err == nil {
		s.server, err = identifyMySQL(s.conn)
	}
	return cmp.Or(err, checkMySQLVersion(s.server))
}

func (s *mysqlSource) close() {
	if s.conn != nil {
		_ = s.conn.Quit()
		_ = s.conn.Close()
		s.conn = nil
	}
}
