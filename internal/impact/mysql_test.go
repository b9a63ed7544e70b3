package impact

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/testdb"
)

func mysqlDesk(t *testing.T) *desk { return newDesk(t, testdb.New(t, classify.MySQL), true) }

func TestMySQLForms(t *testing.T) {
	d := mysqlDesk(t)
	assert.Equal(t, []string{"id|customer_id|total|status", "7|4|150.00|new ->", "4|2|99.99|shipped ->"},
		lines(d.exact(2, "DELETE LOW_PRIORITY QUICK FROM orders ORDER BY total DESC LIMIT 2").Sample))
	d.exact(1, "DELETE FROM orders /*!50000 WHERE id = 1 */ /*!999999 OR TRUE */ # OR TRUE")
	d.exact(1, "DELETE FROM orders WHERE id = 1--/**/1")
	d.exact(3, "DELETE FROM o.* USING customers c LEFT JOIN orders o FORCE INDEX FOR JOIN (PRIMARY) ON o.customer_id = c.id WHERE c.id IN (1, 5)")
	d.exact(1, `INSERT notes SET body = "a\"b"`)
	d.exact(10, "INSERT INTO notes SELECT o.id, c.id FROM orders o JOIN customers c ON c.id = o.customer_id")
	d.inexact(1, "IGNORE", "INSERT IGNORE INTO customers VALUE (1, 'a', NULL)")
	d.inexact(1, "REPLACE", "REPLACE customers VALUES (1, 'a', NULL)")
	d.inexact(1, "twice", "INSERT INTO customers VALUES (1, 'a', NULL) ON DUPLICATE KEY UPDATE name = VALUES(name)")
	d.inexact(4, "several tables", "UPDATE orders o JOIN customers c ON c.id = o.customer_id SET status = 'x', name = 'y' WHERE c.id = 1")
	d.uncounted("not part of", "LOAD DATA LOCAL INFILE 'notes.txt' INTO TABLE notes")
	d.uncounted("the one before it", "INSERT INTO notes (id) VALUES (ROW_COUNT())")
	d.uncounted("There is no count", "DELETE FROM orders WHERE id = vouched_note('x')")
	if d.MariaDB {
		d.exact(2, "SET STATEMENT max_statement_time = 5 FOR DELETE FROM orders WHERE id < 3 RETURNING id")
	} else {
		d.exact(2, "WITH few AS (SELECT 1 AS id UNION SELECT 2) UPDATE orders JOIN few USING (id) SET status = 'x'")
		d.exact(2, "INSERT INTO notes VALUES ROW(1, 'a'), ROW(2, 'b')")
	}

	d.prepared = map[string]string{"void": "UPDATE orders SET status = ? WHERE id <= ?"}
	d.do("SET @status = 'void', @id = 3", "SET sql_select_limit = 0")
	assert.Equal(t, "1|paid -> 1|void", lines(d.inexact(3, "prepared", "EXECUTE void USING @status, @id").Sample)[1])
}

func TestMySQLCountsChangedRowsUnlessAskedOtherwise(t *testing.T) {
	d := mysqlDesk(t)
	const pay = "UPDATE orders SET status = 'paid' WHERE id <= 3"
	impact := d.exact(1, pay)
	assert.Contains(t, impact.Note, "matches 3")
	assert.Equal(t, []string{"id|status", "3|new -> 3|paid"}, lines(impact.Sample))
	newDesk(t, d.DB, false).exact(3, pay)

	d.exact(3, "UPDATE orders SET status = 'PAID' WHERE id <= 3")
	d.exact(0, "UPDATE orders SET total = total + 0.004, customer_id = CONCAT(customer_id, '.2')")
	d.exact(1, "UPDATE orders SET status = 'paid' ORDER BY id LIMIT 3")
	d.exact(3, "UPDATE orders SET status = 'void' LIMIT 3")
	d.inexact(3, "may be fewer", "UPDATE orders SET status = 'paid' LIMIT 3")
	d.inexact(10, "may be fewer", "UPDATE orders SET status = 'x', status = 'paid'")
	d.inexact(10, "may be fewer", "UPDATE orders SET status = LEFT(UUID(), 8)")

	for value, stored := range map[string]string{"2.5e0": "2", "2.5": "3", "'2.5'": "3"} {
		assert.Equal(t, "1|1 -> 1|"+stored, lines(d.exact(1, "UPDATE orders SET customer_id = "+value+" WHERE id = 1").Sample)[1], value)
	}
	impact = d.exact(1, "UPDATE orders SET total = total / 3, status = CONCAT(orders.total, '!') WHERE id = 1")
	assert.Equal(t, "1|10.00|paid -> 1|3.33|3.33!", lines(impact.Sample)[1])
}

func TestMySQLStaleSnapshotIsNotExact(t *testing.T) {
	d := mysqlDesk(t)
	d.do("BEGIN", "SELECT * FROM orders")
	d.Exec(t, "INSERT INTO orders VALUES (11, 1, 1, 'paid')")
	d.inexact(5, "snapshot", "DELETE FROM orders WHERE status = 'paid'")
	d.inexact(5, "snapshot", "UPDATE orders SET total = 0 WHERE status = 'paid'")
	d.upstream.Password = "wrong"
	d.inexact(3, "snapshot may be older", "DELETE FROM orders WHERE status = 'new'")
}

