package protocol

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/test/lab"
)

// pgxAgent connects in one of pgx's query modes, as its URLs spell them.
func pgxAgent(t *testing.T, p *lab.Proxy, mode string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), p.URL(lab.Agent)+"?default_query_exec_mode="+mode)
	require.NoError(t, err)
	t.Cleanup(func() { conn.PgConn().Conn().Close() })
	return conn
}

func TestPgxBatchIsOneCardInEveryQueryMode(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			p := lab.Start(t, classify.Postgres)
			conn := pgxAgent(t, p, mode)
			send := func() *lab.Call {
				var seen int64
				batch := &pgx.Batch{}
				batch.Queue(lab.InsertBoundNote, "a")
				batch.Queue(lab.InsertBoundNote, "b")
				batch.Queue(lab.CountNotes).QueryRow(func(row pgx.Row) error { return row.Scan(&seen) })
				return lab.Go(func() (int64, error) {
					err := conn.SendBatch(t.Context(), batch).Close()
					return seen, err
				})
			}
			send().Denied(t, engine.Locked)

			p.Unlock(t)
			rejected := send()
			card := p.Card(t)
			assert.Len(t, card.Statements, 3)
			p.Reject(t, card.ID)
			rejected.Denied(t, engine.Rejected)
			assert.Empty(t, p.Notes(t))

			assert.EqualValues(t, 2, p.ApproveCall(t, send()))
			assert.Equal(t, []string{"a", "b"}, p.Notes(t))
		})
	}
}

func TestPgxCopyFromWaitsForApproval(t *testing.T) {
	t.Parallel()
	const count = 50_000
	p := lab.Start(t, classify.Postgres)
	conn := pgxAgent(t, p, "cache_statement")
	load := func() *lab.Call {
		return lab.Go(func() (int64, error) {
			rows := pgx.CopyFromSlice(count, func(int) ([]any, error) { return []any{"a row that arrives by COPY"}, nil })
			return conn.CopyFrom(t.Context(), pgx.Identifier{"notes"}, []string{"body"}, rows)
		})
	}
	load().Denied(t, engine.Locked)

	p.Unlock(t)
	rejected := load()
	card := p.Card(t)
	assert.Equal(t, "COPY", card.Tool)
	assert.NotEmpty(t, card.Warnings, "the rows are not shown")
	p.Reject(t, card.ID)
	rejected.Denied(t, engine.Rejected)
	assert.Empty(t, p.Notes(t))

	assert.EqualValues(t, count, p.ApproveCall(t, load()))
	assert.Len(t, p.Notes(t), count)
	assert.Equal(t, new(int64(count)), p.Entry(t, card.Statements[0].SQL).Rows)
}

func TestPgxBinaryValuesAreReadableOnTheCard(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.DB.Exec(t, "CREATE TABLE things (id serial, n bigint, price numeric, key uuid, at timestamptz, doc jsonb, tags int[], raw bytea, ok bool)")
	p.Unlock(t)
	conn := pgxAgent(t, p, "cache_statement")
	insert := lab.Go(func() (id int64, err error) {
		err = conn.QueryRow(t.Context(), "INSERT INTO things VALUES (DEFAULT, $1, $2, $3, $4, $5, $6, $7, $8) RETURNING id",
			-5_000_000_000, 12.5, [16]byte{15: 1}, time.Date(2030, 4, 5, 6, 7, 8, 0, time.UTC),
			map[string]int{"a": 1}, []int{1, 2}, []byte{0xde, 0xad}, true).Scan(&id)
		return id, err
	})
	values := p.Card(t).Statements[0].Params
	want := []string{`^-5000000000$`, `^12\.50*$`, `^0{8}-0{4}-0{4}-0{4}-0{11}1$`, `^2030-04-05.06:07:08`, `^\{"a": ?1\}$`, `^\{1,2\}$`, `^\\xdead$`, `^t(rue)?$`}
	require.Len(t, values, len(want))
	for i, pattern := range want {
		assert.Regexp(t, pattern, *values[i])
	}
	assert.EqualValues(t, 1, p.ApproveCall(t, insert))
}

func TestPgxHearsNotifications(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	conn := pgxAgent(t, p, "cache_statement")
	_, err := conn.Exec(t.Context(), "LISTEN orders")
	require.NoError(t, err)
	p.DB.Exec(t, "NOTIFY orders, 'shipped'")
	ctx, cancel := context.WithTimeout(t.Context(), lab.Patience)
	defer cancel()
	notification, err := conn.WaitForNotification(ctx)
	require.NoError(t, err)
	assert.Equal(t, "shipped", notification.Payload)
}
