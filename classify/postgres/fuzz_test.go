package postgres_test

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	pgquery "github.com/pganalyze/pg_query_go/v6"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/classify/postgres"
)

// maxFuzzed keeps a text safe for pg_query, which the targets call without any bound on depth.
const maxFuzzed = 600

// seeds gives every case, or a sample of them when fuzzing, so that a short run gets past them.
func seeds(f *testing.F) (texts []string) {
	fuzzing := flag.Lookup("test.fuzz").Value.String() != ""
	for _, file := range caseFiles(f) {
		for i, c := range loadCases(f, file) {
			if !fuzzing || i%12 == 0 {
				texts = append(texts, c.sql)
			}
		}
	}
	return texts
}

func fitsParser(sql string) bool {
	return len(sql) <= maxFuzzed && utf8.ValidString(sql) && !strings.Contains(sql, "\x00")
}

// In any text that parses, the lexer finds the tokens that PostgreSQL's scanner finds.
func FuzzLexer(f *testing.F) {
	for _, sql := range seeds(f) {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		starts, whole := postgres.TokenStarts(sql)
		if !fitsParser(sql) {
			return
		}
		if _, err := pgquery.SplitWithParser(sql, false); err != nil {
			return
		}
		scan, err := pgquery.Scan(sql)
		require.NoError(t, err)
		var want []int
		for i, token := range scan.Tokens {
			start := int(token.Start)
			switch {
			case token.Token == pgquery.Token_SQL_COMMENT, token.Token == pgquery.Token_C_COMMENT:
			case token.Token == pgquery.Token_PARAM && !whole: // the server refuses junk after a parameter; pg_query does not
				return
			case token.Token == pgquery.Token_COLON_EQUALS:
				want = append(want, start, start+1)
			case i > 0 && scan.Tokens[i-1].Token == pgquery.Token_NCHAR && int(scan.Tokens[i-1].Start) == start-1: // N'...'
			default:
				want = append(want, start)
			}
		}
		require.Equal(t, want, starts, "%q", sql)
	})
}

// A text has the statements that the parser finds, and each is judged alone as it is in the text.
func FuzzSplit(f *testing.F) {
	for _, sql := range seeds(f) {
		f.Add(sql)
	}
	classifier := offline(17)
	f.Fuzz(func(t *testing.T, sql string) {
		v := classifier.Classify(sql, env)
		require.NotContains(t, v.Reason, "the classifier failed", "%q", sql)
		require.NotContains(t, offline(18).Classify(sql, env).Reason, "the classifier failed", "%q", sql)
		if v.Fault != nil {
			require.NotEqual(t, classify.Read, v.Kind)
			return
		}
		if fitsParser(sql) {
			statements, err := pgquery.SplitWithParser(sql, false)
			// By itself the parser fails on comments in some places where the server does not.
			if err == nil || !strings.Contains(sql, "--") && !strings.Contains(sql, "/*") {
				require.NoError(t, err, "%q", sql)
				require.Len(t, v.Statements, len(statements), "%q", sql)
			}
		}
		if slices.ContainsFunc(v.Statements, func(s classify.Statement) bool { return s.Control == classify.Prepare }) {
			return
		}
		for _, s := range v.Statements {
			text := sql[s.Start:s.End]
			alone := withoutSpans(classifier.Classify(text, env))
			s.Start, s.End = 0, 0
			require.Equal(t, []classify.Statement{s}, alone.Statements, "%q in %q", text, sql)
			pattern := classifier.Pattern(text, env)
			require.Equal(t, pattern, classifier.Pattern(pattern, env), "%q", text)
		}
	})
}
