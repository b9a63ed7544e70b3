package impact

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/impact/capture"
)

func TestOrdinaryWritesAreExactAndSampled(t *testing.T) {
	each(t, func(t *testing.T, d *desk) {
		for _, state := range []string{"autocommit", "transaction"} {
			if state == "transaction" {
				d.do("BEGIN", "SELECT * FROM orders")
			}
			update := d.exact(2, d.pick(
				"UPDATE orders SET total = total * $2, status = $3 WHERE id <= $1",
				"UPDATE orders SET total = total * ?, status = ? WHERE id <= ?"), strings.Split(d.pick("2,1.111,void", "1.111,void,2"), ",")...)
			assert.Equal(t, []string{"id|total|status", "1|10.00|paid -> 1|11.11|void", "2|25.50|paid -> 2|28.33|void"}, lines(update.Sample))
			assert.Empty(t, update.Note)

			remove := d.exact(1, "/* why */ DELETE FROM orders WHERE status = 'deleted'; -- done")
			assert.Equal(t, []string{"id|customer_id|total|status", "6|3|5.00|deleted ->"}, lines(remove.Sample))

			insert := d.exact(2, "INSERT INTO customers (name, id) VALUES ('楓', 6), (NULLIF('it''s', ''), 3 + 4)")
			assert.Equal(t, []string{"name|id", "-> 楓|6", "-> it's|7"}, lines(insert.Sample))

			copied := d.exact(1, "INSERT INTO customers SELECT id + 10, name, name FROM customers WHERE email IS NULL")
			assert.Equal(t, []string{"id|name|email", "-> 14|Drop's Table Shop|Drop's Table Shop"}, lines(copied.Sample))

			assert.Len(t, d.exact(10, "DELETE FROM orders").Sample.Rows, sampleRows)
			assert.Nil(t, d.exact(0, "DELETE FROM orders WHERE id < 0").Sample)
			d.exact(1, d.pick("INSERT INTO notes DEFAULT VALUES", "INSERT INTO notes () VALUES ()"))
			d.exact(2, "UPDATE orders SET total = with_tax(total) WHERE id IN (SELECT id FROM (SELECT id FROM paid_orders) p WHERE id < 3)")
		}
	})
}

func TestTransactionSeesItsOwnRows(t *testing.T) {
	each(t, func(_ *testing.T, d *desk) {
		d.do("BEGIN", "SELECT * FROM notes", "INSERT INTO notes (body) VALUES ('a'), ('b')")
		d.exact(2, "DELETE FROM notes WHERE body <> ''")
	})
}

func TestRowThatJoinsTwiceCountsOnce(t *testing.T) {
	each(t, func(t *testing.T, d *desk) {
		impact := d.exact(3, d.pick(
			"UPDATE customers AS c SET email = c.name FROM orders o WHERE o.customer_id = c.id AND o.status = 'paid'",
			"UPDATE orders o JOIN customers AS c ON o.customer_id = c.id SET email = c.name WHERE o.status = 'paid'"))
		assert.Len(t, impact.Sample.Rows, 3)
		assert.Contains(t, lines(impact.Sample), "1|acorn@example.com -> 1|Acorn Ltd")
		d.exact(6, d.pick(
			"DELETE FROM orders USING orders b JOIN orders c USING (id) WHERE orders.customer_id = b.customer_id AND orders.id > b.id",
			"DELETE orders FROM orders, orders b JOIN orders c USING (id) WHERE orders.customer_id = b.customer_id AND orders.id > b.id"))
	})
}

func TestAwkwardNamesAreQuoted(t *testing.T) {
	each(t, func(t *testing.T, d *desk) {
		table, column := d.pick(`"Wé ""i'rd\ %s"`, "`Wé \"i'rd\\ ``%s`"), d.pick(`"from %"`, "`from %`")
		d.define(fmt.Sprintf("CREATE TABLE %[1]s (%[2]s int); INSERT INTO %[1]s VALUES (1), (2)", table, column))
		impact := d.exact(1, fmt.Sprintf("UPDATE %[1]s SET %[2]s = %[2]s - -5 WHERE %[2]s = 2", table, column))
		assert.Equal(t, []string{"from %", "2 -> 7"}, lines(impact.Sample))
		assert.EqualValues(t, 2, *d.preview("DROP TABLE " + table).Rows)
	})
}

