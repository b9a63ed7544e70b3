package stories

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

func TestAgentReadsWhatADirectSessionReads(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		direct, agent := lab.Connect(t, p.DB.URL), p.Connect(t)
		for _, query := range []string{
			"SELECT * FROM customers ORDER BY id",
			"SELECT * FROM paid_orders ORDER BY id",
			"SELECT c.name, sum(o.total) FROM customers c JOIN orders o ON o.customer_id = c.id GROUP BY c.name ORDER BY 2",
			"WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 900) SELECT i FROM n",
			"SELECT id, rank() OVER (PARTITION BY status ORDER BY total) FROM orders ORDER BY id",
			"SELECT 'DROP TABLE orders; --' /* DELETE FROM orders */",
			"SELECT * FROM notes",
			"SELECT repeat('楓', 1000000)",
			"SELECT count(*) FROM orders WHERE id IN (0" + strings.Repeat(", 7", 20000) + ")",
		} {
			assert.Equal(t, direct.Query(t, query), agent.Query(t, query), "%.80s", query)
		}
		const bound = "SELECT name, email FROM customers WHERE id > $1 AND name <> $2 ORDER BY id"
		assert.Equal(t, direct.Query(t, bound, 2, "Café Cèdre"), agent.Query(t, bound, 2, "Café Cèdre"))

		const wrong = "SELECT no_such_column FROM orders"
		assert.Equal(t, direct.Go(wrong).Fails(t).Error(), agent.Go(wrong).Fails(t).Error())
	})
}

func TestLockedConnectionRefusesEveryKindOfWrite(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		agent := p.Connect(t)
		for _, write := range append([]string{
			lab.InsertNote,
			"UPDATE orders SET status = 'void' WHERE id = 1",
			"/* only looking */ delete FROM orders",
			"SELECT 1; " + lab.InsertNote,
			"SELECT * FROM orders FOR UPDATE",
			"SELECT add_note('x')",
			"SELECT * FROM noting_view",
			"CALL write_note('x')",
			"TRUNCATE notes",
			"DROP TABLE orders",
			"CREATE TEMPORARY TABLE scratch (id int)",
			"CREATE USER intruder",
		}, lab.Pick(dialect,
			[]string{"WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone", "SELECT nextval('ticket_seq')", "EXPLAIN ANALYZE " + lab.InsertNote},
			[]string{"/*!50000 DELETE FROM orders */", "REPLACE INTO notes VALUES (1, 'x')", "LOCK TABLES orders WRITE"})...) {
			agent.Go(write).Denied(t, engine.Locked)
			require.Equal(t, "10", agent.Value(t, "SELECT count(*) FROM orders"), "after %s", write)
		}
		agent.Go(lab.InsertBoundNote, "x").Denied(t, engine.Locked)
		assert.Empty(t, p.Notes(t))
		assert.Empty(t, p.Pending(t))
	})
}

func TestRefusalSaysWhyAndHowToVouch(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		message := lab.Start(t, dialect).Connect(t).Go("SELECT add_note('x')").Denied(t, engine.Locked)
		assert.Contains(t, message, "add_note")
		assert.Contains(t, message, "read_functions")
	})
}

func TestSecondGuardStopsWhatTheClassifierWasToldIsHarmless(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		for _, prelude := range append([]string{
			"SELECT 1",
			"START TRANSACTION READ WRITE",
		}, lab.Pick(dialect,
			[]string{"SET SESSION CHARACTERISTICS AS TRANSACTION READ WRITE", "BEGIN; SET TRANSACTION READ WRITE", "RESET ALL", "DISCARD ALL"},
			[]string{"SET SESSION TRANSACTION READ WRITE", "SET TRANSACTION READ WRITE", "SET autocommit = 0"})...) {
			agent := p.Connect(t)
			agent.Exec(t, prelude)
			assert.Regexp(t, "(?i)read.only", agent.Go(lab.DisguisedWrite).Fails(t).Error(), "after %s", prelude)
			agent.Exec(t, "COMMIT")
		}
		assert.Empty(t, p.Notes(t))
	})
}

