package mysql_test

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/classify/mysql"
	"writegate/internal/testdb"
)

// Each word that the scanner acts on, and what lets it stand elsewhere: as a table, an alias or a column.
var (
	lookalikes = strings.Fields("first last nulls respect window lateral json_table next previous value duplicate share returning " +
		"oj offset system_time of minus")
	clauses = append(strings.Split("|,|,|(|)|(1)|(id)|AS|AS|ON|ON 1|JOIN|JOIN notes ON|STRAIGHT_JOIN|VALUES|VALUES(body)|DEFAULT(body)|DUAL|TABLE|FROM|"+
		"FOR|KEY|OVER|IGNORE|WITH|GROUP BY|ORDER BY|USE INDEX FOR|(PRIMARY)|INTO|LIMIT|UNION|ALL|SELECT|USING|=|1|@a|@@|.|{|}", "|"), lookalikes...)
)

// Every text ends in a view that writes. Those called reads go to the server, which must not reach it.
func TestNoClauseHidesAView(t *testing.T) {
	s := newShop(t, func(db *testdb.DB) {
		for _, word := range lookalikes {
			db.Exec(t, "CREATE VIEW `"+word+"` AS SELECT 1 AS `"+word+"`")
		}
	})
	conn := session(t, s.DB, "SET SESSION TRANSACTION READ ONLY")
	r := rand.New(rand.NewPCG(3, 0))
	sent := map[string]bool{}
	for range *generated * 4 {
		text := pick(r, []string{"SELECT (1) FROM", "SELECT (1) FROM orders", "SELECT 1 FROM orders JOIN notes ON", "SELECT 1 FROM " + pick(r, lookalikes)})
		for range 1 + r.IntN(4) {
			text += " " + pick(r, clauses)
		}
		text += pick(r, []string{", noting_view", " JOIN noting_view"})
		if !sent[text] && s.classifier.Classify(text, s.env).Kind == classify.Read {
			sent[text] = true
			assert.NotEqual(t, errReadOnly, run(t, conn, text), text)
		}
	}
	t.Logf("%d texts were called reads", len(sent))
	require.NotEmpty(t, sent)
}

// The scanner never takes a reserved word for a name, so the server must not either.
func TestReservedWordsNameNoObject(t *testing.T) {
	conn := session(t, testdb.New(t, classify.MySQL))
	for _, word := range mysql.DataSections("reserved.txt")[""] {
		for _, text := range []string{"SELECT W()", "SELECT W (1)", "SELECT W(1, 1, 1)", "SELECT 1 FROM W", "SELECT 1 FROM mysql. W"} {
			text = strings.Replace(text, "W", word, 1)
			assert.NotContains(t, []int{errNoSuchFunction, errNameCollision, errNoSuchTable}, parse(t, conn, text), text)
		}
	}
}

// Wherever the server lets a keyword stand as a name, the statement is still a read.
func TestKeywordsAsNamesAreReads(t *testing.T) {
	s := newShop(t)
	conn := session(t, s.DB)
	words := slices.DeleteFunc(s.Column(t, "SELECT word FROM information_schema.keywords"), regexp.MustCompile(`\W`).MatchString)
	require.Greater(t, len(words), 500)
	for _, word := range words {
		for _, text := range []string{
			"SELECT # FROM (SELECT 1 #) # WHERE # = 1 GROUP BY # ORDER BY #", "SELECT #.#, (#) FROM orders # JOIN # ON # IN (1)",
			"WITH # AS (SELECT 1), t (#) AS (SELECT 1) SELECT * FROM #, # AS u", "SELECT 1 INTO @#", "DESCRIBE #", "DESCRIBE orders #", "SHOW COLUMNS FROM #",
			"SHOW CREATE TABLE #", "SHOW TABLES FROM #", "USE #", "ROLLBACK TO #", "RELEASE SAVEPOINT #", "HELP #", "CHECKSUM TABLE #",
		} {
			text = strings.ReplaceAll(text, "#", word)
			if v := s.classifier.Classify(text, s.env); v.Kind != classify.Read {
				assert.Equal(t, errSyntax, parse(t, conn, text), "%s: %s %v", text, v.Reason, v.Fault)
			}
		}
	}
}

// The server prints some built-ins into a view under other names.
func TestBuiltinsStayReadsInViews(t *testing.T) {
	var views []string
	s := newShop(t, func(db *testdb.DB) {
		conn := session(t, db)
		server, err := mysql.ParseServer(db.Value(t, "SELECT VERSION()"))
		require.NoError(t, err)
		builtinsOnly := offline(server)
		var calls []string
		for name := range mysql.Builtins(server) {
			for _, arguments := range []string{"", "1", "1, 1", "1, 1, 1", "g", "g, g", "g, 1", "'$'", "'$', '$'", "'$', '$', '$'"} {
				call := name + "(" + arguments + ")"
				if builtinsOnly.Classify("SELECT "+call, shopEnv).Kind == classify.Read &&
					parse(t, conn, "SELECT "+call+" FROM (SELECT POINT(1, 1) g) t") == 0 {
					calls = append(calls, call+" AS `"+name+"`")
					break
				}
			}
		}
		require.Greater(t, len(calls), 250)
		slices.Sort(calls)
		for some := range slices.Chunk(calls, 20) {
			views = append(views, "view_"+strconv.Itoa(len(views)))
			db.Exec(t, "SET sql_mode = ''; CREATE VIEW "+views[len(views)-1]+" AS SELECT "+strings.Join(some, ", ")+" FROM (SELECT POINT(1, 1) g) t")
		}
	})
	for _, view := range views {
		v := s.classifier.Classify("SELECT * FROM "+view, s.env)
		assert.Equal(t, classify.Read, v.Kind, v.Reason)
	}
}
