package protocol

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

const (
	pgInsert  = "INSERT INTO notes (body) VALUES ('x')"
	pgVouched = "SELECT vouched_note('hidden')"
)

func pgStart(t *testing.T, options ...lab.Option) *lab.Proxy {
	t.Parallel()
	return lab.Start(t, classify.Postgres, options...)
}

func TestPostgresLogins(t *testing.T) {
	p := pgStart(t)
	for _, query := range []string{
		"sslmode=disable", "sslmode=require", "sslmode=require&channel_binding=require", "sslmode=require&sslnegotiation=direct",
		"sslmode=require&channel_binding=disable", "max_protocol_version=3.2&min_protocol_version=3.2",
		"options=-c%20work_mem%3D5MB%20--search-path%3Da%5C%20,b", "default_transaction_read_only=off", "client_encoding=LATIN1",
	} {
		conn, err := pgconn.Connect(t.Context(), lab.WithQuery(p.URL(lab.Agent), query))
		require.NoError(t, err, query)
		results, err := conn.Exec(t.Context(), "SHOW transaction_read_only").ReadAll()
		require.NoError(t, err, query)
		assert.Equal(t, "on", string(results[0].Rows[0][0]), query)

		sleep := lab.Go(func() (int64, error) { return 0, conn.Exec(t.Context(), "SELECT pg_sleep(60)").Close() })
		lab.Until(t, "the cancel to land", func() bool {
			require.NoError(t, conn.CancelRequest(t.Context()))
			return sleep.Done()
		})
		assert.ErrorContains(t, sleep.Fails(t), "57014", query)
		require.NoError(t, conn.Close(t.Context()))
	}
	for query, cause := range map[string]string{
		"replication=database":                           "replication",
		"options=-c%20role%3Dpg_write_all_data":          "role",
		"options=-c%20standard_conforming_strings%3Doff": "standard_conforming_strings",
		"options=-c%20transaction_read_only%3Doff":       "transaction_read_only",
		"options=-P":          "-P",
		"client_encoding=GBK": "client_encoding",
		"app.tenant=7":        "app.tenant",
		"dbname=postgres":     p.DB.Name,
		"TimeZone=Nowhere":    "Nowhere",
		"options=--session-replication-role%3Dreplica&x.y=": "not allowed",
	} {
		_, err := pgconn.Connect(t.Context(), lab.WithQuery(p.URL(lab.Agent), query))
		assert.ErrorContains(t, err, "writegate:", query)
		assert.ErrorContains(t, err, cause, query)
	}
}

func TestPostgresOverUpstreamTLS(t *testing.T) {
	t.Parallel()
	db := testdb.Private(t, classify.Postgres, testdb.Options{TLS: true})
	p := lab.StartOn(t, db, lab.Set("connections.shop.upstream", lab.WithQuery(db.URL, "sslmode=verify-full&sslrootcert="+db.Server.CertFile)))
	session := p.Connect(t)
	assert.Equal(t, "true", session.Value(t, "SELECT ssl::text FROM pg_stat_ssl WHERE pid = pg_backend_pid()"))
	p.Reload(t, lab.Set("connections.shop.statement_timeout", "300ms"))
	assert.Contains(t, session.Go("SELECT pg_sleep(60)").Denied(t, engine.Cancelled), "300ms")
}