func TestNothingButReadsIsSent(t *testing.T) {
	each(t, func(t *testing.T, d *desk) {
		impact := d.preview("UPDATE customers SET email = concat(add_note('x')), name = 'n' WHERE id = 1")
		assert.True(t, impact.Exact, impact.Note)
		assert.Equal(t, "1|Acorn Ltd|acorn@example.com -> 1|n|(not evaluated: concat(add_note('x')))", lines(impact.Sample)[1])
		impact = d.preview("INSERT INTO notes VALUES (DEFAULT, add_note('x'))")
		assert.Equal(t, "-> (not evaluated: DEFAULT)|(not evaluated: add_note('x'))", lines(impact.Sample)[1])
		impact = d.inexact(5, "without a column", "INSERT INTO notes (id, body) SELECT id, add_note(name) FROM customers")
		assert.Equal(t, "-> 1|(not evaluated: add_note(name))", lines(impact.Sample)[1])
		d.uncounted("add_note", "DELETE FROM orders WHERE id = add_note('x')")
		d.uncounted("There is no count", "DELETE FROM orders WHERE id IN (SELECT n FROM noting_view)")
		d.uncounted("There is no count", d.pick(
			"DELETE FROM orders WHERE set_config('work_mem', '1MB', false) = ''", "DELETE FROM orders WHERE id = (@x := 1)"))
		d.preview(d.pick("UPDATE orders SET status = pg_try_advisory_lock(1)", "UPDATE orders SET total = LAST_INSERT_ID(7)"))
		if d.Dialect == classify.Postgres || d.MariaDB {
			next := d.pick("nextval('ticket_seq')", "NEXT VALUE FOR ticket_seq")
			assert.True(t, d.preview("INSERT INTO notes SELECT "+next+", name FROM customers").Exact)
			d.preview("UPDATE orders SET total = " + next)
			assert.Equal(t, "1", d.Value(t, "SELECT "+next))
		}
		assert.Equal(t, "0", d.Value(t, "SELECT count(*) FROM notes"))
		for _, sql := range d.sent {
			for _, setting := range capture.PostgresSettings { // which a read of keys sets and puts back
				sql = strings.ReplaceAll(sql, "pg_catalog.set_config('"+setting[0]+"'", "")
			}
			assert.NotRegexp(t, `add_note\(|nextval\(|NEXT VALUE|set_config\(|advisory_lock\(|:=|LAST_INSERT_ID\(7`, sql)
		}
	})
}

func TestPreviewTakesNoRowLocks(t *testing.T) {
	each(t, func(t *testing.T, d *desk) {
		d.do("BEGIN")
		assert.True(t, d.preview("DELETE FROM orders WHERE customer_id IN (SELECT id FROM customers FOR UPDATE)").Exact)
		d.inexact(10, "skips rows", "DELETE FROM orders WHERE customer_id IN (SELECT id FROM customers FOR UPDATE SKIP LOCKED)")
		d.preview("INSERT INTO notes (body) SELECT status FROM orders")
		assert.Len(t, d.Column(t, "SELECT o.id FROM orders o JOIN customers c ON c.id = o.customer_id FOR UPDATE NOWAIT"), 10)
	})
}

func TestChanceAndTimeAreNotExact(t *testing.T) {
	each(t, func(_ *testing.T, d *desk) {
		chance := d.pick("random()", "rand()")
		d.inexact(10, "another result", "DELETE FROM orders WHERE "+chance+" < 2")
		d.inexact(10, "the time", "DELETE FROM orders WHERE now() > '2020-01-01'")
		d.define("CREATE VIEW lucky AS SELECT id FROM customers WHERE " + chance + " < 2; CREATE VIEW luckier AS SELECT id FROM lucky")
		d.inexact(10, "another result", "DELETE FROM orders WHERE customer_id IN (SELECT id FROM luckier)")
		d.exact(5, "INSERT INTO notes (body) SELECT concat(now(), "+chance+") FROM customers")
		d.exact(1, "UPDATE customers SET email = now() WHERE id = 1")
		d.inexact(4, "is a view", "DELETE FROM paid_orders")
	})
}

