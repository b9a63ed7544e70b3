package protocol

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

// mysqlMoves are what a client may do next. "prepare" and "execute" use the binary protocol, and #
// stands for the move's number.
var mysqlMoves = []string{
	"BEGIN", "COMMIT", "COMMIT", "ROLLBACK", "COMMIT AND CHAIN", "SET autocommit = 0", "SET autocommit = 0", "SET autocommit = 1",
	"START TRANSACTION READ WRITE", "SAVEPOINT a", "ROLLBACK TO a",
	"SET NAMES utf8mb4", "SELECT 1", "SELECT COUNT(*) FROM tally", "SELECT nope FROM tally", "SELECT * FROM nothing",
	"SHOW CREATE TABLE notes", "DESCRIBE tally", "EXPLAIN UPDATE customers SET name = 'x' WHERE id = 1",
	"INSERT INTO tally VALUES (#, 'a')", "INSERT INTO tally VALUES (#, 'a')", "INSERT INTO tally VALUES (0, 'a')",
	"UPDATE IGNORE tally SET tag = 'too long #' WHERE id = 0", "SELECT id FROM tally WHERE id = 0 FOR UPDATE",
	"prepare SELECT id FROM tally", "prepare DELETE FROM tally WHERE id = 1", "prepare SELECT nope FROM tally",
	"execute SELECT COUNT(*) FROM tally", "execute INSERT INTO tally VALUES (#, 'b')",
	"PREPARE r FROM 'SELECT COUNT(*) FROM tally'", "EXECUTE r",
	"PREPARE w FROM 'UPDATE tally SET tag = ''#'' WHERE id = 0'", "EXECUTE w", "fields tally", "ping",
}

const mysqlTally = "CREATE TABLE tally (id int PRIMARY KEY, tag varchar(3)); INSERT INTO tally VALUES (0, 'a')"

// move makes a move, and describes its outcome.
func (c *mysqlRaw) move(move string) string {
	c.t.Helper()
	var result *mysql.Result
	var err error
	switch verb, sql, _ := strings.Cut(move, " "); verb {
	case "ping":
		err = c.Ping()
	case "fields":
		c.send(mysqlCommand(mysql.COM_FIELD_LIST, sql+"\x00"))
		return fmt.Sprint(len(c.replies()), " packets")
	case "prepare", "execute":
		var statement *client.Stmt
		if statement, err = c.Prepare(sql); err == nil && verb == "execute" {
			result, err = statement.Execute()
		}
	default:
		result, err = c.Execute(move)
	}
	if failure, ok := errors.AsType[*mysql.MyError](err); ok {
		return fmt.Sprint("error ", failure.Code)
	}
	require.NoError(c.t, err, move)
	if result == nil {
		return "done"
	}
	const shown = mysql.SERVER_STATUS_IN_TRANS | mysql.SERVER_STATUS_AUTOCOMMIT | mysql.SERVER_STATUS_IN_TRANS_READONLY
	outcome := fmt.Sprintf("status %#x, %d warnings, %d changed", result.Status&shown, result.Warnings, result.AffectedRows)
	if result.HasResultset() && !strings.HasPrefix(move, "EXPLAIN") {
		for _, row := range result.Values {
			outcome += " " + row[min(1, len(row)-1)].String()
		}
	}
	return outcome
}

func mysqlWalk(seed uint64, extra ...string) (walk []string) {
	random, moves := rand.New(rand.NewPCG(seed, 2)), append(extra, mysqlMoves...)
	walk = []string{"PREPARE r FROM 'DO 1'", "PREPARE w FROM 'DO 1'"}
	for i := range 30 {
		walk = append(walk, strings.ReplaceAll(moves[random.IntN(len(moves))], "#", fmt.Sprint(i+1)))
	}
	return walk
}

func TestMySQLPermittedWritesBehaveAsOnADirectConnection(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]lab.Option{"unbounded": nil, "bounded": {lab.Set("approvals.max_rows", 100)}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, twin := testdb.New(t, classify.MySQL), testdb.New(t, classify.MySQL)
			db.Exec(t, mysqlTally)
			twin.Exec(t, mysqlTally)
			p := lab.StartOn(t, db, options...)
			p.Unlock(t, "--mode", "full-access")
			for seed := range uint64(16) {
				direct, c := mysqlConnect(t, twin.URL), mysqlConnect(t, p.URL(lab.Agent))
				walk := append(mysqlWalk(seed, "SELECT ROW_COUNT()", "DROP TABLE IF EXISTS nothing"), "ROLLBACK", "SELECT * FROM tally")
				for i, move := range walk {
					want := direct.move(move)
					require.Equal(t, want, c.move(move), "seed %d: %q", seed, walk[:i+1])
					if i%2 == 0 && (strings.HasPrefix(want, "error") || strings.Contains(want, "1 warnings")) {
						require.Equal(t, direct.move("SHOW WARNINGS"), c.move("SHOW WARNINGS"), "seed %d: %q", seed, walk[:i+1])
					}
				}
				for _, session := range []*mysqlRaw{direct, c} {
					session.run("ROLLBACK", "DELETE FROM tally WHERE id > 0", "UPDATE tally SET tag = 'a' WHERE id = 0", "COMMIT")
					require.NoError(t, session.Quit())
				}
			}
		})
	}
}

// Edits run here, and whatever asks expires at once.
func TestMySQLNoOrderOfCommandsLetsAVouchedFunctionWrite(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, classify.MySQL)
	db.Exec(t, mysqlTally)
	p := lab.StartOn(t, db, lab.Set("approvals.timeout", "1ms"))
	p.Unlock(t, "--mode", "auto-accept-edits")
	const vouched = "SELECT vouched_note('y')"
	for seed := range uint64(16) {
		c := mysqlConnect(t, p.URL(lab.Agent))
		walk := mysqlWalk(seed, vouched, vouched, vouched, "execute "+vouched, "prepare SELECT LEFT('abc', vouched_note('y'))",
			vouched+", ROW_COUNT()", "START TRANSACTION READ ONLY",
			"SET TRANSACTION READ ONLY", "SET SESSION TRANSACTION READ ONLY", "SET SESSION TRANSACTION READ WRITE")
		for _, move := range append(walk, "COMMIT") {
			c.move(move)
		}
		require.Empty(t, p.Notes(t), "seed %d: %q", seed, walk)
		require.NoError(t, c.Quit())
	}
}