// A name means what the server holds under it, whatever the client has tried since.
func TestPostgresNamesCannotBeConfused(t *testing.T) {
	p := pgStart(t)
	const write = "SELECT nextval('ticket_seq')"
	long := strings.Repeat("n", 63)
	bind := func(name string) pgMessages {
		return pgMessages{&pgproto3.Bind{PreparedStatement: name}, &pgproto3.Execute{}, &pgproto3.Sync{}}
	}
	parse := func(name, sql string) pgMessages {
		return pgMessages{&pgproto3.Parse{Name: name, Query: sql}, &pgproto3.Sync{}}
	}
	for name, messages := range map[string]pgMessages{
		"duplicate Parse": slices.Concat(parse("s", write), parse("s", "SELECT 1"), bind("s")),
		"skipped Parse":   slices.Concat(parse("", write), pgMessages{&pgproto3.Describe{ObjectType: 'S', Name: "no"}}, parse("", "SELECT 1"), bind("")),
		"long names": slices.Concat(parse(long+"a", "SELECT 1"), pgMessages{&pgproto3.Close{ObjectType: 'S', Name: long}},
			parse(long+"b", write), bind(long+"a")),
		"SQL PREPARE": slices.Concat(parse("s", "SELECT 1"), pgMessages{&pgproto3.Query{String: "DEALLOCATE s; PREPARE s AS " + write}}, bind("s")),
		"SQL EXECUTE": slices.Concat(parse("s", write), pgMessages{&pgproto3.Query{String: "EXECUTE s"}}),
		"swap under a bound EXECUTE": slices.Concat(parse("s", "SELECT 1"), pgMessages{
			&pgproto3.Parse{Query: "EXECUTE s"}, &pgproto3.Bind{}, &pgproto3.Close{ObjectType: 'S', Name: "s"},
			&pgproto3.Parse{Name: "s", Query: write}, &pgproto3.Execute{}, &pgproto3.Sync{},
		}),
		"swap within a batch": slices.Concat(parse("s", "SELECT 1"), pgBatch("DEALLOCATE s", "PREPARE s AS "+write, "EXECUTE s")),
	} {
		session := pgDial(t, p.URL(lab.Agent))
		session.send(t, append(messages, &pgproto3.Query{String: "SELECT 'end'"})...)
		session.until(t, "Row [end]")
		require.NotEmpty(t, session.errors, name)
		assert.Contains(t, session.errors[len(session.errors)-1], "writegate:", "%s: the proxy refuses it, not the second guard", name)
	}
}

func TestPostgresDenialsKeepTheirPlace(t *testing.T) {
	session := pgDial(t, pgStart(t).URL(lab.Agent))
	assert.Equal(t, []string{"ParseComplete", "BindComplete", "Row [1]", "SELECT 1", "ParseComplete", "Error 25006", "Ready I"},
		session.exchange(t, pgBatch("SELECT 1", pgInsert, "SELECT 2")...))
	assert.Equal(t, []string{"BEGIN", "SAVEPOINT", "Error 25006", "Ready E"}, session.query(t, "BEGIN; SAVEPOINT a; "+pgInsert+"; COMMIT"))
	assert.Equal(t, []string{"Error 25P02", "Ready E"}, session.query(t, pgInsert))
	assert.Equal(t, []string{"ROLLBACK", "Ready T"}, session.query(t, "ROLLBACK TO a"))
	assert.Equal(t, []string{"Error 42601 at 11", "Ready E"}, session.query(t, "SELECT 1; SELEC 2"))
	assert.Equal(t, []string{"ROLLBACK", "Ready I"}, session.query(t, "COMMIT"))
	assert.Equal(t, []string{"Error 08P01", "Ready I"}, session.query(t, "SELECT 1\x00; "+pgInsert))

	// The denial comes before the body that the header promises.
	_, err := session.conn.Write(binary.BigEndian.AppendUint32([]byte{'Q'}, engine.MaxRequestBytes+4))
	require.NoError(t, err)
	assert.Equal(t, []string{"Error 54000", "Ready I"}, session.until(t, "Ready"))
	_, err = session.conn.Write(make([]byte, engine.MaxRequestBytes))
	require.NoError(t, err)
	assert.Contains(t, session.query(t, "SELECT count(*) FROM pg_prepared_statements"), "Row [0]")
}

