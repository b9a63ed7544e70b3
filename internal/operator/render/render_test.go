package render

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/operator/control"
	"writegate/locks"
)

func shown(t Terminal, entry *activity.Entry) string { return strings.Join(t.Card(entry), "\n") }

func withStatements(statements ...activity.Statement) *activity.Entry {
	return &activity.Entry{Dialect: classify.Postgres, Statements: statements}
}

func TestCardShowsWhatAnApproverNeeds(t *testing.T) {
	now := time.Now()
	card := &activity.Entry{
		ID: "3f9a", Time: now, Connection: "shop", Agent: "coder", Client: "10.0.0.5:4100", Session: 7,
		Kind: classify.Edit, Tool: "UPDATE", Status: activity.Pending, Deadline: new(now.Add(252 * time.Second)),
		KindReason: "updates rows", Tables: []string{"orders"}, Database: "store", SearchPath: "app, public",
		Warnings: []string{"no WHERE"}, Speaker: "analyst", Tokens: new(int64(420)),
		Transaction: &activity.Transaction{Began: now.Add(-12 * time.Second), Writes: []activity.EarlierWrite{{ID: "77aa", SQL: "DELETE FROM carts", Rows: 2}}},
		Statements:  []activity.Statement{{SQL: "UPDATE orders SET a = $1, b = $2, c = $3", Params: []*string{nil, new("NULL"), new("it's")}}},
	}
	assert.Equal(t, "3f9a  edit  4m12s left  UPDATE", Terminal{}.Headline(card, now))
	text := shown(Terminal{}, card)
	for _, want := range []string{
		"coder on shop", "10.0.0.5:4100, session 7", "updates rows", "store", "app, public", "Warning      no WHERE",
		"Agent claims speaker 'analyst', 420 tokens", "open for 12s", "77aa, 2 rows\n  │ DELETE FROM carts",
		"  │ UPDATE orders SET a = $1, b = $2, c = $3\n  ┆ $1 = NULL\n  ┆ $2 = 'NULL'\n  ┆ $3 = 'it''s'",
	} {
		assert.Contains(t, text, want)
	}
}

func TestNoFieldReachesTheTerminalRaw(t *testing.T) {
	const bad = "a\x1b[2J\r\u202e\u009b\xff\n  Forged  b"
	cells := []*string{new(bad)}
	entry := activity.Entry{
		ID: bad, Connection: bad, Agent: bad, Tool: bad, Status: bad, Error: bad, DecidedBy: bad, Reason: bad + "r",
		Speaker: bad, KindReason: bad, Client: bad, Database: bad, SearchPath: bad, Tables: []string{bad}, Warnings: []string{bad},
		Transaction: &activity.Transaction{Writes: []activity.EarlierWrite{{ID: bad, SQL: bad}}},
		Original:    []activity.Statement{{SQL: bad}}, Output: &engine.Table{Columns: []string{bad}, Rows: [][]*string{cells}},
		Statements: []activity.Statement{{SQL: bad, Body: bad, Params: cells, Impact: &activity.Impact{
			Note: bad, Blocks: bad, Triggers: []string{bad}, Cascades: []string{bad}, Dependents: []string{bad},
			Sample: &activity.Sample{Columns: []string{bad}, Rows: []activity.Change{{Before: cells, After: cells}}},
		}}},
	}
	connection := control.Connection{Name: bad, Problem: bad}
	term, now := Terminal{}, time.Now()
	for name, lines := range map[string][]string{
		"card":        append(term.Card(&entry), term.Headline(&entry, now)),
		"pending":     term.Pending([]activity.Entry{entry}, now),
		"activity":    term.Table([][]Cell{ActivityRow(&entry)}),
		"connections": term.Connections([]control.Connection{connection}, now),
		"sessions":    term.Sessions([]control.Session{{Agent: bad, Client: bad}}, now),
		"rule":        term.Rule(connection, locks.Rule{Agent: bad, SearchPath: bad, Statement: bad}),
		"verdict":     term.Verdict(classify.MySQL, control.Verdict{Statements: []control.Statement{{SQL: bad, Reason: bad, Tables: []string{bad}}, {}}}),
		"fault":       term.Verdict(classify.MySQL, control.Verdict{Error: bad}),
	} {
		require.Contains(t, strings.Join(lines, ""), "<U+001B>", name)
		for _, line := range lines {
			assert.False(t, strings.ContainsAny(line, "\x1b\r\n\u202e\u009b"), "%s: %q", name, line)
			assert.True(t, utf8.ValidString(line), "%s: %q", name, line)
			assert.NotRegexp(t, `^\s*Forged`, line, name)
		}
	}
}

func TestWrappedSQLIsWholeAndStaysBehindItsGutter(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"SELECT", " ", "   ", "\n", "'", "it is", "--", "/*", "*/", "日本語", "é", "$1", "42", "\\", `"`, "DROP", strings.Repeat("x", 50)}
	for range 500 {
		sql := "x"
		for range random.IntN(40) {
			sql += pieces[random.IntN(len(pieces))]
		}
		term := Terminal{Color: true, Width: 12 + random.IntN(60)}
		var whole string
		for _, line := range term.SQL([]classify.Dialect{classify.Postgres, classify.MySQL}[random.IntN(2)], sql) {
			require.LessOrEqual(t, ansi.StringWidth(line), term.Width)
			text, guttered := strings.CutPrefix(ansi.Strip(line), sqlGutter)
			require.True(t, guttered, line)
			whole += text
		}
		require.Equal(t, strings.ReplaceAll(sql, "\n", ""), whole)
	}
}

