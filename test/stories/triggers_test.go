package stories

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

const touchOrder = "UPDATE orders SET total = 12345 WHERE id = 1"

// costsOneMoreCard approves a write that must then pass its bound by touching so many rows, and approves it again.
// check runs in between.
func costsOneMoreCard(t *testing.T, p *lab.Proxy, rows int, send func() *lab.Call, check func()) {
	t.Helper()
	write := send()
	p.Approve(t, boundCard(t, p).ID)
	assert.Contains(t, write.Denied(t, engine.Rejected), fmt.Sprintf("touched %d rows", rows))
	check()

	write = send()
	card := boundCard(t, p)
	assert.Contains(t, strings.Join(card.Warnings, " "), fmt.Sprintf("after touching %d rows", rows))
	assert.EqualValues(t, rows+max(10, rows/10), *card.MaxRows)
	p.Approve(t, card.ID)
	write.Succeeds(t)
}

func TestMySQLBoundCountsWhatStoredCodeChanges(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.MySQL, lab.Set("undo.keep", "0s"))
	p.DB.Exec(t, `CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0), (2, 0);
		CREATE PROCEDURE sweep() DELETE FROM notes;
		CREATE FUNCTION swept() RETURNS int BEGIN DELETE FROM notes; RETURN 7; END;
		CREATE TRIGGER on_insert AFTER INSERT ON t FOR EACH ROW CALL sweep();
		CREATE TRIGGER on_update BEFORE UPDATE ON t FOR EACH ROW DELETE FROM notes;
		CREATE TRIGGER on_delete AFTER DELETE ON t FOR EACH ROW DELETE FROM notes;
		CREATE VIEW v AS SELECT * FROM t`)
	p.Unlock(t)
	agent := p.Connect(t)
	agent.Exec(t, "SET sql_select_limit = 5")
	for _, c := range []struct {
		sql  string
		args []any
	}{
		{"INSERT INTO t VALUES (3, 0)", nil},
		{"UPDATE t SET n = 1 WHERE id = $1", []any{1}},
		{"UPDATE v SET n = 5 WHERE id = 1", nil},
		{"DELETE FROM t WHERE id = 3", nil},
	} {
		impactAddNotes(t, p, 300)
		costsOneMoreCard(t, p, 301, func() *lab.Call { return agent.Go(c.sql, c.args...) }, func() { assert.Len(t, p.Notes(t), 300, c.sql) })
		assert.Empty(t, p.Notes(t), c.sql)
	}

	impactAddNotes(t, p, 300)
	const changesNothing = "UPDATE t SET n = 0 WHERE id = 2"
	for _, sql := range []string{changesNothing, "UPDATE orders SET total = swept() WHERE id = 1", "REPLACE INTO t VALUES (9, 0)"} {
		write := agent.Go(sql)
		p.Approve(t, boundCard(t, p).ID, "--max-rows", "1")
		assert.Regexp(t, "touched 30[01] rows", write.Denied(t, engine.Rejected), sql)
		assert.Len(t, p.Notes(t), 300, sql)
	}
}

func TestMySQLAuditTriggerIsCountedExactly(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.MySQL)
	p.DB.Exec(t, `CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY HASH (id) PARTITIONS 2; CREATE TABLE audit (n int);
		CREATE TRIGGER stamp BEFORE INSERT ON t FOR EACH ROW SET NEW.n = length(replace('update', 'a', ''));
		CREATE TRIGGER audit AFTER UPDATE ON t FOR EACH ROW INSERT INTO audit VALUES (OLD.n), (NEW.n)`)
	impactAddNotes(t, p, 20)
	p.Unlock(t)
	agent := p.Connect(t)

	write := agent.Go("INSERT INTO t SELECT id, count(*) FROM notes GROUP BY id, body")
	card := boundCard(t, p)
	assert.True(t, card.Statements[0].Impact.Exact, "a trigger that writes nothing leaves the count exact")
	p.Approve(t, card.ID, "--max-rows", "20")
	write.Succeeds(t)

	write = agent.Go("UPDATE t SET n = 0 WHERE id = 1")
	assert.Contains(t, boundCard(t, p).Statements[0].Impact.Note, "The trigger audit may change more rows, which count too.")
	p.ApproveCall(t, write)

	agent.Exec(t, "BEGIN")
	costsOneMoreCard(t, p, 60, func() *lab.Call {
		return agent.Go("UPDATE t JOIN (SELECT id, count(*) AS n FROM notes GROUP BY id) AS q USING (id) SET t.n = t.n + q.n")
	}, func() { assert.Equal(t, "2", agent.Value(t, "SELECT count(*) FROM audit")) })
	agent.Exec(t, "COMMIT")
	assert.Equal(t, "42", p.DB.Value(t, "SELECT count(*) FROM audit"))
}

