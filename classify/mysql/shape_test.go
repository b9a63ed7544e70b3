package mysql_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const pointSelect = "SELECT c FROM sbtest1 WHERE id=123"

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

func TestShapeDoesNotAllocate(t *testing.T) {
	key, sql := make([]byte, 0, 256), []byte("/* a */ SELECT `c`, 'a', X'41' FROM sbtest1 WHERE id=123 -- b")
	assert.Zero(t, testing.AllocsPerRun(100, func() { key, _ = mariadb.Shape(key[:0], sql, shopEnv) }))
}

func BenchmarkShape(b *testing.B) {
	key, sql := make([]byte, 0, 256), []byte(pointSelect)
	for b.Loop() {
		key, _ = mariadb.Shape(key[:0], sql, shopEnv)
	}
}

func BenchmarkClassify(b *testing.B) {
	run := func(name, sql string) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(sql)))
			b.ReportAllocs()
			for b.Loop() {
				require.Nil(b, mariadb.Classify(sql, shopEnv).Fault)
			}
		})
	}
	run("point-select", pointSelect)
	for _, megabytes := range []int{1, 10, 64} {
		fill := func(unit string) string { return strings.Repeat(unit, megabytes<<20/len(unit)) }
		run(fmt.Sprintf("insert-%dMB", megabytes), "INSERT INTO notes VALUES "+fill("(12345, 'some text', NULL, NOW()), ")+"(1)")
		run(fmt.Sprintf("sum-%dMB", megabytes), "SELECT "+fill("a+1+")+"1")
	}
}