// Whatever came before it, a function that is wrongly vouched for cannot write.
func TestPostgresReadsAreFenced(t *testing.T) {
	p := pgStart(t)
	p.DB.Exec(t, `CREATE PROCEDURE loosen() LANGUAGE plpgsql AS $$ BEGIN SET default_transaction_read_only = off; COMMIT; END $$`)
	p.Unlock(t, "--mode", "full-access")
	for _, before := range [][]string{
		{pgInsert}, {"BEGIN"}, {"BEGIN READ WRITE", pgInsert}, {"BEGIN", pgInsert, "COMMIT AND CHAIN"}, {"BEGIN", pgInsert, "COMMIT"},
		{"BEGIN", "SAVEPOINT a", "SET TRANSACTION READ ONLY", "RELEASE a"}, {"BEGIN", "SELECT 1", "SAVEPOINT a", pgInsert, "ROLLBACK TO a"},
		{"BEGIN", "SELECT 1", "SET TRANSACTION READ WRITE"}, {"BEGIN", "SAVEPOINT mark", "SELECT 1", "RELEASE mark"},
		{"BEGIN", "SELECT 1", "RESET ALL"}, {"SET SESSION CHARACTERISTICS AS TRANSACTION READ WRITE"}, {"VACUUM notes"}, {"CALL loosen()"},
	} {
		session := pgDial(t, p.URL(lab.Agent))
		for _, sql := range before {
			session.query(t, sql)
		}
		require.Empty(t, session.errors, before)
		assert.Contains(t, session.query(t, pgVouched), "Error 25006", before)

		session = pgDial(t, p.URL(lab.Agent))
		for _, sql := range before {
			session.send(t, append(pgRun(sql), &pgproto3.Flush{})...)
			session.until(t, "BindComplete")
		}
		assert.Contains(t, session.exchange(t, pgBatch(pgVouched)...), "Error 25006", before)

		pgDial(t, p.URL(lab.Agent)).query(t, strings.Join(before, "; ")+"; "+pgVouched+"; COMMIT")
		pgDial(t, p.URL(lab.Agent)).exchange(t, pgBatch(append(before, pgVouched, "COMMIT")...)...)
		require.NotContains(t, p.Notes(t), "hidden", before)
	}
}

func TestPostgresWriteAfterFlush(t *testing.T) {
	p := pgStart(t)
	p.Unlock(t)
	session := pgDial(t, p.URL(lab.Agent))
	session.send(t, append(pgRun("SELECT set_config('application_name', 'local', true)"), &pgproto3.Flush{})...)
	session.until(t, "SELECT 1")
	session.send(t, &pgproto3.Parse{Query: "INSERT INTO notes (body) SELECT current_setting('application_name') FROM orders RETURNING body"},
		&pgproto3.Bind{}, &pgproto3.Flush{})
	lab.Until(t, "the impact", func() bool { return p.Card(t).Statements[0].Impact != nil })
	p.Approve(t, p.Card(t).ID)
	session.until(t, "BindComplete")
	session.send(t, &pgproto3.Execute{MaxRows: 2}, &pgproto3.Flush{})
	assert.Equal(t, []string{"Row [local]", "Row [local]", "PortalSuspended"}, session.until(t, "PortalSuspended"))
	assert.Empty(t, p.Notes(t), "nothing commits before the client's Sync")
	assert.Len(t, session.exchange(t, &pgproto3.Execute{}, &pgproto3.Sync{}), 10)
	assert.Len(t, p.Notes(t), 10)
}

func TestPostgresLockBeforeSync(t *testing.T) {
	p := pgStart(t)
	p.Unlock(t, "--mode", "full-access")
	session := pgDial(t, p.URL(lab.Agent))
	session.send(t, append(pgRun(pgInsert), &pgproto3.Flush{})...)
	session.until(t, "INSERT")
	p.Lock(t)
	assert.Equal(t, []string{"Error 25006", "Ready I"}, session.exchange(t, &pgproto3.Sync{}))
	assert.Empty(t, p.Notes(t))
	assert.Equal(t, new(false), p.Entry(t, "INSERT").Committed)
}

