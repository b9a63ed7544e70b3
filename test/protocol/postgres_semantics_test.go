package protocol

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

// transcript sends one request and gives all that a driver passes on of the replies.
func (r *pgRaw) transcript(t testing.TB, messages ...pgproto3.FrontendMessage) (seen []string) {
	t.Helper()
	r.send(t, messages...)
	require.NoError(t, r.conn.SetReadDeadline(time.Now().Add(lab.Patience)))
	var anytime []string // the protocol gives these no place among the rest
	for {
		message, err := r.Receive()
		require.NoError(t, err, "after %q", seen)
		switch m := message.(type) {
		case *pgproto3.NoticeResponse:
			seen = append(seen, fmt.Sprint(m.Severity, " ", m.Code, " ", m.Message))
		case *pgproto3.ErrorResponse:
			seen = append(seen, fmt.Sprint(m.Severity, " ", m.Code, " ", m.Message))
		case *pgproto3.NotificationResponse:
			anytime = append(anytime, "notification "+m.Channel)
		case *pgproto3.ParameterStatus:
			anytime = append(anytime, m.Name+"="+m.Value)
		case *pgproto3.DataRow:
			seen = append(seen, fmt.Sprintf("row %s", m.Values))
		case *pgproto3.CommandComplete:
			seen = append(seen, string(m.CommandTag))
		case *pgproto3.ReadyForQuery:
			slices.Sort(anytime)
			return append(append(seen, anytime...), "ready "+string(m.TxStatus))
		}
	}
}

// The guard's blocks and savepoints do not show in what the client is told.
func TestPostgresGuardDoesNotShow(t *testing.T) {
	t.Parallel()
	const (
		insert = "INSERT INTO notes (body) VALUES ('x')"
		count  = "SELECT count(*) FROM notes"
		show   = "SHOW transaction_read_only"
		both   = "SELECT 'on', current_setting('transaction_read_only'), pg_catalog.current_setting('default_transaction_read_only')"
	)
	p, twin := lab.Start(t, classify.Postgres), testdb.New(t, classify.Postgres)
	for _, db := range []*testdb.DB{p.DB, twin} {
		db.Exec(t, `CREATE TABLE late (id int);
			CREATE FUNCTION warn() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
				RAISE WARNING 'at commit'; NOTIFY late; SET application_name = 'late'; RETURN NULL; END $$;
			CREATE CONSTRAINT TRIGGER warn AFTER INSERT ON late INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION warn()`)
	}
	p.Unlock(t, "--mode", "full-access")
	for name, requests := range map[string][][]string{
		"chains":     {{insert, "COMMIT AND CHAIN"}, {insert, "ROLLBACK AND CHAIN"}, {count}},
		"savepoints": {{insert, "SAVEPOINT a"}, {insert, "RELEASE a"}, {count, "ROLLBACK TO a"}, {count}},
		"warnings":   {{insert, "COMMIT", insert, "ROLLBACK"}, {insert, "BEGIN", "SAVEPOINT a", "COMMIT"}, {count}},
		"discard":    {{"DISCARD ALL", count}, {"DISCARD ALL"}},
		"lock":       {{"LOCK TABLE notes"}, {"BEGIN", "LOCK TABLE notes", "COMMIT"}},
		"deferred":   {{"LISTEN late"}, {"INSERT INTO late VALUES (1)"}, {"INSERT INTO late VALUES (1)", count}},
		"read only": {
			{show}, {both}, {"SHOW default_transaction_read_only", show}, {"BEGIN"}, {show}, {count}, {both}, {insert}, {show},
			{"SAVEPOINT a"}, {"SET TRANSACTION READ ONLY"}, {both}, {"ROLLBACK TO a"}, {show},
			{"SET TRANSACTION READ ONLY"}, {"COMMIT AND CHAIN"}, {show}, {"COMMIT"}, {"BEGIN READ ONLY"}, {both}, {"COMMIT"},
			{"SET default_transaction_read_only = on"}, {both}, {"RESET ALL"}, {both},
		},
	} {
		for protocol, frame := range map[string]func(...string) pgMessages{"simple": pgText, "extended": pgBatch} {
			t.Run(name+"/"+protocol, func(t *testing.T) {
				proxied, direct := pgDial(t, p.URL(lab.Agent)), pgDial(t, twin.URL)
				for _, statements := range requests {
					messages := frame(statements...)
					require.Equal(t, direct.transcript(t, messages...), proxied.transcript(t, messages...), "%q", statements)
				}
			})
		}
	}
	conn, err := pgconn.Connect(t.Context(), lab.WithQuery(p.URL(lab.Agent), "target_session_attrs=read-write"))
	require.NoError(t, err)
	require.NoError(t, conn.Close(t.Context()))
}

