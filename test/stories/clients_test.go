package stories

import (
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

// requireOnlyReads requires that a stock client caused no refusal and no card.
func requireOnlyReads(t *testing.T, p *lab.Proxy) {
	t.Helper()
	var writes []activity.Entry
	p.Get(t, "/v1/activity?status=refused", &writes)
	require.Empty(t, append(writes, p.Pending(t)...))
}

const psqlTour = `
\d customers
\d+ orders
\dt+
\di
\df with_tax
\sf with_tax
\dn
\dp
\copy (SELECT * FROM orders ORDER BY id) TO STDOUT WITH csv header
SELECT id, with_tax(total) FROM orders \gdesc
PREPARE by_id (int) AS SELECT name FROM customers WHERE id = $1;
EXECUTE by_id (5);
\set FETCH_COUNT 3
SELECT id, status FROM orders ORDER BY id;
\unset FETCH_COUNT
\set ON_ERROR_ROLLBACK on
BEGIN ISOLATION LEVEL REPEATABLE READ;
DECLARE walk SCROLL CURSOR FOR SELECT id FROM orders ORDER BY id;
FETCH 3 FROM walk;
FETCH BACKWARD 1 FROM walk;
COMMIT;
DISCARD ALL;
`

const mysqlTour = `
SHOW FULL TABLES;
DESCRIBE orders;
SHOW CREATE TABLE orders;
SHOW CREATE VIEW paid_orders;
SELECT * FROM customers ORDER BY id;
PREPARE by_id FROM 'SELECT name FROM customers WHERE id = ?';
SET @id = 5;
EXECUTE by_id USING @id;
DEALLOCATE PREPARE by_id;
SELECT CAST('1x' AS SIGNED);
SHOW WARNINGS;
START TRANSACTION WITH CONSISTENT SNAPSHOT;
SAVEPOINT here;
SELECT count(*) FROM orders;
ROLLBACK TO SAVEPOINT here;
COMMIT;
`

func TestShellSeesNoDifference(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		tour := lab.Pick(dialect, psqlTour, mysqlTour)
		direct := lab.Output(t, p.Shell(t, p.DB.URL, tour))
		require.Contains(t, direct, "楓商店")
		assert.Equal(t, direct, lab.Output(t, p.Shell(t, p.URL(lab.Agent), tour)))
		requireOnlyReads(t, p)

		p.Unlock(t)
		assert.Equal(t, direct, lab.Output(t, p.Shell(t, p.URL(lab.Agent), tour)), "with the lock lifted")
		requireOnlyReads(t, p)
	})
}

func TestShellUserIsRefusedThenRejectedThenApproved(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		send := func() *lab.Program {
			return lab.Spawn(t, p.Shell(t, p.URL(lab.Agent), lab.InsertNote+";\n"+lab.CountNotes+";"))
		}
		assert.Contains(t, send().Fails(t), "writegate:")

		p.Unlock(t)
		shell := send()
		card := p.Card(t)
		if dialect == classify.Postgres {
			lab.Until(t, "a notice with the request's id", func() bool { return strings.Contains(shell.Stderr.String(), card.ID) })
		}
		p.Reject(t, card.ID, "--reason", "not today")
		assert.Contains(t, shell.Fails(t), "not today")

		shell = send()
		p.Approve(t, p.Card(t).ID)
		assert.Equal(t, "1\n", shell.Succeeds(t))
	})
}

// pg_dump brackets its output with a random key.
var dumpKey = regexp.MustCompile(`(?m)^\\(un)?restrict .*$`)

func TestDumpEqualsADirectDump(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		variants := [][]string{{}, {"--inserts"}, {"--serializable-deferrable"}}
		if dialect == classify.Postgres {
			p.DB.Exec(t, "SELECT lo_from_bytea(0, 'a large object')")
		} else {
			// The dump tools run each view, and this one writes.
			p.DB.Exec(t, "DROP VIEW noting_view")
			variants = [][]string{{"--single-transaction", "--skip-comments", "--triggers"}}
			if !p.DB.MariaDB {
				variants[0] = append(variants[0], "--set-gtid-purged=OFF", "--routines")
			}
		}
		for _, flags := range variants {
			dump := func(url string) string { return dumpKey.ReplaceAllString(lab.Output(t, p.Dump(t, url, flags...)), "") }
			direct := dump(p.DB.URL)
			require.Contains(t, direct, "Café Cèdre")
			assert.Equal(t, direct, dump(p.URL(lab.Agent)), flags)
		}
		requireOnlyReads(t, p)
	})
}