func TestRefusalLeavesATransactionAsAServerErrorWould(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		agent := lab.Start(t, dialect).Connect(t)
		agent.Exec(t, "BEGIN")
		agent.Exec(t, "SAVEPOINT before_write")
		agent.Go(lab.InsertNote).Denied(t, engine.Locked)
		if dialect == classify.Postgres {
			assert.ErrorContains(t, agent.Go(lab.CountNotes).Fails(t), "25P02")
		}
		agent.Exec(t, "ROLLBACK TO SAVEPOINT before_write")
		assert.Equal(t, "0", agent.Value(t, lab.CountNotes))
		agent.Exec(t, "COMMIT")
	})
}

func TestViewAddedByAMigrationIsJudgedWithoutARestart(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		agent := p.Connect(t)
		assert.Equal(t, "4", agent.Value(t, "SELECT count(*) FROM paid_orders"))
		p.DB.Exec(t, "CREATE VIEW harmless AS SELECT count(*) AS n FROM orders")
		p.DB.Exec(t, "CREATE VIEW harmful AS SELECT add_note('x') AS n")
		assert.Equal(t, "10", agent.Value(t, "SELECT n FROM harmless"))
		agent.Go("SELECT n FROM harmful").Denied(t, engine.Locked)
		assert.Empty(t, p.Notes(t))
	})
}

func TestOnlyAnAgentsOwnPasswordLetsItIn(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, lab.Set("agents.stranger", map[string]any{"password": lab.Password, "connections": []string{}}))
		for _, login := range [][2]string{
			{lab.Agent, "wrong"}, {lab.Agent, lab.Token}, {"nobody", lab.Password}, {"stranger", lab.Password}, {testdb.User, testdb.Password},
		} {
			_, err := lab.TryConnect(t, testdb.URL(dialect, login[0], login[1], p.Addr, p.DB.Name))
			lab.Denied(t, err, engine.BadLogin)
		}
		_, err := lab.TryConnect(t, testdb.URL(dialect, lab.Agent, lab.Password, p.Addr, lab.Pick(dialect, "postgres", "mysql")))
		lab.Denied(t, err, engine.WrongDatabase)
		assert.Equal(t, "1", p.Connect(t).Value(t, "SELECT 1"))
	})
}

func TestTLSIsVerifiedOnBothSides(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		db := testdb.Private(t, dialect, testdb.Options{TLS: true})
		cert, key, err := testdb.WriteCertificate(t.TempDir())
		require.NoError(t, err)
		trusting := func(authority string) lab.Option {
			return lab.Set("connections.shop.upstream", fmt.Sprintf("%s?sslmode=verify-full&sslrootcert=%s", db.URL, authority))
		}
		p := lab.StartOn(t, db, trusting(db.Server.CertFile), lab.Set("tls.cert", cert), lab.Set("tls.key", key))

		url, flags := p.URL(lab.Agent)+"?sslmode=verify-full&sslrootcert="+cert, []string(nil)
		if dialect == classify.MySQL {
			url, flags = p.URL(lab.Agent), []string{"--ssl-ca=" + cert, "--ssl-mode=VERIFY_IDENTITY"}
			if db.MariaDB {
				flags[1] = "--ssl-verify-server-cert"
			}
		}
		upstreamVersion := lab.Pick(dialect, "SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()", "SHOW STATUS LIKE 'Ssl_version'")
		assert.Contains(t, lab.Output(t, p.Shell(t, url, upstreamVersion, flags...)), "TLSv1.")

		_, err = lab.TryConnect(t, lab.StartOn(t, db, trusting(cert)).URL(lab.Agent))
		lab.Denied(t, err, engine.UpstreamDown)
	})
}
