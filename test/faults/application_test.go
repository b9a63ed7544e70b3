package faults

import (
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/operator/control"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

var yieldsSoon = lab.Set("connections.shop.max_blocking", "1s")

func sleepFor(dialect classify.Dialect, seconds string) string {
	return "SELECT " + lab.Pick(dialect, "pg_sleep", "SLEEP") + "(" + seconds + ")"
}

func TestAgentsShareAQuarterOfTheServersConnections(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		db := testdb.Private(t, dialect, testdb.Options{})
		db.Exec(t, lab.Pick(dialect, "ALTER DATABASE "+db.Name+" CONNECTION LIMIT 32", "SET GLOBAL max_connections = 32"))
		p := lab.StartOn(t, db)
		for agent, room := range []int{6, 2} {
			url := p.URL([]string{lab.ReadOnlyAgent, lab.Agent}[agent])
			for range room {
				lab.Connect(t, url)
			}
			_, err := lab.TryConnect(t, url)
			assert.Contains(t, lab.Denied(t, err, engine.TooManySessions), "8 sessions")
		}
	})
}

func TestMemorySettingsInEverySpelling(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		agent := lab.Start(t, dialect).Connect(t)
		for _, sql := range lab.Pick(dialect,
			[]string{"SET work_mem = '8MB'", "SET work_mem = 4096", "RESET work_mem", "SELECT set_config('work_mem', '8MB', false)"},
			[]string{"SET sort_buffer_size = 1048576", "SET sort_buffer_size = DEFAULT", "SELECT /*+ SET_VAR(sort_buffer_size = 16M) */ 1"},
		) {
			agent.Exec(t, sql)
		}
		for _, sql := range lab.Pick(dialect,
			[]string{
				"SET work_mem = '1GB'", "SET work_mem = 4096000", "SET LOCAL temp_buffers = 40000", "SET hash_mem_multiplier = 1000",
				"SELECT set_config('work_mem', '8GB', false)", "SELECT set_config('work_mem', '8' || 'GB', false)",
			},
			[]string{
				"SET sort_buffer_size = 1048576000", "SET @@session.join_buffer_size = 1 << 40", "SET tmp_table_size = @big",
				"SELECT /*+ SET_VAR(sort_buffer_size = 16G) */ 1",
			},
		) {
			assert.Contains(t, agent.Go(sql).Denied(t, engine.Locked), "256 MB", sql)
		}
	})
}

func TestTimeoutSparesWritesAndBatches(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, lab.Set("connections.shop.statement_timeout", "1500ms"))
		agent := lab.Connect(t, lab.WithQuery(p.URL(lab.Agent), lab.Pick(dialect, "sslmode=disable", "multiStatements=true")))
		agent.Exec(t, strings.Repeat(sleepFor(dialect, "0.2")+";", 10))
		agent.Go("SELECT 1; "+sleepFor(dialect, "50")).Denied(t, engine.Cancelled)
		p.Unlock(t)
		p.ApproveCall(t, agent.Go("INSERT INTO notes (body) SELECT 'slow' FROM ("+sleepFor(dialect, "2")+") AS s"))
		assert.Equal(t, []string{"slow"}, p.Notes(t))
	})
}

func TestTimeoutIsForEachStatementOfAPipeline(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres, lab.Set("connections.shop.statement_timeout", "1500ms"))
	conn, err := pgx.Connect(t.Context(), p.URL(lab.Agent))
	require.NoError(t, err)
	defer conn.Close(t.Context())
	var batch pgx.Batch
	for range 10 {
		batch.Queue("SELECT pg_sleep(0.2)")
	}
	require.NoError(t, conn.SendBatch(t.Context(), &batch).Close())
}

func TestSessionsShowTheirSQLAndBackend(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		agent := p.Connect(t)
		backend := agent.Value(t, lab.Pick(dialect, "SELECT pg_backend_pid()", "SELECT CONNECTION_ID()"))
		p.Unlock(t)
		held := agent.Go(lab.Pick(dialect, "ALTER ROLE nobody PASSWORD 'hunter2'", "ALTER USER nobody IDENTIFIED BY 'hunter2'"))
		card := p.Card(t)
		shown := p.Run(t, "sessions")
		assert.Contains(t, shown, "nobody")
		assert.NotContains(t, shown, "hunter2")
		p.Reject(t, card.ID)
		held.Denied(t, engine.Rejected)

		agent.Go(sleepFor(dialect, "5"))
		var sessions []control.Session
		lab.Until(t, "the running statement", func() bool {
			p.Get(t, "/v1/sessions", &sessions)
			return sessions[0].SQL == sleepFor(dialect, "5")
		})
		assert.Equal(t, backend, strconv.FormatUint(sessions[0].Backend, 10))
	})
}

