package mysql_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/classify/mysql"
)

// setting picks a server and a session's state by the bits of n.
func setting(n uint8) (*mysql.Classifier, classify.Env) {
	env := shopEnv
	env.Mode = classify.Mode(n & 7)
	env.Charset = []string{"utf8mb4", "latin1"}[n>>3&1]
	return []*mysql.Classifier{mariadb, mysql9}[n>>4&1], env
}

func FuzzClassify(f *testing.F) {
	for i, c := range loadCases(f) {
		f.Add(c.sql, uint8(i))
	}
	f.Fuzz(func(t *testing.T, sql string, n uint8) {
		c, env := setting(n)
		v := c.Classify(sql, env)
		if v.Fault != nil {
			require.NotEqual(t, classify.Read, v.Kind)
			return
		}
		from := 0
		for _, s := range v.Statements {
			require.True(t, from <= s.Start && s.Start < s.End && s.End <= len(sql), "spans are in order")
			require.LessOrEqual(t, s.Kind, v.Kind)
			require.NotEmpty(t, s.Verb)
			require.NotEmpty(t, s.Reason)
			from = s.End
		}
		if len(v.Statements) == 0 {
			return
		}
		first := v.Statements[0]
		alone := c.Classify(sql[first.Start:first.End], env)
		require.Nil(t, alone.Fault, "a span reads alone as it does in the text")
		require.Equal(t, first.Kind, alone.Kind)
		if first.Access == classify.ReadWrite {
			require.Equal(t, classify.ReadOnly, c.Classify(first.Guarded, env).Statements[0].Access)
		}
		if first.Kind == classify.Edit && len(v.Statements) == 1 {
			pattern := c.Pattern(sql, env)
			require.Equal(t, pattern, c.Pattern(pattern, env))
		}
	})
}

// FuzzShape puts other literals and comments into a text's shape. If the shape stays, so must the verdict.
func FuzzShape(f *testing.F) {
	for i, c := range loadCases(f) {
		f.Add(c.sql, []string{"serializable", "ORACLE", "\\", "41", "warning_count"}[i%5], uint8(i))
	}
	f.Fuzz(func(t *testing.T, sql, filler string, n uint8) {
		c, env := setting(n)
		shape, ok := c.Shape(nil, []byte(sql), env)
		v := c.Classify(sql, env)
		if !ok || !v.Cacheable {
			return
		}
		for _, comment := range []string{"/*" + filler + "*/", "#" + filler} {
			other := strings.NewReplacer("\x01", "'"+filler+"'", "\x02", "3", "\x03", "0.5", "\x04", comment).Replace(string(shape))
			if otherShape, ok := c.Shape(nil, []byte(other), env); ok && string(otherShape) == string(shape) {
				require.Equal(t, withoutSpans(v), withoutSpans(c.Classify(other, env)), "%q and %q", sql, other)
			}
		}
	})
}

func withoutSpans(v *classify.Verdict) classify.Verdict {
	plain := *v
	plain.Statements = nil
	for _, s := range v.Statements {
		s.Start, s.End = 0, 0
		plain.Statements = append(plain.Statements, s)
	}
	return plain
}
