package impact

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/testdb"
)

func postgresDesk(t *testing.T) *desk { return newDesk(t, testdb.New(t, classify.Postgres), false) }

func TestPostgresForms(t *testing.T) {
	d := postgresDesk(t)
	d.exact(3, "WITH old AS (SELECT id FROM orders ORDER BY id LIMIT 3) DELETE FROM orders o USING old WHERE o.id = old.id RETURNING o.*")
	d.exact(10, "WITH orders AS (SELECT 1) DELETE FROM orders")
	d.exact(2, "WITH RECURSIVE n (i) AS (VALUES (1) UNION SELECT i + 1 FROM n WHERE i < 2) INSERT INTO notes TABLE n")
	d.exact(9, "UPDATE public.orders SET status = status IS DISTINCT FROM 'x' WHERE public.orders.status IS DISTINCT FROM $$deleted$$")
	d.exact(7, "INSERT INTO notes VALUES (generate_series(1, 7), 'x')")
	d.exact(1, "INSERT INTO notes VALUES (1), (2) ORDER BY 1 LIMIT 1")
	d.exact(2, "INSERT INTO customers AS c VALUES (1, 'a'), (9, 'b') ON CONFLICT (id) DO UPDATE SET name = excluded.name")
	d.inexact(2, "may be skipped", "INSERT INTO customers VALUES (1, 'a'), (9, 'b') ON CONFLICT DO NOTHING")
	d.inexact(1, "may be skipped", "INSERT INTO customers VALUES (1, 'a') ON CONFLICT (id) DO UPDATE SET name = 'a' WHERE false")
	d.inexact(4, "inside WITH", "WITH gone AS (DELETE FROM orders WHERE status = 'paid' RETURNING id) INSERT INTO notes SELECT id FROM gone")
	d.inexact(10, "plan", "EXPLAIN (ANALYZE, BUFFERS) DELETE FROM orders")
	d.uncounted("cursor", "DELETE FROM orders WHERE CURRENT OF c")
	d.uncounted("MERGE", "MERGE INTO orders USING notes ON false WHEN MATCHED THEN DELETE")
	d.uncounted("not part of", "COPY notes (body) FROM STDIN")

	for _, values := range []string{"(1.005, 'x')", "ROW(1.005, 'x')", "(SELECT 1.005, 'x')"} {
		assert.Equal(t, "1|10.00|paid -> 1|1.01|x", lines(d.exact(1, "UPDATE orders SET (total, status) = "+values+" WHERE id = 1").Sample)[1])
	}
	assert.Equal(t, []string{"orders: is emptied (orders_customer_id_fkey, from customers)"}, d.preview("TRUNCATE customers CASCADE").Cascades)

	d.inexact(3, "LIMIT and no ORDER BY", "DELETE FROM orders WHERE ctid IN (SELECT ctid FROM orders o LIMIT 3 FOR UPDATE)")
	assert.Len(t, d.exact(7, "WITH a AS (SELECT) INSERT INTO notes VALUES (1), (2), (3), (4), (5), (6), (7)").Sample.Rows, sampleRows)

	const before = "DELETE FROM orders WHERE TIMESTAMP '2020-01-01' < "
	for _, now := range []string{"'Now'", "E'today 10:00'", "$$ tomorrow$$"} {
		d.inexact(10, "the time", before+now)
	}
	assert.Contains(t, d.preview(before+"$1", "yesterday").Note, "the time")
	d.exact(0, "DELETE FROM orders WHERE status IN ('nowhere', 'pay now')")

	d.do("BEGIN")
	d.exact(10, "DELETE FROM orders WHERE now() > '2020-01-01'")
	d.inexact(10, "another result", "DELETE FROM orders WHERE clock_timestamp() > '2020-01-01'")
}

func TestPostgresExecute(t *testing.T) {
	d := postgresDesk(t)
	d.prepared = map[string]string{"void": "UPDATE orders SET status = $2 WHERE id <= $1"}
	d.do("PREPARE void (int, char) AS " + d.prepared["void"])
	assert.Equal(t, "1|paid -> 1|void", lines(d.exact(3, "EXECUTE void (1 + 1.6, 'void')").Sample)[1])
}

func TestPostgresFollowsTheSessionsNames(t *testing.T) {
	d := postgresDesk(t)
	d.define("CREATE SCHEMA other; CREATE TABLE other.orders AS SELECT 1 AS id")
	d.do("SET search_path = other, public")
	d.exact(1, "DELETE FROM orders")
	d.do("CREATE TEMPORARY TABLE orders AS SELECT generate_series(1, 3) AS id")
	d.exact(3, "DELETE FROM orders")
}