// pgText runs statements as one Query.
func pgText(statements ...string) pgMessages {
	text := ""
	for _, sql := range statements {
		text += sql + ";"
	}
	return pgMessages{&pgproto3.Query{String: text}}
}

func pgOutcome(t *testing.T, p *lab.Proxy, text string, want activity.Outcome) {
	t.Helper()
	lab.Until(t, fmt.Sprintf("%s to be %s", text, want), func() bool { return p.Entry(t, text).Outcome == want })
}

// An error frees the locks of what it undoes, and the record follows, before the client speaks again.
func TestPostgresErrorUndoesAtOnce(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t, "--mode", "full-access")
	const free = "SELECT string_agg(id::text, ',' ORDER BY id) FROM (SELECT id FROM orders WHERE id < 3 FOR UPDATE SKIP LOCKED) o"
	agent := pgDial(t, p.URL(lab.Agent))
	for _, sql := range []string{"BEGIN", "UPDATE orders SET status = 'kept' WHERE id = 1", "SAVEPOINT a",
		"UPDATE orders SET status = 'lost' WHERE id = 2", "SELECT 1", "SELECT 1/0"} {
		agent.query(t, sql)
	}
	assert.Equal(t, "2", p.DB.Value(t, free))
	pgOutcome(t, p, "'lost'", activity.RolledBack)
	pgOutcome(t, p, "'kept'", activity.Uncommitted)
	agent.query(t, "ROLLBACK TO a")

	// One write is prepared before a savepoint and undone with it. Another is bound and never executed.
	agent.exchange(t, append(pgMessages{&pgproto3.Parse{Name: "early", Query: "INSERT INTO notes (body) VALUES ('early')"}},
		append(pgRun("SAVEPOINT b"), &pgproto3.Bind{PreparedStatement: "early"}, &pgproto3.Execute{}, &pgproto3.Sync{})...)...)
	agent.query(t, "ROLLBACK TO b")
	agent.exchange(t, &pgproto3.Parse{Query: "INSERT INTO notes (body) VALUES ('unrun')"}, &pgproto3.Bind{}, &pgproto3.Sync{})
	require.Equal(t, []string{"COMMIT", "Ready I"}, agent.query(t, "COMMIT"))
	pgOutcome(t, p, "'kept'", activity.Committed)
	pgOutcome(t, p, "'early'", activity.RolledBack)
	pgOutcome(t, p, "'unrun'", activity.RolledBack)

	agent.send(t, append(append(pgRun("INSERT INTO notes (body) VALUES ('unsynced')"), pgRun("SELECT 1/0")...), &pgproto3.Flush{})...)
	agent.until(t, "Error 22012")
	pgOutcome(t, p, "'unsynced'", activity.RolledBack)
}

// A statement that may commit by itself is said to be rolled back only if it never began to run.
func TestPostgresFailedCallIsInDoubt(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.DB.Exec(t, `CREATE PROCEDURE half(text) LANGUAGE plpgsql AS $$ BEGIN
		INSERT INTO notes (body) VALUES ($1); COMMIT; PERFORM nothing FROM notes; END $$`)
	p.Unlock(t, "--mode", "full-access")
	agent := pgDial(t, p.URL(lab.Agent))
	for protocol, frame := range map[string]func(...string) pgMessages{"simple": pgText, "extended": pgBatch} {
		for name, want := range map[string]activity.Outcome{"half": activity.InDoubt, "misspelt": activity.RolledBack} {
			call := fmt.Sprintf("CALL %s('%s')", name, protocol)
			agent.exchange(t, frame(call)...)
			assert.Equal(t, want, p.Entry(t, call).Outcome, call)
		}
		assert.Equal(t, "1", p.DB.Value(t, "SELECT count(*) FROM notes WHERE body = '"+protocol+"'"))
	}
}

