package protocol

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"writegate/test/lab"
)

// pgRaw is a PostgreSQL session driven message by message.
type pgRaw struct {
	conn net.Conn
	*pgproto3.Frontend
	// errors are the texts of the errors so far.
	errors []string
}

type pgMessages = []pgproto3.FrontendMessage

func pgDial(t testing.TB, url string) *pgRaw {
	t.Helper()
	conn, err := pgconn.Connect(t.Context(), url)
	require.NoError(t, err)
	hijacked, err := conn.Hijack()
	require.NoError(t, err)
	t.Cleanup(func() { _ = hijacked.Conn.Close() })
	return &pgRaw{conn: hijacked.Conn, Frontend: hijacked.Frontend}
}

func (r *pgRaw) send(t testing.TB, messages ...pgproto3.FrontendMessage) {
	t.Helper()
	for _, message := range messages {
		r.Send(message)
	}
	require.NoError(t, r.Flush())
}

// until reads messages up to one whose summary starts with last, and gives their summaries.
// Notices and reports of settings are left out.
func (r *pgRaw) until(t testing.TB, last string) (seen []string) {
	t.Helper()
	require.NoError(t, r.conn.SetReadDeadline(time.Now().Add(lab.Patience)))
	for {
		message, err := r.Receive()
		require.NoError(t, err, "after %q", seen)
		summary := strings.TrimPrefix(fmt.Sprintf("%T", message), "*pgproto3.")
		switch m := message.(type) {
		case *pgproto3.NoticeResponse, *pgproto3.ParameterStatus:
			continue
		case *pgproto3.ErrorResponse:
			summary, r.errors = "Error "+m.Code, append(r.errors, m.Message)
			if m.Position > 0 {
				summary += fmt.Sprint(" at ", m.Position)
			}
		case *pgproto3.DataRow:
			summary = fmt.Sprintf("Row %s", m.Values)
		case *pgproto3.CommandComplete:
			summary = string(m.CommandTag)
		case *pgproto3.ReadyForQuery:
			summary = "Ready " + string(m.TxStatus)
		}
		if seen = append(seen, summary); strings.HasPrefix(summary, last) {
			return seen
		}
	}
}

// exchange sends messages that end with one Sync or Query, and gives the replies.
func (r *pgRaw) exchange(t testing.TB, messages ...pgproto3.FrontendMessage) []string {
	t.Helper()
	r.send(t, messages...)
	return r.until(t, "Ready")
}

func (r *pgRaw) query(t testing.TB, sql string) []string {
	t.Helper()
	return r.exchange(t, &pgproto3.Query{String: sql})
}

// pgRun is Parse, Bind and Execute of the unnamed statement.
func pgRun(sql string) pgMessages {
	return pgMessages{&pgproto3.Parse{Query: sql}, &pgproto3.Bind{}, &pgproto3.Execute{}}
}

// pgBatch runs statements behind one Sync.
func pgBatch(statements ...string) (messages pgMessages) {
	for _, sql := range statements {
		messages = append(messages, pgRun(sql)...)
	}
	return append(messages, &pgproto3.Sync{})
}
