package stories

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

// impactCard waits for the one pending card to have its last statement's impact.
func impactCard(t *testing.T, p *lab.Proxy) (id string, impact *activity.Impact) {
	t.Helper()
	lab.Until(t, "the impact", func() bool {
		card := p.Card(t)
		id, impact = card.ID, card.Statements[len(card.Statements)-1].Impact
		return impact != nil
	})
	return id, impact
}

// impactExact waits for a card that counts exactly so many rows.
func impactExact(t *testing.T, p *lab.Proxy, rows int64) string {
	t.Helper()
	id, impact := impactCard(t, p)
	require.True(t, impact.Exact, impact.Note)
	require.Equal(t, rows, *impact.Rows)
	return id
}

func impactAddNotes(t *testing.T, p *lab.Proxy, n int) {
	t.Helper()
	p.DB.Exec(t, "INSERT INTO notes (body) VALUES ('old')"+strings.Repeat(", ('old')", n-1))
}

func TestImpactShowsRowsToOperatorsOnly(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		write := p.Connect(t).Go("UPDATE customers SET email = "+lab.Pick(dialect, "name || $1", "concat(name, $1)")+" WHERE id < $2", "!", 3)
		id := impactExact(t, p, 2)
		_, impact := impactCard(t, p)
		sample, err := json.Marshal(impact.Sample)
		require.NoError(t, err)
		assert.JSONEq(t, `{"columns": ["id", "email"], "omitted_columns": 1, "rows": [
			{"before": ["1", "acorn@example.com"], "after": ["1", "Acorn Ltd!"]},
			{"before": ["2", "birch@example.com"], "after": ["2", "Birch & Co!"]}]}`, string(sample))
		assert.Contains(t, p.Run(t, "show", id), "acorn@example.com")
		assert.Len(t, p.DB.Column(t, "SELECT id FROM customers FOR UPDATE NOWAIT"), 5)

		p.Approve(t, id)
		assert.EqualValues(t, 2, write.Succeeds(t))
		logged := p.Entry(t, "UPDATE customers").Statements[0].Impact
		assert.EqualValues(t, 2, *logged.Rows)
		p.Stop(t)
		require.NoError(t, filepath.WalkDir(p.Dir, func(path string, entry os.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			content, err := os.ReadFile(path)
			assert.NotContains(t, string(content), "acorn@example.com", path)
			return err
		}))
	})
}

func TestImpactHoldsAnApprovalToItsCount(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		s := p.Connect(t)
		forms := map[string]func() *lab.Call{
			"text":     func() *lab.Call { return s.Go("DELETE FROM notes WHERE body = 'old'") },
			"prepared": func() *lab.Call { return s.Go("UPDATE notes SET body = $1 WHERE body = $2", "new", "old") },
		}
		if dialect == classify.Postgres || p.DB.MariaDB {
			forms["returning"] = func() *lab.Call {
				return lab.Go(func() (seen int64, err error) {
					rows, err := s.Conn.QueryContext(t.Context(), "DELETE FROM notes WHERE body = 'old' RETURNING id")
					if err != nil {
						return 0, err
					}
					defer rows.Close()
					for rows.Next() {
						seen++
					}
					return seen, rows.Err()
				})
			}
		}
		for name, send := range forms {
			p.DB.Exec(t, "DELETE FROM notes")
			impactAddNotes(t, p, 19)
			write := send()
			id := impactExact(t, p, 19)
			impactAddNotes(t, p, 2)
			p.Approve(t, id)
			assert.Regexp(t, `21 rows.*20`, write.Denied(t, engine.Rejected), name)
			seen, _ := write.Wait(t)
			assert.Zero(t, seen, name)
			assert.Equal(t, "21", s.Value(t, "SELECT count(*) FROM notes WHERE body IN ('old')"), name)
			entry := p.Entry(t, "WHERE body = ")
			assert.Equal(t, activity.Failed, entry.Status, name)
			assert.Contains(t, entry.Error, "21 rows", name)
			assert.EqualValues(t, 20, *entry.MaxRows, name)

			write = send()
			id = impactExact(t, p, 21)
			impactAddNotes(t, p, 2)
			p.Approve(t, id)
			assert.EqualValues(t, 23, write.Succeeds(t), name)
			assert.NotContains(t, p.Notes(t), "old", name)
		}
	})
}

func TestImpactBoundInATransactionUndoesOnlyItsStatement(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		s := p.Connect(t)
		s.Exec(t, lab.Pick(dialect, "BEGIN", "SET autocommit = 0"))
		s.Query(t, "SELECT * FROM notes")
		write := s.Go("INSERT INTO notes (body) VALUES ('old')")
		p.Approve(t, impactExact(t, p, 1))
		write.Succeeds(t)

		s.Exec(t, "SAVEPOINT mine")
		write = s.Go("DELETE FROM notes WHERE body = $1", "old")
		id := impactExact(t, p, 1)
		impactAddNotes(t, p, 2)
		p.Approve(t, id)
		assert.Contains(t, write.Denied(t, engine.Rejected), "3 rows")
		if dialect == classify.Postgres { // as after any error
			require.ErrorContains(t, s.Go("SELECT 1").Fails(t), "25P02")
			s.Exec(t, "ROLLBACK TO mine")
		}
		s.Exec(t, "COMMIT")
		assert.Equal(t, []string{"old", "old", "old"}, p.Notes(t))
	})
}

