package stories

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/test/lab"
)

// startWithInvoices gives customer 5 two invoices, of which the first has two lines.
func startWithInvoices(t *testing.T, dialect classify.Dialect) *lab.Proxy {
	p := lab.Start(t, dialect)
	p.DB.Exec(t, "CREATE TABLE invoices (id int PRIMARY KEY, customer int, FOREIGN KEY (customer) REFERENCES customers (id) ON DELETE CASCADE)")
	p.DB.Exec(t, "CREATE TABLE items (invoice int, FOREIGN KEY (invoice) REFERENCES invoices (id) ON DELETE SET NULL)")
	p.DB.Exec(t, "INSERT INTO invoices VALUES (1, 5), (2, 5)")
	p.DB.Exec(t, "INSERT INTO items VALUES (1), (1)")
	p.Unlock(t)
	return p
}

func TestCascadeThatOutgrowsItsCardIsRolledBack(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := startWithInvoices(t, dialect)
		agent := p.Connect(t)
		write := agent.Go("DELETE FROM customers WHERE id = $1", 5)
		id, impact := impactCard(t, p)
		assert.EqualValues(t, 5, *impact.TotalRows)
		assert.Equal(t, []activity.TableRows{{Table: "invoices", Rows: 2}, {Table: "items", Rows: 2}}, impact.Cascaded)
		p.DB.Exec(t, "INSERT INTO items VALUES (2)")
		p.Approve(t, id)
		assert.Contains(t, write.Denied(t, engine.Rejected), "6 rows")
		assert.Len(t, p.DB.Column(t, "SELECT id FROM invoices"), 2)

		write = agent.Go("DELETE FROM customers WHERE id = $1", 5)
		p.Approve(t, impactExact(t, p, 1))
		assert.EqualValues(t, 1, write.Succeeds(t))
	})
}

func TestCascadeCountsInAnyFormOfWrite(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := startWithInvoices(t, dialect)
		agent := p.Connect(t)
		agent.Exec(t, lab.Pick(dialect, "PREPARE gone (int) AS DELETE FROM customers WHERE id = $1", "PREPARE gone FROM 'DELETE FROM customers WHERE id = 5'"))
		writes := lab.Pick(dialect, []string{
			"EXECUTE gone (5)",
			"MERGE INTO customers c USING (SELECT 5 AS id) s ON c.id = s.id WHEN MATCHED THEN DELETE",
			"WITH a AS (INSERT INTO notes (body) VALUES ('x')), b AS (DELETE FROM customers WHERE id = 5) SELECT 1",
		}, []string{
			"EXECUTE gone",
			"REPLACE INTO customers (id, name) VALUES (5, 'new')",
			"REPLACE INTO customers (id, name) SELECT 5, 'new'",
			"DELETE FROM customers WHERE id = (@n := 5)",
		})
		for _, sql := range writes {
			write := agent.Go(sql)
			p.Approve(t, p.Card(t).ID, "--max-rows", "3")
			assert.Contains(t, write.Denied(t, engine.Rejected), "rolled back", sql)
			require.Len(t, p.DB.Column(t, "SELECT id FROM invoices"), 2, sql)
		}
	})
}

func TestPostgresTriggersCountAgainstTheBound(t *testing.T) {
	p := lab.Start(t, classify.Postgres)
	p.DB.Exec(t, `CREATE FUNCTION flood() RETURNS trigger LANGUAGE plpgsql AS
		$$ BEGIN INSERT INTO notes (body) SELECT 'x' FROM generate_series(1, 50); RETURN NEW; END $$;
		CREATE TRIGGER flood AFTER UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION flood()`)
	p.Unlock(t)
	write := p.Connect(t).Go("UPDATE orders SET total = 0 WHERE id = 1")
	id, _ := impactCard(t, p)
	p.Approve(t, id)
	assert.Contains(t, write.Denied(t, engine.Rejected), "51 rows")
	assert.Empty(t, p.Notes(t))
}

func TestCountIsTiedToItsRows(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		for _, sql := range []string{"DELETE FROM orders WHERE status = $1", "UPDATE orders SET total = -1 WHERE status = $1"} {
			p := lab.Start(t, dialect)
			p.Unlock(t)
			write := p.Connect(t).Go(sql, "deleted")
			id := impactExact(t, p, 1)
			p.DB.Exec(t, "UPDATE orders SET status = CASE id WHEN 6 THEN 'paid' ELSE 'deleted' END WHERE id IN (6, 7)")
			p.Approve(t, id)
			assert.Contains(t, write.Denied(t, engine.Rejected), "1 row that its card did not count")
			assert.Len(t, p.DB.Column(t, "SELECT id FROM orders WHERE total >= 0"), 10)
		}
	})
}

func TestTableThatOutgrowsItsCardIsNotEmptied(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		agent := p.Connect(t)
		for _, sql := range []string{"TRUNCATE notes", "DROP TABLE notes"} {
			write := agent.Go(sql)
			id, _ := impactCard(t, p)
			impactAddNotes(t, p, 30)
			p.Approve(t, id)
			assert.Contains(t, write.Denied(t, engine.Rejected), "would now remove")
		}
		assert.Len(t, p.Notes(t), 60)
		write := agent.Go("DROP TABLE notes")
		id, _ := impactCard(t, p)
		p.Approve(t, id)
		write.Succeeds(t)
	})
}

func TestLockTimeoutWhileRowsAreReadFailsTheWrite(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		agent, application := p.Connect(t), lab.Connect(t, p.DB.URL)
		agent.Exec(t, lab.Pick(dialect, "SET lock_timeout = '1s'", "SET innodb_lock_wait_timeout = 1"))
		application.Exec(t, "BEGIN")
		application.Query(t, "SELECT id FROM orders WHERE id = 1 FOR UPDATE")
		write := agent.Go("DELETE FROM orders WHERE id = 1")
		p.Approve(t, impactExact(t, p, 1))
		assert.ErrorContains(t, write.Fails(t), lab.Pick(dialect, "55P03", "1205"))
		application.Exec(t, "ROLLBACK")
		assert.Equal(t, "10", agent.Value(t, "SELECT count(*) FROM orders"))
	})
}