func TestHighlighting(t *testing.T) {
	term := Terminal{Color: true}
	line := term.SQL(classify.Postgres, `delete from t where a = 'DROP\' and b = $1`)[0]
	for _, want := range []string{term.Paint(Danger, "delete"), term.Paint(Good, `'DROP\'`), term.Paint(keywordTone, "and"), term.Paint(valueTone, "$1")} {
		assert.Contains(t, line, want)
	}
	assert.Contains(t, term.SQL(classify.MySQL, "SELECT 1 /*! ; DROP TABLE t */")[0], term.Paint(Danger, "DROP"))
}

func TestBatchIsGroupedWithEveryValue(t *testing.T) {
	var batch []activity.Statement
	for i := range 1000 {
		batch = append(batch, activity.Statement{
			SQL: "INSERT INTO t VALUES ($1)", Params: []*string{new(fmt.Sprint("v", i))},
			Impact: &activity.Impact{Rows: new(int64(1)), Exact: true},
		})
	}
	text := shown(Terminal{}, withStatements(append(batch, activity.Statement{SQL: "DROP TABLE t"}, batch[0])...))
	assert.Equal(t, 2, strings.Count(text, "INSERT INTO t"))
	assert.Contains(t, text, "Statements 1 to 1000 of 1002")
	assert.Contains(t, text, "1,000 rows (exact)")
	assert.Contains(t, text, "Statement 1001 of 1002\n  │ DROP TABLE t")
	for i := range 1000 {
		require.Contains(t, text, fmt.Sprintf("┆ %d. $1 = 'v%d'\n", i+1, i))
	}

	batch[500].Impact = nil
	text = shown(Terminal{}, withStatements(batch...))
	assert.Contains(t, text, "about 999 rows (not exact)")
	assert.Contains(t, text, "counted for 999 of 1000 statements")
}

func TestImpactIsLabelled(t *testing.T) {
	three := new(int64(3))
	for want, impact := range map[string]activity.Impact{
		"Impact       3 rows (exact)":          {Rows: three, Exact: true},
		"Impact       about 3 rows (estimate)": {Rows: three, Estimate: true},
		"Impact       It calls a function.":    {Note: "It calls a function."},
		"no row bound is promised":             {Rows: three, Irreversible: true},
		"Size         8.0 KiB":                 {Bytes: new(int64(8192))},
	} {
		assert.Contains(t, shown(Terminal{}, withStatements(activity.Statement{Impact: &impact})), want)
	}
}

func TestSampleIsABeforeAndAfterTable(t *testing.T) {
	entry := withStatements(activity.Statement{Impact: &activity.Impact{Sample: &activity.Sample{
		Columns: []string{"id", "status"},
		Rows:    []activity.Change{{Before: []*string{new("1"), new("awaiting payment")}, After: []*string{new("1"), nil}}},
	}}})
	assert.Contains(t, shown(Terminal{}, entry), `
            id  status
    before  1   'awaiting payment'
    after   1   NULL`)
	assert.Contains(t, shown(Terminal{Width: 32}, entry), `
    after   1

            status
    before  'awaiting payment'`)
}

func TestSampleShowsEveryChange(t *testing.T) {
	long := strings.Repeat("same ", 20)
	text := shown(Terminal{}, withStatements(activity.Statement{Impact: &activity.Impact{Rows: new(int64(9)), Exact: true, Sample: &activity.Sample{
		Columns: []string{"body"},
		Rows: []activity.Change{
			{Before: []*string{new(long + "old")}, After: []*string{new(long + "new")}},
			{Before: []*string{new("a b")}, After: []*string{new("a  b")}},
		},
	}}}))
	assert.Contains(t, text, `
    before  …same same old'
    after   …same same new'
    before  'a b'
    after   'a␣␣b'
    and 7 more rows`)
}

func TestSummaryMovesBelowOnANarrowTerminal(t *testing.T) {
	rows := [][]Cell{{{Text: strings.Repeat("x", 60)}, {Text: "DELETE FROM orders WHERE id = 1"}}}
	assert.Equal(t, []string{rows[0][0].Text, "  " + rows[0][1].Text}, Terminal{Width: 80}.Summaries(rows))
	for _, width := range []int{0, 100} {
		assert.Equal(t, []string{rows[0][0].Text + "  " + rows[0][1].Text}, Terminal{Width: width}.Summaries(rows))
	}
}

func TestJSONKeepsItsMeaning(t *testing.T) {
	const text = "Zoë \u202e \u009b \U000E0041 \x7f"
	encoded, err := json.Marshal(text)
	require.NoError(t, err)
	safe := JSON(string(encoded))
	assert.Equal(t, `"Zoë \u202e \u009b \udb40\udc41 \u007f"`, safe)
	var decoded string
	require.NoError(t, json.Unmarshal([]byte(safe), &decoded))
	assert.Equal(t, text, decoded)
}