func TestMySQLLatestRowsAreReadAsTheSessionWould(t *testing.T) {
	d := mysqlDesk(t)
	d.define("CREATE TABLE tokens (id binary(2) PRIMARY KEY); INSERT INTO tokens VALUES (X'ff01'), (X'ff02')")
	d.do("SET @id = 11, collation_connection = utf8mb4_bin", "BEGIN", "SELECT * FROM orders", "INSERT INTO notes (body) VALUES ('a')")
	d.exact(1, "UPDATE notes SET body = 'b' WHERE id = LAST_INSERT_ID()")
	d.exact(1, "DELETE FROM tokens WHERE id = ?", "0xff01")
	d.exact(0, "DELETE FROM tokens WHERE 'a' = 'A'")
	d.inexact(1, "may change the variable", "UPDATE notes SET body = (@id := 0) WHERE id < @id")
	d.Exec(t, "INSERT INTO orders VALUES (11, 1, 1, 'paid')")
	d.inexact(0, "snapshot may be older", "DELETE FROM orders WHERE id = @id")
}

func TestMySQLTriggersThatTheAccountCannotSee(t *testing.T) {
	owner := mysqlDesk(t)
	owner.define(fmt.Sprintf(`CREATE TRIGGER touch BEFORE UPDATE ON orders FOR EACH ROW SET NEW.total = OLD.total + 1;
		CREATE USER %[1]s IDENTIFIED BY 'secret'; GRANT SELECT, UPDATE, DELETE ON %[1]s.* TO %[1]s;
		GRANT TRIGGER ON %[1]s.notes TO %[1]s`, owner.Name))
	address, err := url.Parse(owner.URL)
	require.NoError(t, err)
	address.User = url.UserPassword(owner.Name, "secret")
	db := *owner.DB
	db.URL = address.String()

	d := newDesk(t, &db, true)
	d.inexact(3, "may be fewer", "UPDATE orders SET status = 'paid' WHERE id <= 3")
	assert.Contains(t, d.exact(1, "UPDATE customers SET email = '' WHERE id = 1").Note, "TRIGGER privilege")
	assert.Empty(t, d.exact(0, "DELETE FROM notes").Note)
	owner.Exec(t, fmt.Sprintf("GRANT TRIGGER ON %[1]s.* TO %[1]s", owner.Name))
	assert.Empty(t, newDesk(t, &db, true).exact(1, "UPDATE customers SET email = '' WHERE id = 1").Note)
}

func TestMySQLSerializableSessionLocksNothing(t *testing.T) {
	d := mysqlDesk(t)
	d.do("SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE", "BEGIN")
	assert.NotNil(t, d.inexact(10, "SERIALIZABLE", "DELETE FROM orders").Sample)
	d.preview("TRUNCATE orders")
	assert.Len(t, d.Column(t, "SELECT id FROM orders FOR UPDATE NOWAIT"), 10)
}

func TestMySQLCascadeIntoTheSameTableIsNotExact(t *testing.T) {
	d := mysqlDesk(t)
	d.define(`CREATE TABLE tree (id int PRIMARY KEY, parent int, FOREIGN KEY (parent) REFERENCES tree (id) ON DELETE CASCADE);
		INSERT INTO tree VALUES (1, NULL), (2, 1), (3, 2)`)
	assert.Len(t, d.inexact(3, "cascade", "DELETE FROM tree").Cascades, 1)
}

func TestMySQLTablesThatCannotRollBack(t *testing.T) {
	d := mysqlDesk(t)
	d.define("CREATE TABLE legacy (id int) ENGINE=MyISAM; INSERT INTO legacy VALUES (1); CREATE VIEW old AS SELECT id FROM legacy")
	impact := d.preview("DELETE FROM legacy")
	assert.True(t, impact.Irreversible)
	assert.Contains(t, impact.Note, "cannot roll back")

	d.do("CREATE TEMPORARY TABLE notes (id int PRIMARY KEY) ENGINE=MEMORY", "INSERT INTO notes VALUES (1)", "BEGIN")
	assert.True(t, d.preview("UPDATE notes SET id = 2").Exact)
	for sql, want := range map[string]bool{
		"DELETE FROM orders":                                             false,
		"INSERT INTO orders (id) SELECT id FROM legacy":                  false,
		"UPDATE orders JOIN legacy USING (id) SET status = 'x'":          false,
		"CREATE TABLE fresh (id int); INSERT INTO fresh VALUES (1)":      false,
		"UPDATE orders JOIN legacy l USING (id) SET l.id = 2":            true,
		"DELETE FROM orders; INSERT INTO legacy VALUES (2)":              true,
		"UPDATE old SET id = 2":                                          true,
		"DELETE FROM notes":                                              true,
		"LOAD DATA LOCAL INFILE 'ids' INTO TABLE legacy":                 true,
		"USE mysql; DELETE FROM general_log":                             true,
		"CREATE TABLE fresh (id int) ENGINE=MyISAM; DELETE FROM fresh":   true,
		"PREPARE gone FROM 'DELETE FROM legacy'; EXECUTE gone; DO 1 + 1": true,
	} {
		got := false
		err := Irreversible(t.Context(), d.job(engine.Part{SQL: sql}), func(int, int) { got = true })
		require.NoError(t, err, sql)
		assert.Equal(t, want, got, sql)
	}
}