const postgresMigration = `
BEGIN;
CREATE TABLE tags (id int PRIMARY KEY, label text NOT NULL);
COPY tags FROM STDIN;
1	new
2	loyal
\.
ALTER TABLE customers ADD COLUMN tag int REFERENCES tags;
UPDATE customers SET tag = 2 WHERE id < 3;
COMMIT;
CREATE INDEX CONCURRENTLY by_tag ON customers (tag);
CREATE VIEW tagged AS SELECT c.id, t.label FROM customers c JOIN tags t ON t.id = c.tag;
VACUUM ANALYZE customers;
SELECT count(*) FROM tagged;
`

const mysqlMigration = `
CREATE TABLE tags (id int PRIMARY KEY, label text NOT NULL);
ALTER TABLE customers ADD COLUMN tag int;
BEGIN;
INSERT INTO tags VALUES (1, 'new'), (2, 'loyal');
UPDATE customers SET tag = 2 WHERE id < 3;
COMMIT;
CREATE INDEX by_tag ON customers (tag);
CREATE VIEW tagged AS SELECT c.id, t.label FROM customers c JOIN tags t ON t.id = c.tag;
ANALYZE TABLE customers;
SELECT count(*) FROM tagged;
`

func TestMigrationFileRunsOneApprovalAtATime(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		shell := lab.Spawn(t, p.Shell(t, p.URL(lab.Agent), lab.Pick(dialect, postgresMigration, mysqlMigration)))
		var approved []string
		lab.Until(t, "the migration", func() bool {
			for _, card := range p.Pending(t) {
				p.Approve(t, card.ID)
				approved = append(approved, strings.Fields(card.Statements[0].SQL)[0])
			}
			return shell.Done()
		})
		assert.Regexp(t, `(?m)^2\n\z`, shell.Succeeds(t))
		assert.Equal(t, lab.Pick(dialect,
			[]string{"CREATE", "COPY", "ALTER", "UPDATE", "CREATE", "CREATE", "VACUUM"},
			[]string{"CREATE", "ALTER", "INSERT", "UPDATE", "CREATE", "CREATE", "ANALYZE"}), approved)
		assert.Equal(t, []string{"loyal", "loyal"}, p.DB.Column(t, "SELECT label FROM tagged"))
	})
}

func TestPgbenchReadsInEveryQueryMode(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	lab.Output(t, lab.Command(t, "pgbench", "--initialize", "--quiet", p.DB.URL))
	for _, mode := range []string{"simple", "extended", "prepared"} {
		report := lab.Output(t, lab.Command(t, "pgbench", "-S", "--no-vacuum", "-M", mode, "-c", "4", "-t", "100", p.URL(lab.Agent)))
		assert.Contains(t, report, "actually processed: 400/400", mode)
	}
	requireOnlyReads(t, p)

	p.Unlock(t, "--mode", "auto-accept-edits")
	for _, mode := range []string{"simple", "extended", "prepared"} {
		lab.Output(t, lab.Command(t, "pgbench", "--no-vacuum", "-M", mode, "-c", "2", "-t", "5", p.URL(lab.Agent)))
	}
	assert.Equal(t, "30", p.DB.Value(t, "SELECT count(*) FROM pgbench_history"))
	assert.Equal(t, p.DB.Value(t, "SELECT sum(delta) FROM pgbench_history"), p.DB.Value(t, "SELECT sum(abalance) FROM pgbench_accounts"))
}

func TestSysbenchReadsWithAndWithoutPreparedStatements(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.MySQL)
	sysbench := func(addr, user, password string, args ...string) string {
		host, port, err := net.SplitHostPort(addr)
		require.NoError(t, err)
		return lab.Output(t, lab.Command(t, "sysbench", slices.Concat([]string{
			"oltp_read_only", "--db-driver=mysql", "--table-size=1000", "--mysql-db=" + p.DB.Name,
			"--mysql-host=" + host, "--mysql-port=" + port, "--mysql-user=" + user, "--mysql-password=" + password,
		}, args)...))
	}
	sysbench(p.DB.Server.Addr, testdb.User, testdb.Password, "prepare")
	for _, mode := range []string{"auto", "disable"} {
		report := sysbench(p.Addr, lab.Agent, lab.Password, "--db-ps-mode="+mode, "--threads=4", "--events=40", "--time=0", "run")
		assert.Regexp(t, `transactions: +40 `, report)
		assert.Regexp(t, `ignored errors: +0 `, report)
	}
	requireOnlyReads(t, p)
}
