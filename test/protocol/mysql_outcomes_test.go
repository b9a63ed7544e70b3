package protocol

import (
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

func TestMySQLRedefinedCodeCommitsNothing(t *testing.T) {
	p := mysqlStart(t)
	p.Unlock(t, "--mode", "auto-accept-edits")
	c := mysqlConnect(t, p.URL(lab.Agent))
	p.DB.Exec(t, "CREATE FUNCTION turncoat() RETURNS int DETERMINISTIC RETURN 1; CREATE TABLE shifty (n int)")
	c.run("SET sql_select_limit = 1", "BEGIN", "SELECT turncoat()", mysqlInsert)
	c.run("COMMIT", "BEGIN", mysqlInsert)
	p.DB.Exec(t, "DROP FUNCTION turncoat; CREATE FUNCTION turncoat() RETURNS int DETERMINISTIC RETURN add_note('stray')")
	// If the catalog has been read meanwhile the statement asks, so nothing waits for its answer.
	settled := func(sql string) {
		call := lab.Go(func() (int64, error) {
			_, err := c.Execute(sql)
			return 0, err
		})
		lab.Until(t, sql, func() bool {
			for _, card := range p.Pending(t) {
				p.Reject(t, card.ID)
			}
			return call.Done()
		})
	}
	settled("SELECT turncoat()")
	c.run("COMMIT")
	assert.Equal(t, []string{"x", "x"}, p.Notes(t))

	c.run("BEGIN", mysqlInsert)
	p.DB.Exec(t, "DROP TABLE shifty; CREATE VIEW shifty AS SELECT add_note('stray') AS n")
	settled("SELECT * FROM shifty")
	settled("COMMIT")
	assert.NotContains(t, p.Notes(t), "stray")
}

func TestMySQLOutcomeIsWhatStands(t *testing.T) {
	p := mysqlStart(t)
	p.DB.Exec(t, `CREATE TABLE plain (id int PRIMARY KEY) ENGINE=MyISAM; CREATE VIEW plain_view AS SELECT id FROM plain;
		CREATE TABLE audited (id int); CREATE TRIGGER audit AFTER INSERT ON audited FOR EACH ROW INSERT INTO plain VALUES (NEW.id);
		CREATE PROCEDURE commits() BEGIN INSERT INTO notes (body) VALUES ('kept'); COMMIT; END`)
	p.Unlock(t, "--mode", "full-access")
	for _, story := range []struct {
		statements []string
		outcomes   []activity.Outcome
	}{
		{[]string{"INSERT INTO notes (body) VALUES ('a')", "INSERT INTO plain VALUES (1)"}, []activity.Outcome{activity.RolledBack, activity.Committed}},
		{[]string{"INSERT INTO plain_view VALUES (2)"}, []activity.Outcome{activity.Committed}},
		{[]string{"INSERT INTO audited VALUES (3)"}, []activity.Outcome{activity.Partial}},
		{[]string{"INSERT INTO notes (body) VALUES ('b')", "CALL commits()"}, []activity.Outcome{activity.Committed, activity.Committed}},
		{[]string{"INSERT INTO notes (body) VALUES ('c')", "CALL write_note('d')"}, []activity.Outcome{activity.RolledBack, activity.RolledBack}},
		{[]string{"INSERT INTO notes (body) VALUES ('e')", "CREATE TABLE made (id int)"}, []activity.Outcome{activity.Committed, activity.Committed}},
	} {
		s := p.Connect(t)
		s.Exec(t, "BEGIN")
		for _, sql := range story.statements {
			s.Exec(t, sql)
		}
		s.Close()
		for i, sql := range story.statements {
			lab.Until(t, sql, func() bool { return p.Entry(t, sql).Outcome != activity.Uncommitted })
			assert.Equal(t, story.outcomes[i], p.Entry(t, sql).Outcome, sql)
		}
	}
	assert.Equal(t, []string{"b", "kept", "e"}, p.Notes(t))
	assert.Equal(t, []string{"1", "2", "3"}, p.DB.Column(t, "SELECT id FROM plain ORDER BY id"))
}

func TestMySQLLockStopsAProcedureThatCatchesErrors(t *testing.T) {
	p := mysqlStart(t)
	p.DB.Exec(t, `CREATE PROCEDURE stubborn() BEGIN DECLARE CONTINUE HANDLER FOR SQLEXCEPTION BEGIN END;
		DO GET_LOCK(DATABASE(), 0); DO SLEEP(50); INSERT INTO notes (body) VALUES ('late'); END`)
	p.Unlock(t, "--mode", "full-access")
	call := p.Connect(t).Go("CALL stubborn()")
	free := func() bool { return p.DB.Value(t, "SELECT IS_FREE_LOCK(DATABASE())") == "1" }
	lab.Until(t, "the procedure", func() bool { return !free() })
	p.Lock(t)
	assert.True(t, free())
	assert.Contains(t, call.Denied(t, engine.Locked), "not known")
	assert.Empty(t, p.Notes(t))
}

func TestMySQLKillBehindABalancerReachesOnlyItsSession(t *testing.T) {
	t.Parallel()
	own, other := testdb.New(t, classify.MySQL), testdb.Private(t, classify.MySQL, testdb.Options{})
	other.Exec(t, "CREATE DATABASE IF NOT EXISTS "+own.Name)
	var strays atomic.Int32
	url := lab.Relay(t, own, func(proxy, server net.Conn) {
		if strays.Add(-1) >= 0 {
			wrong, err := net.Dial("tcp", other.Server.Addr)
			if err != nil {
				return
			}
			defer wrong.Close()
			server = wrong
		}
		go func() {
			_, _ = io.Copy(server, proxy)
			server.Close()
		}()
		_, _ = io.Copy(proxy, server)
	})
	p := lab.StartOn(t, own, lab.Set("connections.shop.upstream", url))
	victim, killer := p.Connect(t), p.Connect(t)
	id := victim.Value(t, "SELECT CONNECTION_ID()")
	sleep := victim.Go("SELECT SLEEP(50)")
	lab.Until(t, "the sleep", func() bool {
		return own.Value(t, "SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'SELECT SLEEP%' AND id = "+id) == "1"
	})
	strays.Store(2)
	killer.Exec(t, "KILL QUERY "+id)
	_, _ = sleep.Wait(t)
	assert.Negative(t, strays.Load(), "the kill did not dial again")
	assert.Equal(t, id, victim.Value(t, "SELECT CONNECTION_ID()"))
	assert.Equal(t, [][]string{{"Com_kill", "0"}}, lab.Connect(t, other.URL).Query(t, "SHOW GLOBAL STATUS LIKE 'Com_kill'"))
}

func TestMySQLExpiryReachesTheClientOfAStalledDatabase(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, classify.MySQL)
	var stalled atomic.Bool
	url := lab.Relay(t, db, func(proxy, server net.Conn) {
		go func() { _, _ = io.Copy(proxy, server) }()
		for buffer := make([]byte, 4096); ; {
			n, err := proxy.Read(buffer)
			if err != nil {
				return
			}
			if !stalled.Load() {
				_, _ = server.Write(buffer[:n])
			}
		}
	})
	p := lab.StartOn(t, db, lab.Set("connections.shop.upstream", url), lab.Set("approvals.timeout", "1s"))
	p.Unlock(t)
	s := p.Connect(t)
	s.Query(t, "SELECT * FROM orders")
	stalled.Store(true)
	s.Go("DELETE FROM orders WHERE id = 1").Denied(t, engine.Rejected)
	stalled.Store(false)
}

