package stories

import (
	"errors"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

const deferredSweep = `CREATE FUNCTION sweep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM notes; RETURN NULL; END';
	CREATE CONSTRAINT TRIGGER sweep AFTER UPDATE ON orders INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION sweep()`

func eachQueryMode(t *testing.T, story func(t *testing.T, p *lab.Proxy, agent *lab.Session)) {
	t.Parallel()
	for _, mode := range []string{"simple_protocol", "exec"} {
		t.Run(mode, func(t *testing.T) {
			p := lab.Start(t, classify.Postgres)
			p.DB.Exec(t, deferredSweep)
			impactAddNotes(t, p, 300)
			p.Unlock(t)
			story(t, p, lab.Connect(t, lab.WithQuery(p.URL(lab.Agent), "default_query_exec_mode="+mode)))
		})
	}
}

func TestBoundCountsDeferredTriggersOfALoneWrite(t *testing.T) {
	eachQueryMode(t, func(t *testing.T, p *lab.Proxy, agent *lab.Session) {
		costsOneMoreCard(t, p, 301, func() *lab.Call { return agent.Go("UPDATE orders SET total = 1 WHERE id = $1", 1) }, func() {
			assert.Len(t, p.Notes(t), 300)
			p.AwaitOutcome(t, "UPDATE orders", activity.RolledBack)
		})
		assert.Empty(t, p.Notes(t))
		assert.Equal(t, "0", agent.Value(t, "SELECT count(*) FROM pg_cursors WHERE is_holdable"))
	})
}

func TestBoundCountsDeferredTriggersOfATransaction(t *testing.T) {
	eachQueryMode(t, func(t *testing.T, p *lab.Proxy, agent *lab.Session) {
		write := func(sql string, flags ...string) (most int64) {
			call := agent.Go(sql)
			card := boundCard(t, p)
			p.Approve(t, card.ID, flags...)
			call.Succeeds(t)
			return *card.MaxRows
		}
		for i, ending := range []string{"COMMIT", "COMMIT AND CHAIN", "SET CONSTRAINTS ALL IMMEDIATE", "SET CONSTRAINTS sweep IMMEDIATE", "PREPARE TRANSACTION 'x'"} {
			sql := fmt.Sprintf("UPDATE orders SET total = %d WHERE id = 1", i)
			agent.Exec(t, "BEGIN")
			// Neither a write that is taken back nor one that defers nothing leaves room for the trigger.
			agent.Exec(t, "SAVEPOINT s")
			write("UPDATE orders SET total = 1 WHERE id = 2", "--max-rows", "1000")
			agent.Exec(t, "ROLLBACK TO s")
			write("UPDATE customers SET name = 'n' WHERE id = 1", "--max-rows", "1000")
			assert.EqualValues(t, 11, write(sql))
			agent.Value(t, lab.CountNotes)
			end := agent.Go(ending)
			if ending == "PREPARE TRANSACTION 'x'" {
				p.Approve(t, p.Card(t).ID)
			}
			assert.Contains(t, end.Denied(t, engine.Rejected), "touched 301 rows with its deferred triggers, past the bound of 11", ending)
			p.AwaitOutcome(t, sql, activity.RolledBack)
			agent.Exec(t, "ROLLBACK")
			assert.Len(t, p.Notes(t), 300, ending)
		}

		agent.Exec(t, "BEGIN")
		assert.EqualValues(t, 331, write("UPDATE orders SET total = 0 WHERE id = 1"))
		agent.Exec(t, "SAVEPOINT s")
		agent.Exec(t, "SET CONSTRAINTS ALL IMMEDIATE")
		agent.Exec(t, "ROLLBACK TO s")
		agent.Exec(t, "COMMIT")
		assert.Empty(t, p.Notes(t))
		assert.Equal(t, "0", agent.Value(t, "SELECT count(*) FROM pg_cursors WHERE is_holdable"))
	})
}

func TestDeferredTriggersPastAModesBoundMakeACard(t *testing.T) {
	eachQueryMode(t, func(t *testing.T, p *lab.Proxy, agent *lab.Session) {
		p.Reload(t, lab.Set("approvals.max_rows", 100))
		p.Unlock(t, "--mode", "auto-accept-edits")
		const second = "UPDATE orders SET total = 1 WHERE id IN (2, 3)"
		agent.Exec(t, "BEGIN")
		agent.Exec(t, touchOrder)
		agent.Exec(t, second)
		assert.Contains(t, agent.Go("COMMIT").Denied(t, engine.Rejected), "triggers of 2 writes touched 300 rows, past the 197")

		agent.Exec(t, "BEGIN")
		agent.Exec(t, touchOrder)
		write := agent.Go(second)
		assert.EqualValues(t, 302, *boundCard(t, p).Statements[0].Impact.TotalRows)
		p.ApproveCall(t, write)
		agent.Exec(t, "COMMIT")
		assert.Empty(t, p.Notes(t))
	})
}

func TestCountedDeferredTriggersRunAsOnADirectConnection(t *testing.T) {
	t.Parallel()
	const schema = `CREATE TABLE parent (id int PRIMARY KEY);
		CREATE TABLE child (n int UNIQUE INITIALLY DEFERRED, parent int REFERENCES parent INITIALLY DEFERRED);
		CREATE FUNCTION late() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			RAISE NOTICE 'start %', NEW.n;
			IF NEW.n = 1 THEN INSERT INTO child VALUES (2, 2); INSERT INTO parent VALUES (2); END IF;
			IF NEW.n = 3 THEN INSERT INTO parent VALUES (3); END IF;
			IF NEW.n = 4 THEN PERFORM ('x' || NEW.n)::int; END IF;
			RAISE NOTICE 'end %', NEW.n;
			RETURN NULL;
		END $$;
		CREATE CONSTRAINT TRIGGER late AFTER INSERT ON child INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION late()`
	script := []string{
		"INSERT INTO child VALUES (1, NULL)", "INSERT INTO child VALUES (3, 3)", "INSERT INTO child VALUES (4, NULL)", "INSERT INTO child VALUES (1, NULL)",
		"BEGIN", "INSERT INTO child VALUES (5, 5)", "INSERT INTO parent VALUES (5)", "COMMIT AND CHAIN",
		"INSERT INTO child VALUES (6, NULL)", "SET CONSTRAINTS late IMMEDIATE", "INSERT INTO child VALUES (7, 7)", "COMMIT",
		"BEGIN", "INSERT INTO child VALUES (8, 8)", "SET CONSTRAINTS ALL IMMEDIATE", "COMMIT",
		"BEGIN", "INSERT INTO child VALUES (9, NULL)", "SELECT 1 / 0", "COMMIT",
		"SELECT FROM child",
	}
	transcript := func(url string, extended bool) (lines []string) {
		config, err := pgconn.ParseConfig(url)
		require.NoError(t, err)
		config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { lines = append(lines, n.Message) }
		conn, err := pgconn.ConnectConfig(t.Context(), config)
		require.NoError(t, err)
		defer conn.Close(t.Context())
		for _, sql := range script {
			var tag pgconn.CommandTag
			if extended {
				tag, err = conn.ExecParams(t.Context(), sql, nil, nil, nil, nil).Close()
			} else {
				var results []*pgconn.Result
				if results, err = conn.Exec(t.Context(), sql).ReadAll(); len(results) > 0 {
					tag = results[0].CommandTag
				}
			}
			if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
				lines = append(lines, failure.Detail, failure.Where)
			}
			lines = append(lines, fmt.Sprintf("%s: %s %v %c", sql, tag, err, conn.TxStatus()))
		}
		return lines
	}
	for _, extended := range []bool{false, true} {
		direct, p := testdb.New(t, classify.Postgres), lab.Start(t, classify.Postgres)
		direct.Exec(t, schema)
		p.DB.Exec(t, schema)
		p.Unlock(t, "--mode", "auto-accept-edits")
		assert.Equal(t, transcript(direct.URL, extended), transcript(p.URL(lab.Agent), extended))
	}
}

