package protocol

import (
	"encoding/binary"
	"fmt"
	"net/url"
	"slices"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/test/lab"
)

// mysqlRaw is a client that sends any command, and sees status flags and warnings.
type mysqlRaw struct {
	*client.Conn
	t *testing.T
}

func mysqlStart(t *testing.T, options ...lab.Option) *lab.Proxy {
	t.Helper()
	t.Parallel()
	return lab.Start(t, classify.MySQL, options...)
}

func mysqlDial(t *testing.T, address string, options ...client.Option) (*mysqlRaw, error) {
	t.Helper()
	u, err := url.Parse(address)
	require.NoError(t, err)
	password, _ := u.User.Password()
	defaults := func(c *client.Conn) error {
		c.ReadTimeout, c.WriteTimeout = lab.Patience, lab.Patience
		c.UnsetCapability(mysql.CLIENT_QUERY_ATTRIBUTES)
		for _, capability := range []uint32{mysql.CLIENT_MULTI_STATEMENTS, mysql.CLIENT_MULTI_RESULTS, mysql.CLIENT_PS_MULTI_RESULTS} {
			require.NoError(t, c.SetCapability(capability))
		}
		return c.SetCollation("utf8mb4_general_ci")
	}
	conn, err := client.Connect(u.Host, u.User.Username(), password, u.Path[1:], append([]client.Option{defaults}, options...)...)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = conn.Conn.Conn.Close() })
	return &mysqlRaw{conn, t}, nil
}

func mysqlConnect(t *testing.T, address string, options ...client.Option) *mysqlRaw {
	t.Helper()
	c, err := mysqlDial(t, address, options...)
	require.NoError(t, err)
	return c
}

func mysqlOldEOF(c *client.Conn) error {
	c.UnsetCapability(mysql.CLIENT_DEPRECATE_EOF)
	return nil
}

// run runs statements that must succeed, and gives the last one's result.
func (c *mysqlRaw) run(statements ...string) (result *mysql.Result) {
	c.t.Helper()
	for _, sql := range statements {
		var err error
		result, err = c.Execute(sql)
		require.NoError(c.t, err, sql)
	}
	return result
}

// rows gives a query's column names and then its rows, as text.
func (c *mysqlRaw) rows(sql string) [][]string {
	c.t.Helper()
	result := c.run(sql)
	table := make([][]string, 1+len(result.Values))
	for i, field := range result.Fields {
		table[0] = append(table[0], string(field.Name))
		for row := range result.Values {
			cell, err := result.GetString(row, i)
			require.NoError(c.t, err)
			table[1+row] = append(table[1+row], string([]byte(cell)))
		}
	}
	return table
}

func (c *mysqlRaw) value(sql string) string {
	c.t.Helper()
	return c.rows(sql)[1][0]
}

// fails runs a statement that must fail with the code, and gives the message.
func (c *mysqlRaw) fails(code uint16, sql string) string {
	c.t.Helper()
	_, err := c.Execute(sql)
	return mysqlFailed(c.t, err, code)
}

func mysqlFailed(t *testing.T, err error, code uint16) string {
	t.Helper()
	var failure *mysql.MyError
	require.ErrorAs(t, err, &failure)
	require.Equal(t, code, failure.Code, failure.Message)
	return failure.Message
}

// approved runs a statement that must be held, approves it, and gives its result.
func (c *mysqlRaw) approved(p *lab.Proxy, sql string, flags ...string) (result *mysql.Result, err error) {
	c.t.Helper()
	call := lab.Go(func() (int64, error) {
		result, err = c.Execute(sql)
		return 0, nil
	})
	p.Approve(c.t, p.Card(c.t).ID, flags...)
	call.Succeeds(c.t)
	return result, err
}

// send sends small commands in one write.
func (c *mysqlRaw) send(commands ...[]byte) {
	c.t.Helper()
	var burst []byte
	for _, command := range commands {
		burst = append(binary.LittleEndian.AppendUint32(burst, uint32(len(command))), command...)
	}
	_, err := c.Write(burst)
	require.NoError(c.t, err)
	c.Sequence = 1
}

// replies gives every packet owed so far, with its sequence number. It marks their end with a
// command whose reply is like no other.
func (c *mysqlRaw) replies() (packets []string) {
	c.t.Helper()
	c.send([]byte{mysql.COM_STATISTICS})
	for {
		var header [4]byte
		c.fill(header[:])
		payload := make([]byte, mysql.FixedLengthInt(header[:3]))
		c.fill(payload)
		if slices.Equal(payload[:min(7, len(payload))], []byte("Uptime:")) {
			return packets
		}
		packets = append(packets, fmt.Sprintf("%d %s", header[3], payload))
	}
}

func (c *mysqlRaw) fill(p []byte) {
	c.t.Helper()
	for len(p) > 0 {
		n, err := c.Read(p)
		require.NoError(c.t, err)
		p = p[n:]
	}
}

// prepare gives a prepared statement's id, as commands spell it.
func (c *mysqlRaw) prepare(sql string) []byte {
	c.t.Helper()
	c.send(mysqlCommand(mysql.COM_STMT_PREPARE, sql))
	reply := c.replies()[0]
	require.Equal(c.t, "1 \x00", reply[:3], reply)
	return []byte(reply[3:7])
}

func mysqlCommand(code byte, body string) []byte { return append([]byte{code}, body...) }

func mysqlQuery(sql string) []byte { return mysqlCommand(mysql.COM_QUERY, sql) }

// mysqlExecute takes the bytes that follow the count of iterations.
func mysqlExecute(id []byte, flags byte, params string) []byte {
	return slices.Concat([]byte{mysql.COM_STMT_EXECUTE}, id, []byte{flags, 1, 0, 0, 0}, []byte(params))
}

func mysqlLongData(id []byte, param uint16, data string) []byte {
	return append(binary.LittleEndian.AppendUint16(append([]byte{mysql.COM_STMT_SEND_LONG_DATA}, id...), param), data...)
}
