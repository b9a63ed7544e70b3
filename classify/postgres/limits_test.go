package postgres_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
)

// nesting is a way to make a tree deep: the text is start, n times open, middle, and n times end.
type nesting struct{ start, open, middle, end string }

func (d nesting) text(n int) string {
	return d.start + strings.Repeat(d.open, n) + d.middle + strings.Repeat(d.end, n)
}

// Each has a write at its deepest point.
var nestings = []nesting{
	{"SELECT ", "", "nextval('s')", "+1"},
	{"SELECT ", "", "nextval('s')", "::int"},
	{"SELECT ", "", "nextval('s')", " ISNULL"},
	{"SELECT ", "", "nextval('s')", " IS NULL"},
	{"SELECT ", "", "nextval('s')", " IN (1)"},
	{"SELECT ", "", "nextval('s')", " = ANY (a)"},
	{"SELECT ", "", "nextval('s')", ` COLLATE "C"`},
	{"SELECT ", "", "nextval('s')", " COLLATE a.as"},
	{"SELECT ", "", "nextval('s')", " AT TIME ZONE a"},
	{"SELECT ", "", "nextval('s')", " AT LOCAL"},
	{"SELECT ", "", "nextval('s')", " OPERATOR(pg_catalog.+) 1"},
	{"SELECT ", "", "nextval('s')", " UNION SELECT 1, 2"},
	{"SELECT ", "", "nextval('s')", " UNION SELECT 1 AS as"},
	{"SELECT ", "", "nextval('s')", " EXCEPT SELECT 1 end"},
	{"SELECT FROM ", "", "nextval('s')", " CROSS JOIN orders"},
	{"SELECT FROM ", "", "nextval('s')", " JOIN orders ON a OR b.as"},
	{"SELECT ", "- ", "nextval('s')", ""},
	{"SELECT ", "NOT ", "nextval('s')", ""},
	{"SELECT ", "(", "nextval('s')", ")"},
	{"SELECT ", "abs(", "nextval('s')", ")"},
	{"SELECT ", "(SELECT ", "nextval('s')", ")"},
	{"SELECT ARRAY", "[", "nextval('s')", "]"},
	{"SELECT ", "CASE WHEN ", "nextval('s')", " THEN 1 END"},
}

func TestDepth(t *testing.T) {
	classifier := offline(17)
	for _, d := range nestings {
		v := classifier.Classify(d.text(2000), env)
		assert.Equal(t, classify.Edit, v.Kind, "%v: %s", d, v.Reason)
		v = classifier.Classify(d.text(30_000), env)
		if assert.NotNil(t, v.Fault, d) {
			assert.Equal(t, classify.TooComplex, v.Fault.Cause, "%v: %s", d, v.Reason)
		}
	}
}

// The parser overflows a small stack well inside the depth limit, so this runs again with one.
func TestDepthWithASmallStack(t *testing.T) {
	if os.Getenv("SMALL_STACK") == "" {
		child := exec.CommandContext(t.Context(), "sh", "-c", `ulimit -s 256 && exec "$0" -test.run '^TestDepthWithASmallStack$'`, os.Args[0])
		child.Env = append(os.Environ(), "SMALL_STACK=1")
		out, err := child.CombinedOutput()
		require.NoError(t, err, "%.2000s", out)
		return
	}
	classifier := offline(17)
	for _, d := range append(nestings, nesting{"", "CREATE FUNCTION f() BEGIN ATOMIC ", "SELECT 1", "; END"}) {
		for _, n := range []int{20, 45, 1000, 4900, 9900} {
			assert.NotEqual(t, classify.Read, classifier.Classify(d.text(n), env).Kind, d)
		}
	}
}

