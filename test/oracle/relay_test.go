package oracle

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/test/lab"
)

// rewriter changes the messages of one session. Each method reads a message and gives what to pass on.
type rewriter interface {
	toServer(in io.Reader) ([]byte, error)
	toProxy(in io.Reader) ([]byte, error)
}

// withoutGuard puts a relay between the proxy and the database. It makes every session and transaction
// writable, and tells the proxy that they are read-only, so the classifier stands alone.
func withoutGuard(t *testing.T, db *database) lab.Option {
	url := lab.Relay(t, db.DB, func(proxy, server net.Conn) {
		r := lab.Pick[rewriter](db.Dialect, &postgresRewriter{}, &mysqlRewriter{})
		var replies sync.WaitGroup
		replies.Go(func() { relay(server, proxy, r.toProxy) })
		relay(proxy, server, r.toServer)
		replies.Wait()
	})
	return lab.Set("connections."+lab.Connection+".upstream", url+"?sslmode=disable")
}

func relay(from, to net.Conn, next func(in io.Reader) ([]byte, error)) {
	defer to.Close()
	in, out := bufio.NewReader(from), bufio.NewWriter(to)
	for {
		passed, err := next(in)
		if err == nil {
			_, err = out.Write(passed)
		}
		if err == nil && in.Buffered() == 0 {
			err = out.Flush()
		}
		if err != nil {
			return
		}
	}
}

const postgresGuard = "default_transaction_read_only"

type postgresRewriter struct{ started bool }

func (r *postgresRewriter) toServer(in io.Reader) ([]byte, error) {
	if !r.started {
		r.started = true
		return postgresMessage(in, 0, func(_, body []byte) []byte {
			return replace(body, postgresGuard+"\x00on\x00", postgresGuard+"\x00off\x00")
		})
	}
	return postgresMessage(in, 1, func(kind, body []byte) []byte {
		if kind[0] != 'Q' && kind[0] != 'P' {
			return body
		}
		return replace(replace(body, "READ ONLY", "READ WRITE"), postgresGuard+" = on", postgresGuard+" = off")
	})
}

func (*postgresRewriter) toProxy(in io.Reader) ([]byte, error) {
	return postgresMessage(in, 1, func(kind, body []byte) []byte {
		if kind[0] != 'S' {
			return body
		}
		return replace(body, postgresGuard+"\x00off\x00", postgresGuard+"\x00on\x00")
	})
}

// postgresMessage edits the next message's body. The first of a session has no byte for its kind.
func postgresMessage(in io.Reader, kindBytes int, edit func(kind, body []byte) []byte) ([]byte, error) {
	header := make([]byte, kindBytes+4)
	if _, err := io.ReadFull(in, header); err != nil {
		return nil, err
	}
	body := make([]byte, binary.BigEndian.Uint32(header[kindBytes:])-4)
	if _, err := io.ReadFull(in, body); err != nil {
		return nil, err
	}
	body = edit(header[:kindBytes], body)
	return append(binary.BigEndian.AppendUint32(header[:kindBytes], uint32(len(body)+4)), body...), nil
}

func replace(text []byte, from, to string) []byte {
	return bytes.ReplaceAll(text, []byte(from), []byte(to))
}

// mysqlRewriter remembers whether a reply that starts with a zero is an OK packet.
type mysqlRewriter struct{ expectsOK atomic.Bool }

// The proxy changes just this word in a client's READ WRITE, whatever stands before it.
var only = regexp.MustCompile(`ONLY\b`)

// mysqlChecks gives the proxy's checks of its guard the answers of a server that enforces it.
var mysqlChecks = strings.NewReplacer(
	"@@transaction_read_only + 0", "1", "@@tx_read_only + 0", "1",
	"SHOW SESSION VARIABLES WHERE variable_name IN ('transaction_read_only', 'tx_read_only')", "SELECT 'tx_read_only', 'ON'",
	"SELECT 1 FROM writegate_no_such_table LIMIT 0 FOR UPDATE", "SIGNAL SQLSTATE '25006' SET MYSQL_ERRNO = 1792",
)

func (r *mysqlRewriter) toServer(in io.Reader) ([]byte, error) {
	seq, payload, err := mysqlPacket(in)
	if err == nil && seq == 0 {
		code := payload[0]
		r.expectsOK.Store(code != mysql.COM_STMT_PREPARE && code != mysql.COM_STMT_FETCH)
		if code == mysql.COM_QUERY || code == mysql.COM_STMT_PREPARE {
			payload = only.ReplaceAll([]byte(mysqlChecks.Replace(string(payload))), []byte("WRITE"))
		}
	}
	return mysqlFrame(seq, payload), err
}

func (r *mysqlRewriter) toProxy(in io.Reader) ([]byte, error) {
	seq, payload, err := mysqlPacket(in)
	if err == nil && (r.expectsOK.Swap(false) && payload[0] == mysql.OK_HEADER || isEOF(payload)) {
		flagReadOnly(payload)
	}
	return mysqlFrame(seq, payload), err
}