func TestIdleReaderYieldsAndABystanderDoesNot(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, yieldsSoon)
		reader, bystander := p.Connect(t), p.Connect(t)
		reader.Exec(t, "BEGIN")
		reader.Exec(t, lab.CountNotes)
		bystander.Exec(t, "BEGIN")
		bystander.Exec(t, "SELECT count(*) FROM orders")
		lab.Connect(t, p.DB.URL).Exec(t, "ALTER TABLE notes ADD COLUMN x int")
		assert.Contains(t, reader.Go("SELECT 1").Denied(t, engine.Aborted), "max_blocking")
		reader.Exec(t, "ROLLBACK")
		reader.Exec(t, lab.CountNotes)
		bystander.Exec(t, "COMMIT")
	})
}

func TestHeldWriterYieldsAndItsCardSaysWhy(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, lab.Set("connections.shop.max_blocking", "1m"))
		p.Unlock(t)
		agent := p.Connect(t)
		agent.Exec(t, "BEGIN")
		p.ApproveCall(t, agent.Go("UPDATE orders SET status = 'agent' WHERE id = 1"))
		held := agent.Go(lab.InsertNote)
		assert.Contains(t, p.Card(t).Warnings, "While it waits, its transaction holds locks on rows of orders.")
		application := lab.Connect(t, p.DB.URL).Go("UPDATE orders SET total = 11 WHERE id = 1")
		lab.Until(t, "the waiter on the card", func() bool {
			return strings.Contains(strings.Join(p.Card(t).Warnings, " "), "The application is waiting")
		})
		p.Reload(t, yieldsSoon)
		application.Succeeds(t)
		assert.Contains(t, held.Denied(t, engine.Aborted), "max_blocking")
		agent.Go("COMMIT").Fails(t)
		assert.NotEqual(t, "agent", p.DB.Value(t, "SELECT status FROM orders WHERE id = 1"))
	})
}

func TestSessionLockYields(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, yieldsSoon)
		p.Unlock(t)
		agent, lock := p.Connect(t), lab.Pick(dialect, "SELECT pg_advisory_lock(1)", "SELECT GET_LOCK(DATABASE(), 600)")
		p.ApproveCall(t, agent.Go(lock))
		lab.Connect(t, p.DB.URL).Exec(t, lock)
		agent.Go("SELECT 1").Fails(t)
	})
}

func TestSchemaChangeStopsWaitingForItsLock(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, yieldsSoon)
		p.Unlock(t, "--mode", "full-access")
		report, agent := lab.Connect(t, p.DB.URL), p.Connect(t)
		report.Exec(t, "BEGIN")
		report.Exec(t, lab.CountNotes)
		agent.Exec(t, lab.Pick(dialect, "SET lock_timeout = 0", "SET lock_wait_timeout = 100000"))
		assert.Contains(t, agent.Go("ALTER TABLE notes ADD COLUMN x int").Denied(t, engine.Cancelled), "max_blocking")
		agent.Exec(t, lab.CountNotes)
	})
}

func TestWriterYieldsToWaitersThatItsAccountCannotSee(t *testing.T) {
	t.Parallel()
	db := testdb.Private(t, classify.MySQL, testdb.Options{})
	db.Exec(t, "CREATE USER narrow IDENTIFIED BY 'narrow'")
	db.Exec(t, "GRANT ALL ON "+db.Name+".* TO narrow")
	_, address, _ := strings.Cut(db.URL, "@")
	p := lab.StartOn(t, db, yieldsSoon, lab.Set("connections.shop.upstream", "mysql://narrow:narrow@"+address))
	p.Unlock(t)
	agent := p.Connect(t)
	agent.Exec(t, "BEGIN")
	p.ApproveCall(t, agent.Go("UPDATE orders SET status = 'agent' WHERE id = 1"))
	lab.Connect(t, db.URL).Exec(t, "UPDATE orders SET total = 11 WHERE id = 1")
	agent.Go("COMMIT").Denied(t, engine.Aborted)
}
