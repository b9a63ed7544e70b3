package protocol

import (
	"encoding/binary"
	"errors"
	"io"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/test/lab"
)

func TestDeclaredParameterTypesAreJudged(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.DB.Exec(t, "CREATE DOMAIN noted AS text CHECK (add_note(VALUE) IS NOT NULL)")
	conn := pgxAgent(t, p, "exec").PgConn()
	const void, text, numeric = 2278, 25, 1700
	run := func(sql string, types []uint32, values ...[]byte) error {
		return conn.ExecParams(t.Context(), sql, values, types, nil, nil).Read().Err
	}
	// This is how pgJDBC sends {? = call with_tax(?)}.
	require.NoError(t, run("select * from with_tax($1, $2) as result", []uint32{void, numeric}, nil, []byte("10")))
	lab.Denied(t, run("SELECT ts_rewrite('a'::tsquery, $1, $2)", []uint32{void, text},
		nil, []byte("SELECT 'a'::tsquery, add_note('x')::text::tsquery")), engine.Locked)

	noted, err := strconv.ParseUint(p.DB.Value(t, "SELECT 'noted'::regtype::oid::text"), 10, 32)
	require.NoError(t, err)
	require.NoError(t, run("SELECT $1", []uint32{text}, []byte("x")))
	lab.Denied(t, run("SELECT $1", []uint32{uint32(noted)}, []byte("x")), engine.Locked)
	assert.Empty(t, p.Notes(t))
}

func TestLargeObjectIsJudgedByItsBoundMode(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.DB.Exec(t, "SELECT lo_create(4242)")
	conn, ctx := pgxAgent(t, p, "cache_statement"), t.Context()
	open := func(mode pgx.LargeObjectMode, use func(*pgx.LargeObject)) error {
		return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
			objects := tx.LargeObjects()
			object, err := objects.Open(ctx, 4242, mode)
			if err != nil {
				return err
			}
			use(object)
			return object.Close()
		})
	}
	read := func(object *pgx.LargeObject) {
		_, err := object.Seek(0, io.SeekStart)
		require.NoError(t, err)
		content, err := io.ReadAll(object)
		require.NoError(t, err)
		assert.Equal(t, "hello", string(content))
	}
	p.Unlock(t, "--mode", "full-access")
	require.NoError(t, open(pgx.LargeObjectModeRead|pgx.LargeObjectModeWrite, func(object *pgx.LargeObject) {
		_, err := object.Write([]byte("hello"))
		require.NoError(t, err)
		read(object)
	}))
	require.NoError(t, open(pgx.LargeObjectModeRead, read))

	p.Lock(t)
	conn = pgxAgent(t, p, "cache_statement")
	require.NoError(t, open(pgx.LargeObjectModeRead, read))
	lab.Denied(t, open(pgx.LargeObjectModeWrite, read), engine.Locked)

	const loOpen = 952
	fastPath := func(format uint16, mode []byte) (refusal string) {
		frontend := conn.PgConn().Frontend()
		frontend.Send(&pgproto3.FunctionCall{Function: loOpen, ArgFormatCodes: []uint16{0, format}, Arguments: [][]byte{[]byte("4242"), mode}})
		require.NoError(t, frontend.Flush())
		for {
			message, err := frontend.Receive()
			require.NoError(t, err)
			switch message := message.(type) {
			case *pgproto3.ErrorResponse:
				refusal = message.Message
			case *pgproto3.ReadyForQuery:
				return refusal
			}
		}
	}
	assert.Empty(t, fastPath(0, []byte("262144")))
	assert.Empty(t, fastPath(1, binary.BigEndian.AppendUint32(nil, 0x40000)))
	assert.Contains(t, fastPath(0, []byte("131072")), "writegate:")
	assert.Contains(t, fastPath(1, binary.BigEndian.AppendUint32(nil, 0x20000)), "writegate:")
}

func TestParserErrorsAreTheServers(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	direct, err := pgconn.Connect(t.Context(), p.DB.URL)
	require.NoError(t, err)
	defer direct.Close(t.Context())
	proxied := pgxAgent(t, p, "exec").PgConn()
	for _, sql := range []string{
		"SELECT 1 LIMIT 5, 10", "SELECT 'é'; SELEKT", `SELECT E'\u12'`, "SELECT 1::float(99)", "SELECT 'open",
		"SELECT sum(1) OVER (ROWS UNBOUNDED FOLLOWING)", "INSERT INTO notes (body) VALUES ('x'); COMMIT; SELECT (",
	} {
		for _, send := range []func(*pgconn.PgConn) error{
			func(conn *pgconn.PgConn) error { return conn.Exec(t.Context(), sql).Close() },
			func(conn *pgconn.PgConn) error {
				return conn.ExecParams(t.Context(), sql, nil, nil, nil, nil).Read().Err
			},
		} {
			want, failed := errors.AsType[*pgconn.PgError](send(direct))
			require.True(t, failed, sql)
			want.Message = "writegate: " + want.Message
			assert.Equal(t, want, send(proxied), sql)
		}
	}
	// A newer server can parse this text, and must not run it.
	lab.Denied(t, proxied.Exec(t.Context(), "INSERT INTO notes (body) VALUES ('x') RETURNING WITH (NEW AS n) n.id").Close(), engine.BadSyntax)
	assert.Empty(t, p.Notes(t))
}