// Where the server will not watch the connection, sessions still open, and a cancel stops their statements.
func TestPostgresWithoutConnectionCheck(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, classify.Postgres)
	var refusals atomic.Int32
	url := lab.Relay(t, db, func(proxy, server net.Conn) {
		first := make([]byte, engine.MaxLoginBytes)
		n, _ := proxy.Read(first)
		if setting := "client_connection_check_interval"; bytes.Contains(first[:n], []byte(setting)) {
			refusals.Add(1)
			refusal, _ := (&pgproto3.ErrorResponse{Severity: "FATAL", Code: "08P01", Message: "unsupported startup parameter: " + setting}).Encode(nil)
			_, _ = proxy.Write(refusal)
			return
		}
		go func() { _, _ = io.Copy(server, io.MultiReader(bytes.NewReader(first[:n]), proxy)); _ = server.Close() }()
		_, _ = io.Copy(proxy, server)
	})
	p := lab.StartOn(t, db, lab.Set("connections."+lab.Connection+".upstream", url))
	for range 2 {
		agent := pgDial(t, p.URL(lab.Agent))
		agent.send(t, pgText("SELECT pg_sleep(600)")...)
		const sleeping = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
		lab.Until(t, "the statement", func() bool { return db.Value(t, sleeping) == "1" })
		require.NoError(t, agent.conn.Close())
		lab.Until(t, "its end", func() bool { return db.Value(t, sleeping) == "0" })
	}
	assert.EqualValues(t, 1, refusals.Load())
}

func TestPostgresAnalyzeFreesEachTable(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t, "--mode", "full-access")
	migration := lab.Connect(t, p.DB.URL)
	migration.Exec(t, "BEGIN")
	migration.Exec(t, "LOCK TABLE orders IN SHARE MODE")
	analyze := p.Connect(t).Go("ANALYZE notes, orders")
	lab.Until(t, "the wait", func() bool {
		return p.DB.Value(t, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'") == "1"
	})
	migration.Exec(t, "LOCK TABLE notes NOWAIT")
	migration.Exec(t, "COMMIT")
	analyze.Succeeds(t)
}

func TestPostgresLockStopsAProcedureThatCatchesCancels(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.DB.Exec(t, `CREATE PROCEDURE stubborn() LANGUAGE plpgsql AS $$ BEGIN
		BEGIN PERFORM pg_sleep(600); EXCEPTION WHEN query_canceled THEN NULL; END;
		INSERT INTO notes (body) VALUES ('after'); COMMIT; END $$`)
	p.Unlock(t, "--mode", "full-access")
	agent := p.Connect(t)
	backend := "SELECT count(*) FROM pg_stat_activity WHERE pid = " + agent.Value(t, "SELECT pg_backend_pid()")
	call := agent.Go("CALL stubborn()")
	lab.Until(t, "the call", func() bool { return p.DB.Value(t, backend+" AND wait_event = 'PgSleep'") == "1" })
	p.Lock(t)
	assert.NotContains(t, call.Fails(t).Error(), "was rolled back")
	lab.Until(t, "the backend to go", func() bool { return p.DB.Value(t, backend) == "0" })
	assert.Equal(t, "0", p.DB.Value(t, "SELECT count(*) FROM notes WHERE body = 'after'"))
	pgOutcome(t, p, "CALL stubborn", activity.InDoubt)
}

// stallingWriter throws away what it is given while stalled is set.
type stallingWriter struct {
	io.Writer
	stalled *atomic.Bool
}

func (w stallingWriter) Write(b []byte) (int, error) {
	if w.stalled.Load() {
		return len(b), nil
	}
	return w.Writer.Write(b)
}

func TestPostgresDenialOutlastsAStalledDatabase(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"during the preview", "after the preview"} {
		t.Run(when, func(t *testing.T) {
			t.Parallel()
			db := testdb.New(t, classify.Postgres)
			var stalled atomic.Bool
			url := lab.Relay(t, db, func(proxy, server net.Conn) {
				go func() { _, _ = io.Copy(stallingWriter{proxy, &stalled}, server) }()
				_, _ = io.Copy(server, proxy)
			})
			p := lab.StartOn(t, db, lab.Set("connections."+lab.Connection+".upstream", url))
			p.Unlock(t)
			agent := p.Connect(t)
			if when == "during the preview" {
				holder := lab.Connect(t, db.URL)
				holder.Exec(t, "BEGIN")
				holder.Exec(t, "LOCK TABLE notes")
			}
			write := agent.Go("DELETE FROM notes WHERE id = 1")
			card := p.Card(t)
			lab.Until(t, "the preview", func() bool { return when == "during the preview" || p.Card(t).Statements[0].Impact != nil })
			stalled.Store(true)
			p.Reject(t, card.ID, "--reason", "not today")
			assert.Contains(t, write.Denied(t, engine.Rejected), "not today")
			stalled.Store(false)
		})
	}
}
