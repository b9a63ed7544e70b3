package mysql_test

import (
	"database/sql"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/pingcap/tidb/pkg/parser"
	"github.com/pingcap/tidb/pkg/parser/ast"
	tidb "github.com/pingcap/tidb/pkg/parser/mysql"
	_ "github.com/pingcap/tidb/pkg/parser/test_driver"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/classify/mysql"
	"writegate/internal/testdb"
)

var generated = flag.Int("generated", 3000, "how many texts to generate for each sql_mode and character set")

// Pieces of generated texts. Each payload writes if the server runs it, so that a read-only session
// tells whether the server took it for code.
var (
	payloads = []string{",add_note(1)", "+add_note(1)", "-`add_note` (1)", `,"add_note"(1)`, " FROM noting_view", "FROM`noting_view`",
		" FROM orders,noting_view", ",(SELECT 1 FROM notes JOIN noting_view)", ";DELETE FROM notes", ",sum (1)", ",sum/**/(1)"}
	operands = []string{"1", " 1", " 1e0", " 1.", " .1", " 1.e1", " 0x1", " 1e+1", " 'a'", ` "a"`, " @a", " @@version", " \\N", " x'41'", "(1)", " 1 a", " 1 `a`"}
	noise    = []string{"'", `"`, "`", `\`, `\\`, "''", " ", " ", "\n", "\r", "\t", "\x00", "\x7f", "\xa0", "é", "\xc3", "#", "--", "-- ", "-", "/*", "*/", "*", "/",
		"/*!", "/*!50000", "/*!80000 ", "/*!99999", "/*!100000 ", "/*!999999 ", "/*M!", "/*M!100000", "/*M!999999", "/*+", ",", ".", "e", "1", "@", "$", "$$", ";", "N", "b", "_binary"}
	wrappers = [][2]string{{",'", "'"}, {`,"`, `"`}, {" `", "`"}, {",@'", "'"}, {",@`", "`"}, {`,@"`, `"`}, {"/*", "*/"}, {"/*!", "*/"}, {"/*!50000", "*/"}, {"/*!80000 ", "*/"},
		{"/*!99999", "*/"}, {"/*!100000 ", "*/"}, {"/*M!", "*/"}, {"/*M!999999", "*/"}, {"/*+", "*/"}, {"#", "\n"}, {"-- ", "\n"}, {"--", "\n"}}
)

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

func generate(r *rand.Rand) string {
	var piece func(depth int) string
	piece = func(depth int) string {
		switch n := r.IntN(10); {
		case n < 3:
			return pick(r, payloads)
		case n < 6 || depth == 0:
			return pick(r, noise)
		}
		wrapper := pick(r, wrappers)
		text := wrapper[0]
		for range r.IntN(4) {
			text += piece(depth - 1)
		}
		return text + wrapper[1]
	}
	text := "SELECT"
	if r.IntN(8) == 0 {
		text += "/*+" + piece(1) + "*/"
	}
	text += pick(r, operands)
	for range 1 + r.IntN(3) {
		text += piece(2)
	}
	return text
}

// run gives the server's first error in a text of any number of statements.
func run(t *testing.T, conn *sql.Conn, text string) int {
	t.Helper()
	_, err := conn.ExecContext(t.Context(), text)
	return errorNumber(t, err)
}

func TestGeneratedTextsAreReadAsTheServerReadsThem(t *testing.T) {
	s := newShop(t)
	for i, state := range [][2]string{{"", "utf8mb4"}, {"ANSI_QUOTES", "utf8mb4"}, {"NO_BACKSLASH_ESCAPES", "latin1"}, {"ANSI,NO_BACKSLASH_ESCAPES", "binary"}} {
		conn := session(t, s.DB, "SET SESSION TRANSACTION READ ONLY", fmt.Sprintf("SET sql_mode = '%s', NAMES %s", state[0], state[1]))
		mode, err := mysql.ParseMode(state[0])
		require.NoError(t, err)
		env := classify.Env{Database: s.Name, Charset: state[1], Mode: mode}
		r := rand.New(rand.NewPCG(1, uint64(i)))
		reads, writes := 0, 0
		for range *generated {
			text := generate(r)
			v := s.classifier.Classify(text, env)
			switch run(t, conn, text) {
			case errReadOnly:
				writes++
				assert.NotEqual(t, classify.Read, v.Kind, "%v: the server wrote in %q", state, text)
			case 0:
				reads++
				// A fault is the safe answer to odd text, and the stored sum() is a candidate for any "sum (".
				if v.Fault == nil && !strings.Contains(text, "sum") {
					assert.Equal(t, classify.Read, v.Kind, "%v: the server only read in %q, which %s", state, text, v.Reason)
				}
			}
		}
		t.Logf("%v: the server read %d texts and wrote in %d", state, reads, writes)
		assert.Greater(t, min(reads, writes), *generated/50)
	}
}

// writeFinder looks in TiDB's tree for what the payloads hold.
type writeFinder struct{ found bool }

func (w *writeFinder) Enter(node ast.Node) (ast.Node, bool) {
	switch node := node.(type) {
	case *ast.DeleteStmt:
		w.found = true
	case *ast.FuncCallExpr:
		w.found = w.found || node.FnName.L == "add_note"
	case *ast.TableName:
		w.found = w.found || node.Name.L == "noting_view"
	}
	return node, false
}

func (w *writeFinder) Leave(node ast.Node) (ast.Node, bool) { return node, true }

// TiDB reads comments in its own way, so it gets the tokens alone.
func TestTiDBFindsNoWriteInARead(t *testing.T) {
	tree := parser.New()
	tree.SetSQLMode(tidb.ModeNone)
	r := rand.New(rand.NewPCG(2, 0))
	parsed := 0
	for range *generated * 4 {
		text := generate(r)
		v := mysql9.Classify(text, shopEnv)
		var tokens []string
		for token := range mysql9.Tokens(text, shopEnv) {
			if token.IsCode() {
				tokens = append(tokens, text[token.Start:token.End])
			}
		}
		statements, _, err := tree.ParseSQL(strings.Join(tokens, " "))
		if v.Fault != nil || err != nil {
			continue
		}
		parsed++
		var finder writeFinder
		for _, statement := range statements {
			statement.Accept(&finder)
		}
		assert.Len(t, v.Statements, len(statements), "%q", text)
		assert.False(t, finder.found && v.Kind == classify.Read, "%q", text)
	}
	assert.Greater(t, parsed, *generated/2)
}

func TestSysViewsAreReads(t *testing.T) {
	s := newShop(t)
	views := s.Column(t, "SELECT table_name FROM information_schema.views WHERE table_schema = 'sys'")
	require.NotEmpty(t, views)
	for _, view := range views {
		v := s.classifier.Classify("SELECT * FROM sys.`"+view+"`", s.env)
		assert.Equal(t, []string{"read"}, describe(v), "%s %s", view, v.Reason)
	}
}

func TestEveryModeFlagIsFollowedOrRefused(t *testing.T) {
	conn := session(t, testdb.New(t, classify.MySQL))
	for bit := range 40 {
		var flags string
		if run(t, conn, fmt.Sprintf("SET sql_mode = %d", uint64(1)<<bit)) != 0 {
			continue
		}
		require.NoError(t, conn.QueryRowContext(t.Context(), "SELECT @@sql_mode").Scan(&flags))
		mode, err := mysql.ParseMode(flags)
		if err != nil {
			assert.Regexp(t, "ORACLE|MSSQL|NOT_USED|\\?", flags)
			continue
		}
		assert.Equal(t, mode&mysql.ANSIQuotes != 0, run(t, conn, `SELECT "a"`) != 0, flags)
		assert.Equal(t, mode&mysql.NoBackslashEscapes != 0, run(t, conn, `SELECT '\'`) == 0, flags)
		assert.Equal(t, mode&mysql.IgnoreSpace != 0, run(t, conn, `SELECT COUNT (*)`) == 0, flags)
	}
}