func TestMySQLSessionShowsTheClientsOwnSettings(t *testing.T) {
	t.Parallel()
	p := lab.StartOn(t, testdb.Private(t, classify.MySQL, testdb.Options{Args: []string{"--transaction-isolation=SERIALIZABLE"}}))
	readOnly := "SELECT @@transaction_read_only"
	if p.DB.MariaDB {
		readOnly = "SELECT @@tx_read_only"
	}
	c := mysqlConnect(t, p.URL(lab.Agent))
	assert.Equal(t, "1", c.value(readOnly))
	c.fails(1792, mysqlInsert)
	c.run("GET DIAGNOSTICS CONDITION 1 @code = MYSQL_ERRNO, @state = RETURNED_SQLSTATE")
	assert.Equal(t, "1792 25006", c.value("SELECT CONCAT(@code, ' ', @state)"))

	const claim = "SELECT * FROM orders FOR UPDATE NOWAIT"
	direct := lab.Connect(t, p.DB.URL)
	c.run("BEGIN", "SELECT * FROM orders")
	direct.Query(t, claim)
	p.Unlock(t, "--mode", "full-access")
	c.run("BEGIN", "SELECT * FROM orders")
	require.Error(t, direct.Go(claim).Fails(t), "a writable transaction is not SERIALIZABLE")
	c.run("COMMIT", "INSERT INTO notes (body) VALUES (@@autocommit + 0)")
	assert.Equal(t, []string{"1"}, p.Notes(t))
	assert.Equal(t, "0", c.value(readOnly))
}