func TestRowsOfTheServersChoiceAreNotExact(t *testing.T) {
	each(t, func(t *testing.T, d *desk) {
		const remove = "DELETE FROM orders WHERE %s IN (SELECT id FROM (SELECT id FROM %s LIMIT 2) few)"
		impact := d.preview(fmt.Sprintf(remove, "customer_id", "customers"))
		assert.False(t, impact.Exact)
		assert.Contains(t, impact.Note, "no ORDER BY")
		d.exact(6, fmt.Sprintf(remove, "customer_id", "customers ORDER BY id"))
		d.inexact(2, "LIMIT and no ORDER BY", fmt.Sprintf(remove, "id", "orders WHERE status = 'paid'"))
		d.exact(10, "DELETE FROM orders WHERE EXISTS (SELECT 1 FROM customers LIMIT 1)")
		d.exact(2, "INSERT INTO notes (body) (SELECT name FROM customers LIMIT 2)")
	})
}

func TestTriggersAndCascadesAreNamed(t *testing.T) {
	each(t, func(t *testing.T, d *desk) {
		d.define(`CREATE TABLE items (id int PRIMARY KEY, order_id int,
				CONSTRAINT of_order FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE ON UPDATE CASCADE);
			CREATE TABLE tags (item_id int, CONSTRAINT of_item FOREIGN KEY (item_id) REFERENCES items (id) ON DELETE SET NULL);` + d.pick(
			`CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
			CREATE TRIGGER audit AFTER DELETE ON orders FOR EACH ROW EXECUTE FUNCTION nothing();
			CREATE TRIGGER touch BEFORE UPDATE OF status ON orders FOR EACH ROW EXECUTE FUNCTION nothing();
			CREATE TRIGGER untag AFTER UPDATE ON tags EXECUTE FUNCTION nothing()`,
			`CREATE TRIGGER audit AFTER DELETE ON orders FOR EACH ROW SET @audited = 1;
			CREATE TRIGGER touch BEFORE UPDATE ON orders FOR EACH ROW SET NEW.status = OLD.status;
			CREATE TRIGGER untag AFTER UPDATE ON tags FOR EACH ROW SET @untagged = 1`))

		impact := d.exact(2, "DELETE FROM orders WHERE id < 3")
		assert.Equal(t, d.pick("audit (AFTER DELETE on orders), untag (AFTER UPDATE on tags)", "audit (AFTER DELETE on orders)"),
			strings.Join(impact.Triggers, ", "))
		assert.Equal(t, []string{"items: rows are deleted (of_order, from orders)", "tags: item_id is set to NULL (of_item, from items)"}, impact.Cascades)

		impact = d.inexact(2, d.pick("touch may skip", "may be fewer"), "UPDATE orders SET status = 'x' WHERE id < 3")
		assert.Equal(t, []string{"touch (BEFORE UPDATE on orders)"}, impact.Triggers)
		assert.Empty(t, impact.Cascades)
		assert.Equal(t, []string{"items: order_id is updated (of_order, from orders)"}, d.preview("UPDATE orders SET id = -id").Cascades)
		assert.Empty(t, d.preview("INSERT INTO orders VALUES (20, 1, 1, 'new')").Triggers)
	})
}

