package postgres_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
)

const shortQuery = "SELECT total FROM orders WHERE id = 48213 AND status = 'paid' /* report */"

func TestShape(t *testing.T) {
	classifier := offline(17)
	key := func(sql string) string {
		key, ok := classifier.Shape(nil, []byte(sql), env)
		require.True(t, ok, sql)
		return string(key)
	}
	assert.Equal(t, key(shortQuery), key("SELECT total FROM orders WHERE id = 7 AND status = 'it''s' /* a /* b */ */"))
	assert.NotEqual(t, key(`SELECT "a1", b1, $1`), key(`SELECT "a2", b1, $1`))
	assert.NotEqual(t, key(`SELECT "a1", b1, $1`), key(`SELECT "a1", b2, $1`))
	assert.NotEqual(t, key(`SELECT "a1", b1, $1`), key(`SELECT "a1", b1, $2`))
	for _, sql := range []string{"SELECT $$a$$", `SELECT E'\''`, "SELECT U&'a'", "SELECT 1e3", "SELECT 'open", "SELECT /*", "SELECT '\xff'"} {
		_, ok := classifier.Shape(nil, []byte(sql), env)
		assert.False(t, ok, sql)
	}

	assert.True(t, classifier.Classify(shortQuery, env).Cacheable)
	for _, sql := range []string{"SELECT set_config('jit', 'on', true)", "SELECT current_setting('jit')", "SET NAMES 'UTF8'",
		"EXPLAIN (ANALYZE 0) DELETE FROM orders", "EXECUTE reader", "SELECT lo_open(1, 2)", "SELECT 1; SELECT 2",
		"SELECT ts_stat('SELECT 1')", "SELECT 1::float(1)"} {
		assert.False(t, classifier.Classify(sql, env).Cacheable, sql)
	}

	sql, buffer := []byte(shortQuery), make([]byte, 0, 256)
	assert.Zero(t, testing.AllocsPerRun(100, func() { classifier.Shape(buffer, sql, env) }))
}

func BenchmarkShape(b *testing.B) {
	classifier, sql, buffer := offline(17), []byte(shortQuery), make([]byte, 0, 256)
	b.ReportAllocs()
	for b.Loop() {
		classifier.Shape(buffer, sql, env)
	}
}

// sibling fills a key's marks with other values.
func sibling(key []byte, text, number string) []byte {
	for mark, value := range map[string]string{
		"\x00s": "'" + text + "'", "\x00i": number, "\x00n": "99999999999" + number, "\x00c": "/*" + text + "*/", "\x00l": "--" + text,
	} {
		key = bytes.ReplaceAll(key, []byte(mark), []byte(value))
	}
	return key
}

// A cached verdict is the verdict of every text that has its key.
func FuzzShape(f *testing.F) {
	for i, sql := range append(seeds(f), "SELECT FROM with_array WHERE a = 'x'") {
		f.Add(sql, []string{"transaction_read_only", `\`}[i%2], "0")
		f.Add(sql, "{x}", "131072")
	}
	f.Fuzz(checkShape)
}

func checkShape(t *testing.T, sql, text, number string) {
	for _, classifier := range []classify.Classifier{offline(15), offline(18)} {
		key, ok := classifier.Shape(nil, []byte(sql), env)
		if !ok {
			return
		}
		other := sibling(key, text, number)
		if otherKey, ok := classifier.Shape(nil, other, env); !ok || !bytes.Equal(key, otherKey) {
			return
		}
		a, b := withoutSpans(classifier.Classify(sql, env)), withoutSpans(classifier.Classify(string(other), env))
		if a.Cacheable || b.Cacheable {
			require.Equal(t, a, b, "%q and %q", sql, other)
		}
	}
}

func withoutSpans(v *classify.Verdict) classify.Verdict {
	plain := *v
	plain.Statements = slices.Clone(v.Statements)
	for i := range plain.Statements {
		plain.Statements[i].Start, plain.Statements[i].End = 0, 0
	}
	return plain
}