func TestPostgresPartitionsRulesAndPolicies(t *testing.T) {
	d := postgresDesk(t)
	d.define(`CREATE TABLE events (id int, day int) PARTITION BY LIST (day);
		CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1);
		CREATE TABLE events_2 PARTITION OF events FOR VALUES IN (2);
		INSERT INTO events VALUES (1, 1), (1, 2), (2, 2);
		CREATE TABLE drafts () INHERITS (notes); INSERT INTO drafts VALUES (1, 'a')`)
	d.exact(3, "UPDATE events SET day = 2 FROM orders WHERE orders.customer_id = events.id")
	d.exact(1, "DELETE FROM notes *")
	d.exact(0, "DELETE FROM ONLY notes")
	assert.Equal(t, []string{"table events_1", "table events_2"}, d.inexact(3, "hold", "DROP TABLE events").Dependents)

	d.define(`CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
		CREATE TRIGGER keep BEFORE DELETE ON events_2 FOR EACH ROW EXECUTE FUNCTION nothing();
		CREATE RULE kept AS ON DELETE TO orders DO INSTEAD NOTHING`)
	d.inexact(3, "keep may skip", "DELETE FROM events")
	d.exact(1, "DELETE FROM events_1")
	d.inexact(10, "rule", "DELETE FROM orders")
	d.exact(10, "UPDATE orders SET total = 0")

	d.define(`ALTER TABLE customers ENABLE ROW LEVEL SECURITY; CREATE POLICY seen ON customers FOR SELECT USING (id < 3);
		GRANT ALL ON customers TO pg_monitor`)
	d.exact(5, "UPDATE customers SET email = ''")
	d.do("SET ROLE pg_monitor")
	d.inexact(2, "Row security", "UPDATE customers SET email = ''")

	d.define("DROP POLICY seen ON customers; CREATE POLICY own ON customers USING (id < 4)")
	d.exact(3, "UPDATE customers SET email = ''")
	d.exact(1, "INSERT INTO customers VALUES (0, 'a')")
	d.define("CREATE POLICY lately ON customers USING (now() < '2020-01-01')")
	d.inexact(3, "the time", "UPDATE customers SET email = ''")
}

func TestPostgresTriggerThatReturnsEveryRowLeavesACountExact(t *testing.T) {
	d := postgresDesk(t)
	define := func(body string) {
		d.define(`CREATE OR REPLACE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ` + body + ` END $$;
			CREATE OR REPLACE TRIGGER touch BEFORE INSERT OR UPDATE OR DELETE ON orders FOR EACH ROW EXECUTE FUNCTION touch()`)
	}
	const update = "UPDATE orders SET total = 0"
	define("IF NEW IS DISTINCT FROM OLD THEN NEW.status := to_json(NEW); END IF; RETURN NEW;")
	assert.Equal(t, "A trigger may alter the new values.", d.exact(10, update).Note)
	d.exact(1, "INSERT INTO orders VALUES (11, 1, 1, 'new')")
	d.inexact(10, "may skip", "DELETE FROM orders")
	define("RETURN OLD;")
	d.exact(10, "DELETE FROM orders")
	d.inexact(1, "may skip", "INSERT INTO orders VALUES (11, 1, 1, 'new')")
	for _, body := range []string{
		"IF NEW.id = 1 THEN RETURN NULL; END IF; RETURN NEW;", "NEW := NULL; RETURN NEW;", `"new" = NULL; RETURN NEW;`,
		"SELECT * INTO NEW FROM orders WHERE false; RETURN NEW;", "RETURN NULLIF(NEW, OLD);",
	} {
		define(body)
		d.inexact(10, "may skip", update)
	}
}

func TestPostgresBlocksAsTheServerLocks(t *testing.T) {
	d := postgresDesk(t)
	d.define("ALTER TABLE orders ADD CONSTRAINT positive CHECK (total > 0) NOT VALID; CREATE INDEX by_total ON orders (total)")
	for _, sql := range []string{
		"TRUNCATE TABLE ONLY orders", "DROP INDEX by_total", "CREATE INDEX ON orders USING hash (total)",
		"ALTER TABLE orders ADD a int", "ALTER TABLE IF EXISTS ONLY orders VALIDATE CONSTRAINT positive",
		"ALTER TABLE orders ALTER COLUMN total SET STATISTICS 5", "ALTER TABLE orders ALTER total SET (n_distinct = 1)",
		"ALTER TABLE orders ALTER total SET DEFAULT 1", "ALTER TABLE orders SET (fillfactor = 50), CLUSTER ON by_total",
		"ALTER TABLE orders RESET (fillfactor), DROP CONSTRAINT positive", "ALTER TABLE orders DISABLE TRIGGER ALL",
		"ALTER TABLE orders ADD CONSTRAINT again FOREIGN KEY (customer_id) REFERENCES customers", "ALTER TABLE orders RENAME TO sales",
		"ALTER TABLE orders ENABLE ROW LEVEL SECURITY", "ALTER TABLE orders SET WITHOUT CLUSTER",
	} {
		said, oid := d.preview(sql).Blocks, d.Value(t, "SELECT 'orders'::regclass::oid")
		require.NoError(t, d.try(sql, nil, func(int64) {
			assert.Equal(t, d.Value(t, `SELECT CASE WHEN bool_or(mode = 'AccessExclusiveLock') THEN $1
				WHEN bool_or(mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock')) THEN $2 ELSE $3 END
				FROM pg_locks WHERE relation = `+oid+` AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`,
				blocksAll, blocksWriters, blocksNobody), said, sql)
		}))
	}
	assert.Equal(t, blocksNobody, d.preview("CREATE INDEX CONCURRENTLY ON orders (status)").Blocks)
}