// The parser's output repeats the source of SET (a, b) = source for each column.
func TestRepeatedAssignmentsAreBounded(t *testing.T) {
	classifier := offline(17)
	columns := "(" + strings.Repeat("a, ", 299) + "a)"
	for _, sql := range []string{
		nesting{"", "WITH w AS (UPDATE t SET (a, b) = (", "SELECT 1", ")) SELECT 1"}.text(40),
		nesting{"", "WITH w AS (UPDATE s.as SET c = 1, (a, b) = x.where IS DISTINCT FROM (", "SELECT 1", ")) SELECT 1"}.text(40),
		nesting{"", "WITH w AS (INSERT INTO t SELECT 1 case ON CONFLICT DO UPDATE SET (a, b) = (", "SELECT 1", ")) SELECT 1"}.text(40),
		"UPDATE t SET " + columns + " = (N'" + strings.Repeat("\x01", 1<<20) + "')",
		"UPDATE t SET " + columns + " = (current_setting('" + strings.Repeat("\x01", 1<<20) + "'))",
	} {
		v := classifier.Classify(sql, env)
		if assert.NotNil(t, v.Fault, "%.100s", sql) {
			assert.Equal(t, classify.TooComplex, v.Fault.Cause, "%.100s", sql)
		}
	}
	wide := "UPDATE orders SET " + columns + " = " + columns + " WHERE a IN " + columns + strings.Repeat(" OR a", 5000)
	assert.Equal(t, classify.Edit, classifier.Classify(wide, env).Kind)
}

func TestSizeLimits(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT a" + strings.Repeat(".a", 500_001):      "more than 1000000 tokens",
		strings.Repeat("END;", 500_001):                 "more than 500000 statements",
		`SELECT "` + strings.Repeat("a", 100<<20) + `"`: "longer than 100 MiB",
	} {
		assert.Contains(t, offline(17).Classify(sql, env).Reason, want)
	}
}

// Long lists and strings are shortened for the parser, which must hide nothing.
func TestLongTextsAreJudgedInFull(t *testing.T) {
	rows, long := strings.Repeat("(1, 'a'), ", 500), "'"+strings.Repeat("a", 5000)+"'"
	settings := strings.Repeat("(set_config('jit', 'on', true)), ", 500)
	for sql, want := range map[string]string{
		"VALUES " + rows + "(2, 'b')":                                                       "read",
		"VALUES " + rows + "(2, nextval('s')), " + rows + "(3, 'c')":                        "edit",
		"VALUES " + rows + "(2, (TABLE noting_view)), " + rows + "(3, 'c')":                 "unknown",
		"VALUES " + rows + "(2 2), " + rows + "(3, 'c')":                                    "syntax",
		"VALUES " + settings + "(set_config('transaction_read_only', 'off', true)), ('a')":  "forbidden",
		"SELECT " + long + ", nextval(" + long + ")":                                        "edit",
		"SELECT ts_stat('SELECT add_note(null)" + strings.Repeat(" ", 5000) + "')":          "unknown",
		"SELECT 1; SELECT set_config('jit', '', true); SELECT set_config('role', '', true)": "admin",
	} {
		words, _ := describe(offline(17).Classify(sql, env))
		assert.Contains(t, words, want, "%.60s", sql)
	}
	sql := "VALUES " + rows + "(" + long + " /* é */ oops)"
	assert.Equal(t, len([]rune(sql))-len("oops)")+1, offline(15).Classify(sql, env).Fault.Position)
}

// Linear growth shows as the same MB/s at every size.
func BenchmarkClassify(b *testing.B) {
	classifier := offline(17)
	for _, text := range []struct{ name, start, each, end string }{
		{"insert", "INSERT INTO orders VALUES ", "(%d, 'some text', 12.5, NULL, now()), ", "(0)"},
		{"statements", "", "INSERT INTO orders VALUES (%d, 'some text', 12.5);", ""},
		{"string", "INSERT INTO orders VALUES ('", "some text %d ", "')"},
	} {
		for _, size := range []int{10_000, 100_000, 1_000_000, 10_000_000} {
			sql := []byte(text.start)
			for i := 0; len(sql) < size; i++ {
				sql = fmt.Appendf(sql, text.each, i)
			}
			whole := string(sql) + text.end
			b.Run(fmt.Sprintf("%s/%dKB", text.name, size/1000), func(b *testing.B) {
				b.SetBytes(int64(len(whole)))
				for b.Loop() {
					require.Equal(b, classify.Edit, classifier.Classify(whole, env).Kind)
				}
			})
		}
	}
	b.Run("short", func(b *testing.B) {
		for b.Loop() {
			classifier.Classify(shortQuery, env)
		}
	})
}
