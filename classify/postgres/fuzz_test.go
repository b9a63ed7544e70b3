package postgres_test

import (
	"flag"
	"math/rand/v2"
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
func seeds(f testing.TB) (texts []string) {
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
	f.Fuzz(checkLexer)
}

func checkLexer(t *testing.T, sql string) {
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
}

// A text has the statements that the parser finds, and each is judged alone as it is in the text.
func FuzzSplit(f *testing.F) {
	for _, sql := range seeds(f) {
		f.Add(sql)
	}
	f.Fuzz(checkSplit)
}

func checkSplit(t *testing.T, sql string) {
	classifier := offline(17)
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
}

var mutations = flag.Int("mutations", 3000, "how many texts TestMutatedCases checks")

// The fuzz targets' properties, on cases with awkward fragments spliced in.
func TestMutatedCases(t *testing.T) {
	fragments := append(strings.Fields(`' '' " $$ $a$ $1 E' U& N B' \ -- /* */ /**/ ; ( ) [ ] , . .. : :: := + - * 0 1. .5 1e 0x _ é
		2147483648 as case end begin atomic set uescape null password json`), " ", "\n", "\r", "'\n'", "--\n", " 'a' ")
	texts, random := seeds(t), rand.New(rand.NewPCG(1, 2))
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	for range *mutations {
		sql := pick(texts)
		if random.IntN(4) == 0 {
			sql += ";" + pick(texts)
		}
		for range 1 + random.IntN(2) {
			at := random.IntN(len(sql) + 1)
			sql = sql[:at] + pick(fragments) + sql[at:]
		}
		checkLexer(t, sql)
		checkSplit(t, sql)
		checkShape(t, sql, pick([]string{"", "{", `\`, "off", "role", "*/"}), pick([]string{"0", "7", "131072", "2147483647"}))
	}
}