func TestImpactInATransactionTakesBinaryValues(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		db := testdb.New(t, dialect)
		db.Exec(t, "CREATE TABLE tokens (id int PRIMARY KEY, secret "+lab.Pick(dialect, "bytea", "varbinary(2)")+", price decimal(5,2))")
		p := lab.StartOn(t, db)
		p.Unlock(t)
		s := p.Connect(t)
		s.Exec(t, "BEGIN")
		secret := []byte{0xff, 0}
		write := s.Go("INSERT INTO tokens VALUES (1, $1, 1), (2, $2, 1), (3, NULL, 1)", secret, secret)
		p.Approve(t, impactExact(t, p, 3))
		write.Succeeds(t)

		write = s.Go("UPDATE tokens SET price = $1 WHERE secret = $2", 2.5, secret)
		p.Approve(t, impactExact(t, p, 2))
		assert.EqualValues(t, 2, write.Succeeds(t))

		write = s.Go(lab.Pick(dialect,
			"DELETE FROM tokens WHERE id IN (SELECT id FROM tokens WHERE price > $1 ORDER BY id LIMIT $2)",
			"DELETE FROM tokens WHERE price > $1 LIMIT $2"), 2, 1)
		p.Approve(t, impactExact(t, p, 1))
		assert.EqualValues(t, 1, write.Succeeds(t))
	})
}

func TestImpactHoldsEachUpdateOfABatchToItsCount(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t)
	conn, err := pgx.Connect(t.Context(), p.URL(lab.Agent))
	require.NoError(t, err)
	defer conn.Close(t.Context())
	var batch pgx.Batch
	for _, customer := range []int{1, 3} {
		batch.Queue("UPDATE orders SET status = $1 WHERE customer_id = $2", "void", customer)
	}
	write := lab.Go(func() (int64, error) { return 0, conn.SendBatch(t.Context(), &batch).Close() })
	id := impactExact(t, p, 2)
	p.DB.Exec(t, "INSERT INTO orders VALUES (11, 3, 1, 'new')")
	p.Approve(t, id)
	assert.Regexp(t, `3 rows.*2`, write.Denied(t, engine.Rejected))
	assert.Equal(t, "0", p.DB.Value(t, "SELECT count(*) FROM orders WHERE status = 'void'"))
}

func TestImpactCountThatFailsOrIsCutShortSparesTheTransaction(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, lab.Set("approvals.impact_timeout", "1h"))
		p.Unlock(t)
		s := p.Connect(t)
		s.Exec(t, "BEGIN")
		write := s.Go("INSERT INTO notes (body) VALUES ('kept')")
		p.Approve(t, p.Card(t).ID)
		write.Succeeds(t)

		// Only the sample computes a value that fails, for a row that the write then does not find.
		p.DB.Exec(t, "INSERT INTO customers VALUES (6, 'passing', NULL)")
		write = s.Go("UPDATE customers SET email = (SELECT status FROM orders WHERE customers.id > 0) WHERE id = 6")
		id, impact := impactCard(t, p)
		assert.Contains(t, impact.Note, "could not be computed")
		p.DB.Exec(t, "DELETE FROM customers WHERE id = 6")
		p.Approve(t, id)
		assert.Zero(t, write.Succeeds(t))

		// The count sleeps, for a row that the write then does not find, until the approval ends it.
		p.DB.Exec(t, "INSERT INTO customers VALUES (7, 'slow', NULL)")
		write = s.Go("DELETE FROM notes WHERE id = (SELECT 100 + " +
			lab.Pick(dialect, "length(pg_sleep(id * 100)::text)", "SLEEP(id * 100)") + " FROM customers WHERE name = 'slow')")
		lab.Until(t, "the count to sleep", func() bool {
			return p.DB.Value(t, lab.Pick(dialect,
				"SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'",
				"SELECT count(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND STATE = 'User sleep'")) == "1"
		})
		p.DB.Exec(t, "DELETE FROM customers WHERE id = 7")
		p.Approve(t, p.Card(t).ID)
		assert.Zero(t, write.Succeeds(t))
		s.Exec(t, "COMMIT")
		assert.Equal(t, []string{"kept"}, p.Notes(t))
	})
}

func TestImpactOfASlowCountIsAnEstimateAndStillABound(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, lab.Set("approvals.impact_timeout", "2s"))
		p.Unlock(t)
		write := p.Connect(t).Go("DELETE FROM orders WHERE id < 2 AND " + lab.Pick(dialect, "pg_sleep(3)::text = ''", "SLEEP(3) = 0"))
		id, impact := impactCard(t, p)
		assert.True(t, impact.Estimate, impact.Note)
		assert.False(t, impact.Exact)
		p.Approve(t, id)
		assert.EqualValues(t, 1, write.Succeeds(t))
		assert.Equal(t, *impact.Rows+max(*impact.Rows/10, 10), *p.Entry(t, "DELETE FROM orders").MaxRows)
	})
}