func TestBatchIsExactOnlyWhereNothingEarlierMatters(t *testing.T) {
	each(t, func(t *testing.T, d *desk) {
		exact := func(sql string) (flags []bool) {
			for _, impact := range d.previewAll(engine.Part{SQL: sql}) {
				assert.NotNil(t, impact.Rows, impact.Note)
				flags = append(flags, impact.Exact)
			}
			return flags
		}
		assert.Equal(t, []bool{true, false}, exact("UPDATE orders SET status = 'x'; DELETE FROM orders WHERE status = 'x'"))
		assert.Equal(t, []bool{true, true}, exact("BEGIN; SELECT 1; DELETE FROM notes; DELETE FROM orders; COMMIT"))
		assert.Equal(t, []bool{true, true}, exact("INSERT INTO notes VALUES (1, 'a'); INSERT INTO notes VALUES (2, 'b')"))
		assert.Equal(t, []bool{true, false}, exact("DELETE FROM orders; INSERT INTO notes (id) SELECT id FROM paid_orders"))
		assert.Equal(t, []bool{false}, exact(d.pick("SET search_path = other", "USE mysql")+"; DELETE FROM orders"))
		assert.Equal(t, []bool{true, true, true}, exact(
			"UPDATE orders SET status = 'x' WHERE id = 1; DELETE FROM orders WHERE orders.id IN (1, 2) OR total IS NULL; DELETE FROM notes"))
		assert.Equal(t, []bool{true, false}, exact("UPDATE orders SET id = 20 WHERE id = 1; DELETE FROM orders WHERE id = 1"))
		assert.Equal(t, []bool{true, false}, exact("DELETE FROM orders WHERE id = 1; DELETE FROM orders WHERE id = 1"))
		assert.Equal(t, []bool{true, false}, exact("UPDATE orders SET status = 'x'; DELETE FROM orders WHERE id IN (SELECT id FROM paid_orders)"))
		assert.Equal(t, []bool{true, !d.changed}, exact("UPDATE orders SET status = 'x' WHERE id = 1; UPDATE orders SET status = 'x' WHERE id = 1"))
		d.define("CREATE TABLE squares (a int, b int GENERATED ALWAYS AS (a * a) STORED)")
		assert.Equal(t, []bool{true, false}, exact("UPDATE squares SET a = 2; DELETE FROM squares WHERE b = 4"))
		assert.Equal(t, []bool{false}, exact("CREATE TABLE fresh (a int); INSERT INTO fresh VALUES (1)"))
		if d.Dialect == classify.MySQL {
			assert.Equal(t, []bool{false}, exact("SET @id = 1; DELETE FROM orders WHERE id = @id"))
			assert.Equal(t, []bool{true, false}, exact("INSERT INTO notes () VALUES (); DELETE FROM orders WHERE id = LAST_INSERT_ID()"))
		} else {
			assert.Equal(t, []bool{true, false}, exact("UPDATE orders SET status = 'x'; DELETE FROM orders o WHERE o::text LIKE '%x%'"))
		}
		d.do("BEGIN", "SAVEPOINT s", "DELETE FROM orders")
		assert.Equal(t, []bool{false}, exact("ROLLBACK TO s; DELETE FROM orders"))
	})
}

func batch(n int, sql string) []engine.Part {
	parts := make([]engine.Part, n)
	for i := range parts {
		parts[i] = engine.Part{SQL: sql, Params: bound(fmt.Sprint(i))}
	}
	return parts
}

func TestLargeRequestsTakeFewReads(t *testing.T) {
	each(t, func(t *testing.T, d *desk) {
		mark := d.pick("$1", "?")
		impacts := d.previewAll(batch(10_000, "INSERT INTO notes (body) VALUES (lower("+mark+"))")...)
		require.Len(t, impacts, 10_000)
		assert.True(t, impacts[9_999].Exact)
		assert.Less(t, len(d.sent), 30)

		d.sent = nil
		impacts = d.previewAll(batch(10_000, "DELETE FROM orders WHERE id = "+mark)...)
		assert.Contains(t, impacts[9_999].Note, "only the first 100")
		assert.Less(t, len(d.sent), 130)

		d.sent = nil
		impact := d.preview("INSERT INTO notes (body) VALUES ('" + strings.Repeat("é", 5000) + "')" + strings.Repeat(", (('x'))", 9_999))
		assert.True(t, impact.Exact)
		assert.EqualValues(t, 10_000, *impact.Rows)
		assert.Equal(t, "-> "+strings.Repeat("é", cellLength)+"…", lines(impact.Sample)[1])
		assert.Less(t, len(strings.Join(d.sent, "")), 20_000)
	})
}

func TestSlowCountBecomesAnEstimate(t *testing.T) {
	each(t, func(t *testing.T, d *desk) {
		d.timeout = 2 * time.Second
		d.do("BEGIN", "INSERT INTO notes (body) VALUES ('kept')")
		impact := d.preview("INSERT INTO notes (body) SELECT a.status FROM orders a, orders b, orders c, orders d, orders e, " +
			"orders f, orders g, orders h, orders i, orders j WHERE a.id + b.id + c.id + d.id + e.id + f.id + g.id + h.id + i.id + j.id > 0")
		assert.True(t, impact.Estimate, impact.Note)
		assert.False(t, impact.Exact)
		assert.Greater(t, *impact.Rows, int64(1_000_000))
		d.timeout = time.Minute
		d.exact(1, "DELETE FROM notes")
	})
}

