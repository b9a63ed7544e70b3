package mysql_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sysbench is one transaction of its oltp_read_only, with one point select.
var sysbench = []string{
	"BEGIN",
	"SELECT c FROM sbtest1 WHERE id=5012",
	"SELECT c FROM sbtest1 WHERE id BETWEEN 5012 AND 5111",
	"SELECT SUM(k) FROM sbtest1 WHERE id BETWEEN 5012 AND 5111",
	"SELECT c FROM sbtest1 WHERE id BETWEEN 5012 AND 5111 ORDER BY c",
	"SELECT DISTINCT c FROM sbtest1 WHERE id BETWEEN 5012 AND 5111 ORDER BY c",
	"COMMIT",
}

func shape(t *testing.T, sql string) string {
	t.Helper()
	key, ok := mariadb.Shape(nil, []byte(sql), shopEnv)
	require.True(t, ok, sql)
	return string(key)
}

func TestShapeIgnoresOnlyValuesAndComments(t *testing.T) {
	assert.Equal(t,
		shape(t, "/* a */ SELECT `é` FROM t1 WHERE a = 1 AND b IN ('x', 1.5, X'41') -- c"),
		shape(t, "/*speaker='b'*/ SELECT `é` FROM t1 WHERE a = 20 AND b IN (\"it\\\"s\", 0.25, X'') # d"))
	for a, b := range map[string]string{"FROM t1": "FROM t2", "sum(1)": "sum (1)", "FROM `a`": "FROM `b`", "t.1": "t.2", "1e1": "1a1"} {
		assert.NotEqual(t, shape(t, a), shape(t, b))
	}
}

func TestShapeGivesUpOnAnythingUnusual(t *testing.T) {
	for _, sql := range []string{"/*! 1 */", "/*M! 1 */", "/*+ a */", "/* a", "'a", "1--2", "$a$", `\N`, "1\x00", "# \x00", `x'\''`, "\xa0", "\x01"} {
		_, ok := mariadb.Shape(nil, []byte(sql), shopEnv)
		assert.False(t, ok, "%q", sql)
	}
}

func TestUsualTextsAreCachedWithoutAllocating(t *testing.T) {
	key := make([]byte, 0, 256)
	for _, text := range append(sysbench, "/* a */ SELECT `c`, 'a', X'41' FROM sbtest1 WHERE id=123 -- b") {
		sql, shaped := []byte(text), false
		assert.Zero(t, testing.AllocsPerRun(100, func() { key, shaped = mariadb.Shape(key[:0], sql, shopEnv) }), text)
		assert.True(t, shaped && mariadb.Classify(text, shopEnv).Cacheable, text)
	}
}

func BenchmarkShape(b *testing.B) {
	for i, text := range sysbench {
		b.Run(fmt.Sprintf("sysbench-%d", i), func(b *testing.B) {
			key, sql := make([]byte, 0, 256), []byte(text)
			b.ReportAllocs()
			for b.Loop() {
				key, _ = mariadb.Shape(key[:0], sql, shopEnv)
			}
		})
	}
}

// Each kind of text should show the same MB/s at every size.
func BenchmarkClassify(b *testing.B) {
	run := func(name, sql string) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(sql)))
			b.ReportAllocs()
			for b.Loop() {
				mariadb.Classify(sql, shopEnv)
			}
		})
	}
	run("point-select", sysbench[1])
	for _, text := range []struct{ name, start, unit, end string }{
		{"insert", "INSERT INTO notes VALUES ", "(12345, 'some text', NULL, NOW()), ", "(1)"},
		{"sum", "SELECT ", "a+1+", "1"},
		{"tables", "DELETE FROM ", "orders, ", "notes"},
		{"unclosed", "SELECT '", "some text ", ""},
	} {
		for _, kilobytes := range []int{100, 1000, 10_000} {
			run(fmt.Sprintf("%s-%dKB", text.name, kilobytes), text.start+strings.Repeat(text.unit, kilobytes<<10/len(text.unit))+text.end)
		}
	}
}
