package protocol

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/test/lab"
)

// A write's result is kept back until it has been measured, but its notices are not.
func TestPostgresNoticeComesWhileTheWriteWaits(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.DB.Exec(t, `CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN RAISE NOTICE 'waiting'; PERFORM pg_advisory_xact_lock(7); RETURN NEW; END $$`)
	p.DB.Exec(t, "CREATE TRIGGER announce BEFORE INSERT ON notes FOR EACH ROW EXECUTE FUNCTION announce()")
	p.Unlock(t, "--mode", "auto-accept-edits", "--yes")
	application, agent := lab.Connect(t, p.DB.URL), pgDial(t, p.URL(lab.Agent))
	application.Exec(t, "SELECT pg_advisory_lock(7)")

	agent.send(t, &pgproto3.Query{String: "INSERT INTO notes (body) VALUES ('late')"})
	require.NoError(t, agent.conn.SetReadDeadline(time.Now().Add(lab.Patience)))
	first, err := agent.Receive()
	require.NoError(t, err)
	require.IsType(t, &pgproto3.NoticeResponse{}, first)
	application.Exec(t, "SELECT pg_advisory_unlock(7)")
	require.Equal(t, []string{"INSERT 0 1", "Ready I"}, agent.until(t, "Ready"))
}

func TestPostgresUpsertOutlivesARowThatMoves(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.DB.Exec(t, `CREATE TABLE parted (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10);
		CREATE TABLE high PARTITION OF parted FOR VALUES FROM (10) TO (20);
		INSERT INTO parted VALUES (1, 0)`)
	p.Unlock(t, "--mode", "auto-accept-edits", "--yes")
	application, watcher := lab.Connect(t, p.DB.URL), lab.Connect(t, p.DB.URL)
	application.Exec(t, "BEGIN")
	application.Exec(t, "UPDATE parted SET id = 11")

	upsert := p.Connect(t).Go("INSERT INTO parted VALUES (1, 5) ON CONFLICT (id) DO UPDATE SET n = 6")
	lab.Until(t, "the upsert to wait", func() bool {
		return watcher.Value(t, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'") == "1"
	})
	application.Exec(t, "COMMIT")
	require.EqualValues(t, 1, upsert.Succeeds(t))
	require.Equal(t, [][]string{{"1", "5"}, {"11", "0"}}, watcher.Query(t, "SELECT * FROM parted ORDER BY id"))
}
