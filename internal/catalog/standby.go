package catalog

import (
	"context"
	"errors"

	"github.com/go-mysql-org/go-mysql/client"

	mysqldial "writegate/mysqlwire/dial"
)

var errNoSession = errors.New("the catalog has no session open")

// roleReader asks, on a source's open session, whether its server is read-only.
type roleReader interface {
	standby(ctx context.Context) (bool, error)
}

func (s *postgresSource) standby(ctx context.Context) (bool, error) {
	if s.session.conn == nil {
		return false, errNoSession
	}
	result := s.session.conn.ExecParams(ctx, "SELECT WHERE pg_catalog.pg_is_in_recovery()", nil, nil, nil, nil).Read()
	return result.CommandTag.RowsAffected() > 0, result.Err
}

func (s *mysqlSource) standby(ctx context.Context) (readOnly bool, err error) {
	if s.conn == nil {
		return false, errNoSession
	}
	err = s.use(ctx, func(conn *client.Conn) (err error) {
		readOnly, err = mysqldial.ReadOnly(conn)
		return err
	})
	return readOnly, err
}

// Standby reports whether the server was a standby, or a read-only MySQL, when last asked.
func (c *Cache) Standby() bool { return c.standby.Load() }

// AskStandby brings Standby up to date, unless a load is under way, which will.
func (c *Cache) AskStandby(ctx context.Context) {
	if c.turn.TryLock() {
		defer c.turn.Unlock()
		c.readRole(ctx)
	}
}

func (c *Cache) readRole(ctx context.Context) {
	if c.role == nil {
		return
	}
	if standby, err := c.role.standby(ctx); err == nil {
		c.standby.Store(standby)
	}
}