// addFamily makes a parent row whose deletion cascades to 300 rows, and whose key cascades too.
func addFamily(t *testing.T, db *testdb.DB) {
	t.Helper()
	db.Exec(t, `CREATE TABLE parent (id int PRIMARY KEY, n int); INSERT INTO parent VALUES (1, 0);
		CREATE TABLE child (parent int, FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE);
		INSERT INTO child VALUES (1)`+strings.Repeat(", (1)", 299))
}

func TestMySQLCascadeFromATriggerDoesNotPassUnseen(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.MySQL)
	addFamily(t, p.DB)
	p.DB.Exec(t, `CREATE PROCEDURE prune() BEGIN SET @said = 'it''s'; DELETE FROM parent; SET @said = 'it''s'; END;
		CREATE TRIGGER tally AFTER INSERT ON notes FOR EACH ROW UPDATE parent SET n = n + 1;
		CREATE TRIGGER rekey AFTER UPDATE ON notes FOR EACH ROW UPDATE parent SET id = 2;
		CREATE TRIGGER prune AFTER UPDATE ON orders FOR EACH ROW CALL prune()`)
	p.Unlock(t)
	agent := p.Connect(t)
	p.ApproveCall(t, agent.Go(lab.InsertNote))

	for _, sql := range []string{"UPDATE notes SET body = 'y'", touchOrder} {
		write := agent.Go(sql)
		card := boundCard(t, p)
		p.Approve(t, card.ID)
		if denial := write.Denied(t, engine.Rejected); !strings.Contains(denial, "touched 302 rows") {
			assert.Contains(t, denial, "rows of parent")
			assert.Contains(t, card.Statements[0].Impact.Note, "--max-rows unlimited")
		}
		assert.Equal(t, "300", p.DB.Value(t, "SELECT count(*) FROM child WHERE parent = 1"))
	}

	p.Unlock(t, "--mode", "auto-accept-edits")
	p.Reload(t, lab.Set("approvals.max_rows", 100))
	const other = "UPDATE orders SET total = 5 WHERE id = 2"
	agent.Go(other).Denied(t, engine.Rejected)
	p.ApproveCall(t, agent.Go(other), "--max-rows", "unlimited")
	assert.Equal(t, "0", p.DB.Value(t, "SELECT count(*) FROM child"))
}

// narrowAccount makes a MySQL account with some privileges on the database, whose name it has.
func narrowAccount(t *testing.T, db *testdb.DB, privileges string) *testdb.DB {
	t.Helper()
	db.Exec(t, fmt.Sprintf("CREATE USER %[1]s IDENTIFIED BY '%[2]s'; GRANT %[3]s ON %[1]s.* TO %[1]s",
		db.Name, testdb.Password, privileges))
	address, err := url.Parse(db.URL)
	require.NoError(t, err)
	address.User = url.UserPassword(db.Name, testdb.Password)
	narrow := *db
	narrow.URL = address.String()
	return &narrow
}

