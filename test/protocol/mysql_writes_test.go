package protocol

import (
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

const mysqlInsert = "INSERT INTO notes (body) VALUES ('x')"

func TestMySQLPreparedWriteShowsItsValuesAndRunsOnce(t *testing.T) {
	p := mysqlStart(t)
	p.Unlock(t)
	s := p.Connect(t)
	const update = "UPDATE customers SET name = $1, email = $2 WHERE id = $3"
	write := s.Go(update, "Zoë", nil, 2)
	card := p.Card(t)
	assert.Equal(t, []*string{new("Zoë"), nil, new("2")}, card.Statements[0].Params)
	p.Approve(t, card.ID)
	assert.EqualValues(t, 1, write.Succeeds(t))

	write = s.Go(update, "Yves", "y@example.com", 3)
	p.Approve(t, p.Card(t).ID, "--sql", "UPDATE customers SET name = UPPER(?), email = ? WHERE id = ?")
	write.Succeeds(t)
	assert.Contains(t, s.Query(t, "SHOW WARNINGS")[0][2], "UPPER(?)")
	assert.Equal(t, []string{"Zoë", "YVES"}, p.DB.Column(t, "SELECT name FROM customers WHERE id IN (2, 3) ORDER BY id"))
}

func TestMySQLDeniedExecutionLeavesNoLongDataAndLosesNoTypes(t *testing.T) {
	p := mysqlStart(t)
	p.Unlock(t)
	c := mysqlConnect(t, p.URL(lab.Agent))
	id := c.prepare("INSERT INTO notes (body) VALUES (CONCAT(?, ?))")

	c.send(mysqlLongData(id, 0, "den"), mysqlLongData(id, 0, "ied"), mysqlExecute(id, 0, "\x00\x01\xfe\x00\x01\x00\xff"))
	card := p.Card(t)
	assert.Equal(t, []*string{new("denied"), new("-1")}, card.Statements[0].Params)
	p.Reject(t, card.ID)
	assert.Contains(t, c.replies()[0], "writegate:")

	c.send(mysqlLongData(id, 0, "long"), mysqlExecute(id, 1, "\x00\x00\x07"))
	p.Approve(t, p.Card(t).ID)
	c.replies()
	c.send(mysqlExecute(id, 0, "\x00\x00\x05short\x08"))
	p.Approve(t, p.Card(t).ID)
	c.replies()
	assert.Equal(t, []string{"long7", "short8"}, p.Notes(t))
}

// MariaDB calls a stored function while it prepares this.
func TestMySQLPreparingRunsNothing(t *testing.T) {
	p := mysqlStart(t)
	p.Unlock(t)
	c := mysqlConnect(t, p.URL(lab.Agent))
	for _, function := range []string{"add_note", "vouched_note"} {
		c.run("BEGIN")
		for _, sql := range []string{"SELECT LEFT('abc', f(1))", "UPDATE orders SET status = LPAD('a', f(1), 'b')"} {
			sql = strings.Replace(sql, "f(", function+"(", 1)
			c.prepare(sql)
			c.run(`PREPARE p FROM "` + sql + `"`)
		}
		c.run("COMMIT")
	}
	assert.Empty(t, p.Notes(t))
	assert.Empty(t, p.Pending(t))

	c.run("PREPARE p FROM 'INSERT INTO notes (body) VALUES (?)'", "SET @body = 'named'")
	_, err := c.approved(p, "EXECUTE p USING @body")
	require.NoError(t, err)
	call := p.Connect(t).Go("CALL write_note($1)", "called")
	p.Approve(t, p.Card(t).ID)
	call.Succeeds(t)
	assert.Equal(t, []string{"named", "called"}, p.Notes(t))
}

func TestMySQLDiagnosticsOfAWriteAreADirectSessions(t *testing.T) {
	p := mysqlStart(t)
	p.Unlock(t)
	const write = "INSERT IGNORE INTO orders (customer_id, total, status) VALUES (1, 1, REPEAT('x', 30)), (1, 1.005, 'new')"
	for _, before := range []string{"DO 0", "BEGIN", "SET autocommit = 0"} {
		for _, flags := range [][]string{nil, {"--max-rows", "2"}} {
			direct, c := mysqlConnect(t, p.DB.URL), mysqlConnect(t, p.URL(lab.Agent))
			direct.run(before)
			c.run(before)
			want := direct.run(write)
			got, err := c.approved(p, write, flags...)
			require.NoError(t, err)
			assert.Equal(t, []any{want.Status, want.Warnings, want.AffectedRows}, []any{got.Status, got.Warnings, got.AffectedRows})
			assert.Greater(t, got.InsertId, want.InsertId)
			for _, ask := range []string{"SELECT row_count(), 'ROW_COUNT()'", "SHOW WARNINGS", "SELECT ROW_COUNT()"} {
				assert.Equal(t, direct.rows(ask), c.rows(ask), ask)
			}
			direct.run("COMMIT")
			c.run("COMMIT")

			direct.run(write)
			_, err = c.approved(p, write, flags...)
			require.NoError(t, err)
			for _, ask := range []string{"SHOW WARNINGS", "show warnings limit 1, 1", "SHOW ERRORS", "SHOW COUNT(*) WARNINGS"} {
				assert.Equal(t, direct.rows(ask), c.rows(ask), ask)
			}
			assert.Equal(t, c.value("SELECT MAX(id) - 1 FROM orders"), c.value("SELECT LAST_INSERT_ID()"))
			require.NoError(t, direct.Close())
			require.NoError(t, c.Close())
		}
	}
}

func TestMySQLDiagnosticsSurviveSettingsAndNameADenial(t *testing.T) {
	p := mysqlStart(t)
	c := mysqlConnect(t, p.URL(lab.Agent))
	c.run("SELECT SQL_CALC_FOUND_ROWS id FROM orders LIMIT 1", "SET NAMES utf8mb4, @a = CAST('x' AS SIGNED)")
	assert.Equal(t, "1292", c.rows("SHOW WARNINGS")[1][1])
	c.run("SELECT SQL_CALC_FOUND_ROWS id FROM orders LIMIT 1", "SET sql_select_limit = 1, NAMES utf8mb4")
	assert.Equal(t, [][]string{{"FOUND_ROWS()"}, {"10"}}, c.rows("SELECT FOUND_ROWS()"))

	c.run("SELECT CAST('x' AS SIGNED)")
	message := c.fails(1792, mysqlInsert)
	assert.Equal(t, [][]string{{"Level", "Code", "Message"}, {"Error", "1792", message}}, c.rows("SHOW WARNINGS"))
	c.fails(1792, mysqlInsert)
	assert.Equal(t, "-1", c.value("SELECT ROW_COUNT()"))
}

// After each of these, one server or the other would leave the next statement writable.
func TestMySQLGuardReturnsHoweverATransactionEnds(t *testing.T) {
	p := mysqlStart(t)
	p.DB.Exec(t, "CREATE PROCEDURE unguard() SET SESSION TRANSACTION READ WRITE")
	p.Unlock(t, "--mode", "full-access")
	for _, ending := range []string{
		"COMMIT", "SET autocommit = 0; SET autocommit = 1", "CREATE TABLE IF NOT EXISTS extra (id int)", "CREATE TABLE notes (id int)",
		"LOCK TABLES notes WRITE; UNLOCK TABLES", "START TRANSACTION READ ONLY", "COMMIT; CALL unguard()",
		"COMMIT; SET autocommit = 0; SELECT 1; SET autocommit = 1",
	} {
		p.DB.Exec(t, "DELETE FROM notes")
		c := mysqlConnect(t, p.URL(lab.Agent))
		c.run("BEGIN", mysqlInsert)
		for sql := range strings.SplitSeq(ending, ";") {
			_, err := c.Execute(sql)
			require.Equal(t, sql == "CREATE TABLE notes (id int)", err != nil, "%s: %v", sql, err)
		}
		c.fails(1792, "SELECT vouched_note('y')")
		assert.Equal(t, []string{"x"}, p.Notes(t), ending)
		assert.Equal(t, new(true), p.Entry(t, mysqlInsert).Committed, ending)
	}
}

func TestMySQLChainedTransactionFollowsTheLock(t *testing.T) {
	p := mysqlStart(t)
	c := mysqlConnect(t, p.URL(lab.Agent))
	c.run("BEGIN")
	p.Unlock(t, "--mode", "full-access")
	c.run("COMMIT AND CHAIN", mysqlInsert, "COMMIT AND CHAIN")
	p.Lock(t)
	c.run("ROLLBACK AND CHAIN")
	assert.NotContains(t, c.fails(1792, "SELECT vouched_note('y')"), "writegate:")
	assert.Equal(t, []string{"x"}, p.Notes(t))
}

func TestMySQLRevokedTransactionStillShowsInTheFlags(t *testing.T) {
	p := mysqlStart(t)
	p.Unlock(t, "--mode", "full-access")
	c := mysqlConnect(t, p.URL(lab.Agent))
	c.run("SET autocommit = 0", "UPDATE orders SET status = 'void' WHERE id = 1")
	p.Lock(t)
	p.DB.Exec(t, "UPDATE orders SET total = 1 WHERE id = 1")
	require.NoError(t, c.Ping())
	assert.True(t, c.IsInTransaction())
	for _, sql := range []string{"SET autocommit = 1", "BEGIN", "SELECT 1", "COMMIT"} {
		assert.Contains(t, c.fails(engine.Locked.MySQL, sql), "writegate:")
	}
	assert.Equal(t, "paid", c.value("SELECT status FROM orders WHERE id = 1"))
}

func TestMySQLBoundKeepsTableLocksAndPreviewsPinNoSnapshot(t *testing.T) {
	p := mysqlStart(t)
	p.Unlock(t)
	c := mysqlConnect(t, p.URL(lab.Agent))
	c.run("SET sql_select_limit = 0", "BEGIN")
	write := lab.Go(func() (int64, error) {
		_, err := c.Execute("UPDATE orders SET status = ? WHERE id <= ?", "void", 3)
		return 0, err
	})
	lab.Until(t, "the impact", func() bool { return p.Card(t).Statements[0].Impact != nil })
	assert.Equal(t, new(int64(3)), p.Card(t).Statements[0].Impact.Rows)
	p.DB.Exec(t, mysqlInsert)
	p.Approve(t, p.Card(t).ID)
	write.Succeeds(t)
	assert.Equal(t, []string{"1", "0"}, c.rows("SELECT COUNT(*), @@sql_select_limit FROM notes LIMIT 1")[1])
	c.run("COMMIT")

	_, err := c.approved(p, "LOCK TABLES notes WRITE")
	require.NoError(t, err)
	_, err = c.approved(p, mysqlInsert+", ('y')", "--max-rows", "1")
	mysqlFailed(t, err, engine.Rejected.MySQL)
	c.fails(mysql.ER_TABLE_NOT_LOCKED, "SELECT * FROM orders")
	c.run("UNLOCK TABLES")
	assert.Equal(t, []string{"x"}, p.Notes(t))
}

func TestMySQLExplainOfAWriteNeedsTheLockLifted(t *testing.T) {
	p := mysqlStart(t)
	c := mysqlConnect(t, p.URL(lab.Agent))
	c.fails(1792, "EXPLAIN DELETE FROM orders WHERE id = 1")
	p.Unlock(t)
	c.run("EXPLAIN DELETE FROM orders WHERE id = 1")
	c.fails(1792, "SELECT vouched_note('y')")
	assert.Equal(t, "10", c.value("SELECT COUNT(*) FROM orders"))
}

func TestMySQLStatusAndReadWriteCanBePrepared(t *testing.T) {
	c := mysqlConnect(t, mysqlStart(t).URL(lab.Agent))
	for _, sql := range []string{"SET SESSION TRANSACTION READ WRITE", "SHOW WRITEGATE STATUS"} {
		statement, err := c.Prepare(sql)
		require.NoError(t, err)
		result, err := statement.Execute()
		require.NoError(t, err)
		if result.HasResultset() {
			assert.Equal(t, c.rows(sql)[1][0], string(result.Values[0][0].AsString()))
		}
	}
	c.fails(1792, "SELECT vouched_note('y')")
}

func TestMySQLWritePreparedWhileLockedIsDecidedAtEachExecution(t *testing.T) {
	p := mysqlStart(t)
	statement, err := p.Connect(t).Conn.PrepareContext(t.Context(), "INSERT INTO notes (body) VALUES (?)")
	require.NoError(t, err)
	defer statement.Close()
	_, err = statement.Exec("early")
	lab.Denied(t, err, engine.Locked)

	p.Unlock(t, "--mode", "full-access")
	_, err = statement.Exec("late")
	require.NoError(t, err)
	assert.Equal(t, []string{"late"}, p.Notes(t))
}

func TestMySQLVouchedFunctionCannotLeaveTheGuardOff(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, classify.MySQL)
	db.Exec(t, "CREATE FUNCTION unguard() RETURNS int DETERMINISTIC BEGIN SET SESSION TRANSACTION READ WRITE; RETURN 1; END")
	p := lab.StartOn(t, db, lab.Set("connections.shop.read_functions", []string{"vouched_note", "unguard"}))
	c := mysqlConnect(t, p.URL(lab.Agent))
	for _, between := range []string{"DO 0", "BEGIN", "COMMIT"} {
		c.run("SELECT unguard()", between)
		c.fails(1792, "SELECT vouched_note('y')")
	}
}

