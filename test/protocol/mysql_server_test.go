package protocol

import (
	"bytes"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

func TestMySQLWorksInEveryDefaultSQLMode(t *testing.T) {
	t.Parallel()
	db := testdb.Private(t, classify.MySQL, testdb.Options{})
	modes := []string{"TRADITIONAL", "ANSI,STRICT_ALL_TABLES,NO_BACKSLASH_ESCAPES,ONLY_FULL_GROUP_BY,HIGH_NOT_PRECEDENCE,PAD_CHAR_TO_FULL_LENGTH"}
	if db.MariaDB {
		modes = append(modes, "EMPTY_STRING_IS_NULL,SIMULTANEOUS_ASSIGNMENT,MYSQL323,STRICT_ALL_TABLES")
	}
	for _, mode := range modes {
		t.Run(mode, func(t *testing.T) {
			db.Exec(t, "SET GLOBAL sql_mode = '"+mode+"'")
			p := lab.StartOn(t, db)
			s := p.Connect(t)
			assert.Equal(t, db.Value(t, "SELECT @@global.sql_mode"), s.Value(t, "SELECT @@sql_mode"))
			s.Query(t, "SELECT with_tax(total) FROM paid_orders")
			p.Unlock(t)
			s.Query(t, "SHOW WRITEGATE STATUS")
			s.Exec(t, "BEGIN")
			s.Query(t, "SELECT COUNT(*) FROM orders")
			for _, write := range []string{
				"UPDATE orders SET total = total + 1, status = 'new' WHERE id <= 2",
				"UPDATE orders o JOIN customers c ON c.id = o.customer_id SET o.total = o.total + 1 WHERE o.id <= 2",
				"INSERT INTO notes (body) SELECT status FROM orders WHERE id <= 2",
				"DELETE FROM notes",
			} {
				call := s.Go(write)
				card := p.Card(t)
				lab.Until(t, "the preview", func() bool {
					card = p.Card(t)
					return card.Statements[0].Impact != nil && card.Statements[0].Impact.Sample != nil
				})
				assert.Equal(t, new(int64(2)), card.Statements[0].Impact.Rows, write)
				assert.True(t, card.Statements[0].Impact.Exact, "%s: %s", write, card.Statements[0].Impact.Note)
				p.Approve(t, card.ID)
				assert.EqualValues(t, 2, call.Succeeds(t))
			}
			s.Exec(t, "ROLLBACK")
		})
	}
}

// guardDropper passes a client's commands on. While drop is set, it makes the guard's statement do nothing.
type guardDropper struct {
	server io.Writer
	drop   *atomic.Bool
}

func (d guardDropper) Write(p []byte) (int, error) {
	const guard = "SET SESSION TRANSACTION READ ONLY"
	if d.drop.Load() {
		p = bytes.ReplaceAll(p, []byte(guard), append(bytes.Repeat([]byte(" "), len(guard)-4), "DO 0"...))
	}
	return d.server.Write(p)
}

func TestMySQLServerThatIgnoresReadOnlyGetsNoSession(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, classify.MySQL)
	var drop atomic.Bool
	relayed := *db
	relayed.URL = lab.Relay(t, db, func(proxy, server net.Conn) {
		go func() {
			_, _ = io.Copy(proxy, server)
			proxy.Close()
		}()
		_, _ = io.Copy(guardDropper{server, &drop}, proxy)
	})
	p := lab.StartOn(t, &relayed)
	early := mysqlConnect(t, p.URL(lab.Agent))

	drop.Store(true)
	_, err := mysqlDial(t, p.URL(lab.Agent))
	require.ErrorContains(t, err, "did not become read-only")

	early.ResetSequence()
	require.NoError(t, early.WritePacket([]byte{0, 0, 0, 0, mysql.COM_RESET_CONNECTION}))
	_, err = early.ReadOKPacket()
	require.ErrorContains(t, err, "did not become read-only")
	require.Error(t, early.Ping())
}

// On MySQL, an account's first login needs the password itself.
func TestMySQLFirstLoginWithAndWithoutUpstreamTLS(t *testing.T) {
	t.Parallel()
	db := testdb.Private(t, classify.MySQL, testdb.Options{TLS: true})
	for user, params := range map[string]string{
		"plain": "", "unverified": "sslmode=require", "verified": "sslrootcert=" + db.Server.CertFile,
	} {
		t.Run(user, func(t *testing.T) {
			db.Exec(t, "CREATE USER "+user+" IDENTIFIED BY '"+testdb.Password+"'; GRANT SELECT ON shop.* TO "+user)
			account := *db
			account.URL, _, _ = strings.Cut(testdb.URL(db.Dialect, user, testdb.Password, db.Server.Addr, db.Name), "?")
			account.URL += "?" + params
			cipher := lab.StartOn(t, &account).Connect(t).Query(t, "SHOW STATUS LIKE 'Ssl_cipher'")[0][1]
			assert.Equal(t, params != "", cipher != "")
		})
	}
}