// stalled is a session whose first read outlasts its time.
type stalled struct {
	*desk
	once sync.Once
}

func (s *stalled) Query(ctx context.Context, sql string, part int, params []int) (*engine.Table, error) {
	s.once.Do(func() { <-ctx.Done() })
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return s.desk.Query(ctx, sql, part, params)
}

func TestLookupCutShortIsRepeated(t *testing.T) {
	d := postgresDesk(t)
	d.timeout = 50 * time.Millisecond
	job := d.job(engine.Part{SQL: "DELETE FROM orders"})
	job.Request.Database = &stalled{desk: d}
	p := newPreview(t.Context(), job)
	defer p.close()
	rows, err := p.lookup("SELECT 1")
	require.NoError(t, err)
	assert.Equal(t, [][]string{{"1"}}, rows)
}

func TestLockedTableIsNotWaitedFor(t *testing.T) {
	each(t, func(t *testing.T, d *desk) {
		other := newDesk(t, d.DB, false)
		other.do("BEGIN", d.pick("LOCK TABLE orders", "LOCK TABLES orders WRITE"))
		d.timeout = 100 * time.Millisecond
		d.uncounted("time limit", "DELETE FROM orders")

		d.timeout = time.Hour
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		Preview(ctx, d.job(engine.Part{SQL: "DELETE FROM orders"}), func(int, int, *activity.Impact) {
			assert.Fail(t, "a cancelled preview reported")
		})
	})
}

func TestNotesCarryNoRowData(t *testing.T) {
	each(t, func(t *testing.T, d *desk) {
		failing := d.pick("CAST(name AS int)", "UUID_TO_BIN(name)")
		if d.MariaDB {
			failing = "(SELECT name FROM customers)"
		}
		assert.NotContains(t, d.uncounted("error", "DELETE FROM customers WHERE "+failing+" = 1").Note, "Acorn")
		impact := d.preview("UPDATE customers SET email = " + failing + " WHERE id = 1")
		assert.Contains(t, impact.Note, "could not be computed")
		assert.NotContains(t, impact.Note, "Acorn")
		assert.Contains(t, lines(impact.Sample)[1], "1|acorn@example.com -> 1|(not evaluated")
		d.uncounted("not found", "DELETE FROM nowhere")
		d.uncounted("column was not found", "DELETE FROM orders WHERE nothing = 1")
	})
}

func TestSchemaChangesAreMeasured(t *testing.T) {
	each(t, func(t *testing.T, d *desk) {
		d.define("CREATE VIEW big_orders AS SELECT * FROM paid_orders WHERE total > 20")
		impact := d.inexact(15, "hold", "DROP TABLE IF EXISTS orders, customers CASCADE")
		assert.Positive(t, *impact.Bytes)
		assert.Equal(t, blocksAll, impact.Blocks)
		assert.ElementsMatch(t, []string{"view big_orders", "view paid_orders",
			"constraint " + d.pick("orders_customer_id_fkey", d.Value(t, d.pick("SELECT ''",
				"SELECT CONSTRAINT_NAME FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE CONSTRAINT_SCHEMA = DATABASE()"))) + " on table orders",
		}, impact.Dependents)

		assert.Equal(t, blocksAll, d.inexact(10, "hold", "TRUNCATE orders").Blocks)
		assert.Equal(t, []string{"view big_orders"}, d.preview("DROP VIEW paid_orders").Dependents)
		assert.Contains(t, d.inexact(10, "hold", "CREATE UNIQUE INDEX i ON orders (total)").Blocks, d.pick("writers", "briefly"))
		assert.Contains(t, d.inexact(10, "hold", "ALTER TABLE orders ADD COLUMN a int").Blocks, d.pick(blocksAll, "briefly"))
		assert.Contains(t, d.preview(d.pick("DROP SCHEMA public CASCADE", "DROP DATABASE "+d.Name)).Dependents, "table orders")
		assert.Contains(t, d.preview("DROP TABLE nowhere").Note, "not found")
		assert.Empty(t, d.previewAll(engine.Part{SQL: "CREATE TABLE fresh (a int); SELECT * FROM orders FOR UPDATE"}))
	})
}