func TestBoundStopsATriggerThatRemovesAWholeTable(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	impactAddNotes(t, p, 300)
	p.Unlock(t, "--mode", "auto-accept-edits", "--yes")
	agent := p.Connect(t)
	write := func(i int, trigger, body string) *lab.Call {
		p.DB.Exec(t, "DROP FUNCTION IF EXISTS sweep CASCADE; CREATE FUNCTION sweep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN "+body+
			"; RETURN NULL; END'; CREATE "+trigger+" FOR EACH ROW EXECUTE FUNCTION sweep()")
		return agent.Go(fmt.Sprintf("UPDATE orders SET total = %d WHERE id = 1", i))
	}
	const immediate, deferred = "TRIGGER sweep AFTER UPDATE ON orders", "CONSTRAINT TRIGGER sweep AFTER UPDATE ON orders INITIALLY DEFERRED"
	for i, c := range [][2]string{{immediate, "TRUNCATE notes"}, {immediate, "DROP TABLE notes"}, {deferred, "TRUNCATE notes"}} {
		assert.Contains(t, write(i, c[0], c[1]).Denied(t, engine.Rejected), "truncated, altered or dropped a table", c)
		assert.Len(t, p.Notes(t), 300, c)
	}
	write(9, immediate, "CREATE TEMPORARY TABLE scratch (id int PRIMARY KEY, body text); TRUNCATE scratch").Succeeds(t)
}