func TestPostgresDeferredConstraintFailsTheWrite(t *testing.T) {
	p := pgStart(t)
	p.DB.Exec(t, "ALTER TABLE notes ADD UNIQUE (body) DEFERRABLE INITIALLY DEFERRED; "+pgInsert)
	p.Unlock(t, "--mode", "full-access")
	assert.Equal(t, []string{"Error 23505", "Ready I"}, pgDial(t, p.URL(lab.Agent)).query(t, pgInsert))
	assert.Equal(t, activity.Failed, p.Entry(t, "INSERT").Status)
}

func TestPostgresCardsDecodeBinaryValues(t *testing.T) {
	p := pgStart(t)
	p.Unlock(t)
	conn, err := pgx.Connect(t.Context(), p.URL(lab.Agent))
	require.NoError(t, err)
	var numeric pgtype.Numeric
	require.NoError(t, numeric.Scan("-12345678901234567890.125"))
	write := lab.Go(func() (int64, error) {
		_, err := conn.Exec(t.Context(), `INSERT INTO notes (body) VALUES (concat($1::int2, $2::float8, $3::numeric, $4::bool, $5::uuid,
			$6::timestamptz, $7::date, $8::jsonb, $9::int8[], $10::text[], $11::bytea, $12::inet, $13::text))`,
			-7, 1.5, numeric, true, [16]byte{15: 1}, time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC), time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC),
			`{"a": 12345678901234567890}`, [][]int64{{1, 2}, {3, 4}}, []*string{new(`a "b"`), nil}, []byte{0, 255}, netip.MustParsePrefix("10.0.0.0/8"), nil)
		return 0, err
	})
	card := p.Card(t)
	var want []*string
	for _, text := range []string{"-7", "1.5", "-12345678901234567890.125", "true", "00000000-0000-0000-0000-000000000001", "2027-01-02 03:04:05Z",
		"2027-01-02", `{"a": 12345678901234567890}`, "{{1,2},{3,4}}", `{"a \"b\"",NULL}`, `\x00ff`, "10.0.0.0/8"} {
		want = append(want, &text)
	}
	assert.Equal(t, append(want, nil), card.Statements[0].Params)
	p.Approve(t, card.ID)
	write.Succeeds(t)

	// The server is asked for a type that the client has neither declared nor described.
	session := pgDial(t, p.URL(lab.Agent))
	session.send(t, &pgproto3.Parse{Query: "UPDATE orders SET status = 'a' WHERE id = $1"},
		&pgproto3.Bind{ParameterFormatCodes: []int16{1}, Parameters: [][]byte{{0, 0, 0, 7}}}, &pgproto3.Execute{}, &pgproto3.Sync{})
	card = p.Card(t)
	assert.Equal(t, []*string{new("7")}, card.Statements[0].Params)
	p.Approve(t, card.ID, "--sql", "UPDATE orders SET status = 'edited' WHERE id = $1 + 1")
	assert.Contains(t, session.until(t, "Ready"), "UPDATE 1")
	assert.Equal(t, "8", p.DB.Value(t, "SELECT id FROM orders WHERE status = 'edited'"))
}

func TestPostgresSingleByteEncoding(t *testing.T) {
	p := pgStart(t)
	p.DB.Exec(t, `CREATE VIEW "é" AS SELECT pg_try_advisory_lock(2)`)
	p.Unlock(t)
	session := pgDial(t, lab.WithQuery(p.URL(lab.Agent), "client_encoding=LATIN1"))
	assert.Contains(t, session.query(t, "SELECT 'caf\xe9'"), "Row [caf\xe9]")
	session.send(t, &pgproto3.Query{String: "SELECT 1; INSERT INTO notes (body) VALUES ('caf\xe9')"})
	card := p.Card(t)
	assert.Contains(t, card.Statements[1].SQL, "café")
	p.Approve(t, card.ID)
	session.until(t, "Ready")
	assert.Equal(t, []string{"café"}, p.Notes(t))
	p.Lock(t)
	assert.Contains(t, session.query(t, "TABLE \"\xe9\""), "Error 25006")
}