func TestImpactMaxRowsReplacesTheCount(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		s := p.Connect(t)
		impactAddNotes(t, p, 3)
		write := s.Go("DELETE FROM notes")
		p.Approve(t, impactExact(t, p, 3), "--max-rows", "2")
		assert.Regexp(t, `3 rows.*2`, write.Denied(t, engine.Rejected))
		assert.Len(t, p.Notes(t), 3)

		// The bound is on the whole request.
		batch := lab.Spawn(t, p.Shell(t, p.URL(lab.Agent), lab.Pick(dialect,
			`BEGIN \; DELETE FROM notes \; DELETE FROM orders \; COMMIT;`,
			"DELIMITER //\nBEGIN; DELETE FROM notes; DELETE FROM orders; COMMIT//")))
		p.Approve(t, p.Card(t).ID, "--max-rows", "12")
		assert.Regexp(t, `13 rows.*12`, batch.Fails(t))
		assert.Equal(t, "10", p.DB.Value(t, "SELECT count(*) FROM orders"))
		assert.Len(t, p.Notes(t), 3)

		write = s.Go("DELETE FROM notes")
		id := impactExact(t, p, 3)
		impactAddNotes(t, p, 7)
		p.Approve(t, id, "--max-rows", "10")
		assert.EqualValues(t, 10, write.Succeeds(t))
	})
}

func TestImpactConfiguredBoundCoversModesAndRules(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, lab.Set("approvals.max_rows", 3))
		s := p.Connect(t)
		const reprice = "UPDATE orders SET total = total + 1 WHERE id <= $1"
		bounded := func(by string, most int) {
			t.Helper()
			before := p.DB.Value(t, "SELECT sum(total) FROM orders")
			assert.Regexp(t, fmt.Sprintf(`%d rows.*%d`, most+1, most), s.Go(reprice, most+1).Denied(t, engine.Rejected), by)
			assert.Equal(t, before, p.DB.Value(t, "SELECT sum(total) FROM orders"), by)
			assert.Equal(t, by, p.Entry(t, "UPDATE orders").DecidedBy)
			assert.EqualValues(t, most, s.Exec(t, reprice, most), by)
		}
		for _, mode := range []string{"auto-accept-edits", "full-access"} {
			p.Unlock(t, "--mode", mode)
			bounded("mode:"+mode, 3)
			p.ApproveCall(t, s.Go(reprice, 4), "--max-rows", "4")
		}

		p.Unlock(t, "--mode", "supervised")
		write := s.Go(reprice, 6)
		p.Approve(t, impactExact(t, p, 6), "--always")
		assert.EqualValues(t, 6, write.Succeeds(t), "an operator's approval is held to its own count")
		bounded("rule:always-allow", 6)
	})
}

func TestImpactBoundFollowsHowMySQLCounts(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.MySQL)
	p.Unlock(t)
	for matched, rows := range map[bool]int64{false: 6, true: 10} {
		p.DB.Exec(t, "UPDATE orders SET status = IF(id <= 4, 'paid', 'new')")
		write := lab.Connect(t, fmt.Sprintf("%s?clientFoundRows=%t", p.URL(lab.Agent), matched)).Go("UPDATE orders SET status = $1", "paid")
		p.Approve(t, impactExact(t, p, rows))
		assert.Equal(t, rows, write.Succeeds(t))
	}
}

func TestImpactPromisesNoBoundOnMyISAM(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, classify.MySQL)
	db.Exec(t, "ALTER TABLE notes ENGINE=MyISAM")
	p := lab.StartOn(t, db, lab.Set("approvals.max_rows", 1))
	p.Unlock(t, "--mode", "full-access")
	impactAddNotes(t, p, 2)

	write := p.Connect(t).Go("DELETE FROM notes WHERE body = 'old'")
	id, impact := impactCard(t, p)
	assert.True(t, impact.Irreversible)
	assert.Contains(t, p.Run(t, "show", id), "cannot roll back")
	assert.Contains(t, p.Fails(t, "approve", id, "--max-rows", "1"), "cannot roll back")
	impactAddNotes(t, p, 3)
	p.Approve(t, id)
	assert.EqualValues(t, 5, write.Succeeds(t))
}

func TestImpactOfASchemaChange(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		write := p.Connect(t).Go("TRUNCATE orders")
		id, impact := impactCard(t, p)
		assert.EqualValues(t, 10, *impact.Rows)
		assert.Positive(t, *impact.Bytes)
		assert.Equal(t, []string{"view paid_orders"}, impact.Dependents)
		assert.Equal(t, "readers and writers", impact.Blocks)
		p.Approve(t, id)
		write.Succeeds(t)
	})
}