func TestMySQLBoundCountsTriggersThatTheAccountCannotSee(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, classify.MySQL)
	addFamily(t, db)
	db.Exec(t, `CREATE TRIGGER audit AFTER UPDATE ON orders FOR EACH ROW INSERT INTO notes (body) VALUES ('a'), ('b');
		CREATE TRIGGER prune AFTER DELETE ON notes FOR EACH ROW DELETE FROM parent`)
	p := lab.StartOn(t, narrowAccount(t, db, "SELECT, INSERT, UPDATE, DELETE"))
	p.Unlock(t)
	agent := p.Connect(t)
	write := agent.Go(touchOrder)
	p.Approve(t, boundCard(t, p).ID, "--max-rows", "2")
	assert.Contains(t, write.Denied(t, engine.Rejected), "touched 3 rows")
	p.ApproveCall(t, agent.Go(touchOrder))

	write = agent.Go("DELETE FROM notes WHERE body = 'a'")
	p.Approve(t, boundCard(t, p).ID, "--max-rows", "10")
	assert.Regexp(t, "touched 302 rows|lacks the privileges", write.Denied(t, engine.Rejected))
	assert.Equal(t, "300", db.Value(t, "SELECT count(*) FROM child"))
}

func TestMySQLWriteWithNoTriggerReadsNoCounters(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.MySQL)
	p.DB.Exec(t, "CREATE TRIGGER stamp BEFORE UPDATE ON notes FOR EACH ROW SET NEW.body = 'z'")
	p.Unlock(t, "--mode", "auto-accept-edits")
	agent := p.Connect(t)
	shows := func(sql string) (n int) {
		read := func() (n int) {
			_, err := fmt.Sscan(agent.Query(t, "SHOW SESSION STATUS LIKE 'Com_show_status'")[0][1], &n)
			require.NoError(t, err)
			return n
		}
		before := read()
		agent.Exec(t, sql)
		return read() - before
	}
	agent.Exec(t, lab.InsertNote)
	// Other tests' schema changes may add one to either.
	assert.Less(t, shows(lab.InsertNote), shows("UPDATE notes SET body = 'y' WHERE id = 1"))
}

func TestOlderMySQLRuleCoversNoNumberInPlaceOfText(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.MySQL)
	var rules []string
	for _, statement := range []string{
		"DELETE FROM notes WHERE body = ?", "UPDATE notes SET body = ? WHERE id = ?", "INSERT INTO notes (body) VALUES (?)",
		"DELETE FROM notes WHERE id BETWEEN ? AND ? AND (body IN (?, ?) OR lower(body) = ?) LIMIT ?",
		"DELETE FROM notes WHERE id IN (SELECT id FROM customers WHERE email = ?)",
	} {
		rules = append(rules, fmt.Sprintf(`{"agent": %q, "statement": %q}`, lab.Agent, statement))
	}
	access := `{"version": 1, "connections": {"shop": {"locked": false, "mode": "supervised", "always_allow": {"supervised": [` + strings.Join(rules, ",") + "]}}}}"
	require.NoError(t, os.WriteFile(filepath.Join(p.StateDir, "access.json"), []byte(access), 0o600))
	impactAddNotes(t, p, 3)
	agent := p.Connect(t)
	agent.Exec(t, "DELETE FROM notes WHERE body = 'a'")
	agent.Exec(t, "DELETE FROM notes WHERE body = $1", "0")
	agent.Exec(t, "UPDATE notes SET body = 'a' WHERE id = 1")
	agent.Exec(t, "UPDATE notes SET body = $1 WHERE id = $2", 5, 2)
	agent.Exec(t, "INSERT INTO notes (body) VALUES (0)")
	agent.Exec(t, "DELETE FROM notes WHERE id BETWEEN 1 AND 9 AND (body IN ('x', 'y') OR lower(body) = 'z') LIMIT 5")

	for _, sql := range []string{
		"DELETE FROM notes WHERE body = 0", "DELETE FROM notes WHERE body = false", "DELETE FROM notes WHERE body = -0e0",
		"DELETE FROM notes WHERE id BETWEEN 1 AND 9 AND (body IN ('x', 0) OR lower(body) = 'z') LIMIT 5",
		"DELETE FROM notes WHERE id BETWEEN 1 AND 9 AND (body IN ('x', 'y') OR lower(body) = 0) LIMIT 5",
		"DELETE FROM notes WHERE id IN (SELECT id FROM customers WHERE email = 0)",
	} {
		boundAsks(t, p, agent.Go(sql))
	}
	boundAsks(t, p, agent.Go("DELETE FROM notes WHERE body = $1", 0))
	assert.Len(t, p.Notes(t), 4)
	assert.Contains(t, p.Run(t, "allow", "list"), "DELETE FROM notes WHERE body = ?")
}