// To describe a view, a server prepares its query.
func TestMySQLDescribingAViewRunsNothing(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, classify.MySQL)
	db.Exec(t, "CREATE VIEW eager AS SELECT LEFT('abc', add_note('x')) AS a, LPAD('a', add_note('x'), 'b') AS b; DELETE FROM notes")
	p := lab.StartOn(t, db, lab.Set("approvals.timeout", "1ms"))
	p.Unlock(t)
	c := mysqlConnect(t, p.URL(lab.Agent))
	for _, move := range []string{
		"fields eager", "DESCRIBE eager", "SHOW COLUMNS FROM eager", "SHOW CREATE VIEW eager", "SHOW TABLE STATUS",
		"SELECT column_name FROM information_schema.columns WHERE table_schema = DATABASE()",
	} {
		c.run("BEGIN")
		outcome := c.move(move)
		c.run("COMMIT")
		require.Empty(t, p.Notes(t), "%s: %s", move, outcome)
	}
}

func TestMySQLSetTransactionLastsForOneTransaction(t *testing.T) {
	p := mysqlStart(t)
	p.Unlock(t, "--mode", "full-access")
	c := mysqlConnect(t, p.URL(lab.Agent))
	c.run("SET TRANSACTION READ ONLY", "SELECT 1", "BEGIN")
	c.fails(1792, mysqlInsert)
	c.run("COMMIT", mysqlInsert, "SET TRANSACTION READ ONLY", "SELECT * FROM orders", mysqlInsert)
	assert.Len(t, p.Notes(t), 2)
}
