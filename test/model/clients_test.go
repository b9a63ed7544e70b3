package model

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/test/lab"
)

// reply is what a client was told about one batch.
type reply struct {
	// tags has an element for each statement that succeeded. MySQL's are all "OK".
	tags []string
	// failure is the message of the error that ended the batch.
	failure string
	// inBlock is the transaction status afterwards, or nil if the client got none.
	inBlock *bool
	// aborted says that PostgreSQL has undone the block, back to its newest savepoint.
	aborted bool
	// lost says that the connection ended before the reply did.
	lost bool
}

func (r reply) String() string {
	text := fmt.Sprint(r.tags)
	if r.failure != "" {
		text += fmt.Sprintf(" error %q", r.failure)
	}
	if r.inBlock != nil && *r.inBlock {
		text += " in a transaction"
	}
	if r.lost {
		text += " connection lost"
	}
	return text
}

// driver speaks a protocol closely enough to see each statement's own reply.
type driver interface {
	// send gives a reply for each batch.
	send(request) []reply
}

// connect also gives the socket, which another goroutine may close in the middle of a send.
func connect(t testing.TB, p *lab.Proxy) (driver, net.Conn) {
	t.Helper()
	if p.DB.Dialect == classify.Postgres {
		conn, err := pgconn.Connect(t.Context(), p.URL(lab.Agent))
		require.NoError(t, err)
		hijacked, err := conn.Hijack()
		require.NoError(t, err)
		return postgresDriver{hijacked.Frontend}, hijacked.Conn
	}
	conn, err := client.ConnectWithContext(t.Context(), p.Addr, lab.Agent, lab.Password, p.DB.Name, lab.Patience, func(c *client.Conn) error {
		return errors.Join(c.SetCapability(mysql.CLIENT_MULTI_STATEMENTS), c.SetCapability(mysql.CLIENT_MULTI_RESULTS))
	})
	require.NoError(t, err)
	return mysqlDriver{conn}, conn.Conn.Conn
}

type postgresDriver struct{ frontend *pgproto3.Frontend }

func (d postgresDriver) send(r request) []reply {
	for _, b := range r.batches {
		if r.form == asText {
			d.frontend.Send(&pgproto3.Query{String: b.String()})
			continue
		}
		for _, s := range b {
			bind := &pgproto3.Bind{}
			if s.write != nil {
				bind.Parameters = [][]byte{[]byte(strconv.Itoa(s.write.number))}
			}
			d.frontend.Send(&pgproto3.Parse{Query: s.sql("$1")})
			d.frontend.Send(bind)
			d.frontend.Send(&pgproto3.Execute{})
		}
		d.frontend.Send(&pgproto3.Sync{})
	}
	_ = d.frontend.Flush() // A broken connection shows in the replies.
	replies := make([]reply, len(r.batches))
	for i := range replies {
		replies[i] = d.receive()
	}
	return replies
}

func (d postgresDriver) receive() (r reply) {
	for {
		message, err := d.frontend.Receive()
		if err != nil {
			r.lost = true
			return r
		}
		switch message := message.(type) {
		case *pgproto3.CommandComplete:
			r.tags = append(r.tags, string(message.CommandTag))
		case *pgproto3.ErrorResponse:
			r.failure += message.Message
		case *pgproto3.ReadyForQuery:
			r.inBlock, r.aborted = new(message.TxStatus != 'I'), message.TxStatus == 'E'
			return r
		}
	}
}

type mysqlDriver struct{ conn *client.Conn }

func (d mysqlDriver) send(r request) []reply {
	replies := make([]reply, len(r.batches))
	switch first := r.batches[0]; {
	case r.form == asPipeline:
		d.pipeline(r.batches, replies)
	case r.form == asPrepared && first[0].write != nil:
		replies[0].addMySQL(d.conn.Execute(first[0].sql("?"), first[0].write.number))
	default:
		if _, err := d.conn.ExecuteMultiple(first.String(), replies[0].addMySQL); err != nil {
			replies[0].addMySQL(nil, err)
		}
	}
	// An error carries no transaction status, so a ping asks for it.
	if last := &replies[len(replies)-1]; last.failure != "" && !last.lost {
		if last.lost = d.conn.Ping() != nil; !last.lost {
			last.inBlock = new(d.conn.IsInTransaction())
		}
	}
	return replies
}

func (d mysqlDriver) pipeline(batches []batch, replies []reply) {
	var packets []byte
	for _, b := range batches {
		length := 1 + len(b.String())
		packets = append(append(packets, byte(length), byte(length>>8), 0, 0, mysql.COM_QUERY), b.String()...)
	}
	_, _ = d.conn.Write(packets) // A broken connection shows in the replies.
	for i := range replies {
		d.conn.Sequence = 1
		replies[i].addMySQL(d.conn.ReadOKPacket())
	}
}

func (r *reply) addMySQL(result *mysql.Result, err error) {
	r.inBlock = nil
	if failure, ok := errors.AsType[*mysql.MyError](err); ok {
		r.failure = failure.Message
	} else if err != nil {
		r.lost = true
	} else {
		r.tags = append(r.tags, "OK")
		r.inBlock = new(result.Status&mysql.SERVER_STATUS_IN_TRANS != 0)
	}
}
