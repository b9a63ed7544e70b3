package catalog

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
)

// Doubt notes that code has run, from began on, which may have defined something. Settle or the next load
// ends the doubt.
func (c *Cache) Doubt(began time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.InDoubt() || began.Before(c.doubtedFrom) {
		c.doubtedFrom = began
	}
	c.doubts.Add(1)
}

// Doubts counts the calls of Doubt.
func (c *Cache) Doubts() uint64 { return c.doubts.Load() }

// InDoubt reports whether a doubt has yet to be settled.
func (c *Cache) InDoubt() bool { return c.doubts.Load() != c.settled.Load() }

// Settle is Refresh for a cache that is in doubt. It needs no load if the server shows that nothing was defined.
func (c *Cache) Settle(ctx context.Context) error {
	if c.counter == nil {
		return c.Refresh(ctx)
	}
	return c.refreshUnless(ctx, func() bool {
		c.mu.Lock()
		doubts, from := c.doubts.Load(), c.doubtedFrom
		c.mu.Unlock()
		if c.counter.definedSince(ctx, from) {
			return false
		}
		c.settled.Store(doubts)
		return true
	})
}

// definitionCount is a MySQL server's counts of the statements that change its catalog, including those inside
// stored code. The counts have stood still since the time that it has.
type definitionCount struct {
	counts string
	since  time.Time
}

var definingCounter = regexp.MustCompile(`^Com_(create|alter|drop|rename|grant|revoke|install|uninstall|import|flush)`)

// read leaves counts empty if the server does not give them.
func (d *definitionCount) read(conn *client.Conn) {
	rows, _ := mysqlRows(conn, `SHOW GLOBAL STATUS LIKE 'Com\_%'`)
	rows = slices.DeleteFunc(rows, func(row []string) bool {
		return !definingCounter.MatchString(row[0]) || strings.Contains(row[0], "temporary")
	})
	if counts := strings.Join(slices.Concat(rows...), " "); counts != d.counts {
		d.counts, d.since = counts, time.Now()
	}
}

// definedSince reports whether a statement that changes the catalog may have started after a time.
func (s *mysqlSource) definedSince(ctx context.Context, from time.Time) bool {
	if s.conn == nil {
		return true
	}
	err := s.use(ctx, func(conn *client.Conn) error {
		s.defined.read(conn)
		return nil
	})
	return err != nil || s.defined.counts == "" || !s.defined.since.Before(from)
}