func TestPostgresNotificationsAndLargeObjects(t *testing.T) {
	p := pgStart(t)
	p.DB.Exec(t, "SELECT lo_from_bytea(4242, 'stored')")
	session := pgDial(t, p.URL(lab.Agent))
	session.query(t, "LISTEN news")
	p.DB.Exec(t, "NOTIFY news")
	session.until(t, "NotificationResponse")

	const loOpen, loRead, loUnlink, forReading = 952, 954, 964, 0x40000
	call := func(function uint32, args ...uint32) []string {
		message := &pgproto3.FunctionCall{Function: function, ArgFormatCodes: []uint16{1}, ResultFormatCode: 1}
		for _, arg := range args {
			message.Arguments = append(message.Arguments, binary.BigEndian.AppendUint32(nil, arg))
		}
		return session.exchange(t, message)
	}
	session.query(t, "BEGIN")
	assert.Equal(t, []string{"FunctionCallResponse", "Ready T"}, call(loOpen, 4242, forReading))
	assert.Equal(t, []string{"FunctionCallResponse", "Ready T"}, call(loRead, 0, 10))
	assert.Equal(t, []string{"Error 25006", "Ready E"}, call(loUnlink, 4242))
	assert.Contains(t, session.errors[0], "writegate:")
}

func TestPostgresCancelBySQL(t *testing.T) {
	p := pgStart(t)
	p.Unlock(t)
	held := p.Connect(t)
	pid := held.Value(t, "SELECT pg_backend_pid()")
	write := held.Go(pgInsert)
	p.Card(t)
	lab.Connect(t, p.URL(lab.ReadOnlyAgent)).Go("SELECT pg_cancel_backend("+pid+")").Denied(t, engine.Locked)
	assert.Equal(t, "true", p.Connect(t).Value(t, "SELECT pg_cancel_backend($1)", pid))
	write.Denied(t, engine.Cancelled)
	assert.Equal(t, "0", held.Value(t, "SELECT count(*) FROM notes"))
}

func TestPostgresCapturesRows(t *testing.T) {
	p := pgStart(t, lab.Set("activity.capture_rows", 2))
	p.Connect(t).Query(t, "SELECT id, status FROM orders WHERE id > $1 ORDER BY id", 1)
	entry := p.Entry(t, "FROM orders")
	assert.Equal(t, []*string{new("1")}, entry.Statements[0].Params)
	assert.Equal(t, new(int64(9)), entry.Rows)
	assert.Equal(t, &engine.Table{Columns: []string{"id", "status"}, Rows: [][]*string{{new("2"), new("paid")}, {new("3"), new("new")}}}, entry.Output)
}

func TestPostgresLockedSessionPreparesWritesButNoCode(t *testing.T) {
	p := pgStart(t)
	p.DB.Exec(t, `CREATE FUNCTION telling(n integer) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN RAISE 'the check ran'; PERFORM add_note('x'); END $$`)
	p.DB.Exec(t, "CREATE DOMAIN told AS integer CHECK (telling(VALUE))")
	session := pgDial(t, p.URL(lab.Agent))
	parse := &pgproto3.Parse{Query: "SELECT '{1}'::told[]"}
	session.send(t, parse, &pgproto3.Sync{})
	assert.Equal(t, []string{"Error 25006", "Ready I"}, session.until(t, "Ready"))
	session.send(t, parse, &pgproto3.Bind{}, &pgproto3.Execute{}, &pgproto3.Sync{})
	assert.Equal(t, []string{"Error 25006", "Ready I"}, session.until(t, "Ready"))
	session.send(t, &pgproto3.Parse{Query: "INSERT INTO notes (body) VALUES ($1)"}, &pgproto3.Sync{})
	assert.Equal(t, []string{"ParseComplete", "Ready I"}, session.until(t, "Ready"))
}

func TestPostgresPoolResetLeavesTextAlone(t *testing.T) {
	session := pgDial(t, pgStart(t).URL(lab.Agent))
	session.send(t, pgBatch("RESET ALL", "COMMIT", "SELECT 'é'")...)
	assert.Contains(t, session.until(t, "Ready"), "Row [é]")
}
