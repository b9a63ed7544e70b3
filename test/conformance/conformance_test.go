package main

import (
	"context"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/testdb"
)

func TestKnownDifferencesParse(t *testing.T) {
	_, err := parseKnown(knownText)
	require.NoError(t, err)
	_, err = parseKnown("# a comment\nregress psql 4\n")
	assert.ErrorContains(t, err, "line 2")
}

func TestOnlyTestsOfTheDatabaseAreChosen(t *testing.T) {
	testdb.Needs(t, "the database servers")
	s := &settings{cache: t.TempDir()}
	mysql, err := mysqlDriver.open(t.Context(), s)
	require.NoError(t, err)
	assert.Contains(t, mysql.cases, "mysql.TestCRUD")
	assert.NotContains(t, mysql.cases, "mysql.TestConnectorReturnsTimeout", "it dials a public address")

	pgx, err := pgxDriver.open(t.Context(), s)
	require.NoError(t, err)
	assert.Subset(t, pgx.cases, []string{"pgx.TestExec", "stdlib.TestNormalLifeCycle", "pgtype.TestBoolCodec"})
	assert.NotContains(t, pgx.cases, "pgconn.TestConnectWithFallback")
	assert.NotContains(t, pgx.cases, "pgconn.TestConnectWithConnectionRefused")
}

func TestAKnownDifferenceExcusesOnlyItsLines(t *testing.T) {
	testdb.Needs(t, "diff")
	proxied := map[string]string{"same": "a\nb\n", "known": "a\nX\n", "grown": "X\nY\n", "new": "a\n"}
	var directRuns int
	outputs := func(_ context.Context, r route, names []string, report func(string, result) error) error {
		for _, name := range names {
			got := result{Output: []byte(proxied[name])}
			if r.proxy == "" {
				directRuns++
				got = result{Output: []byte("a\nb\n"), Passed: true}
			}
			require.NoError(t, report(name, got))
		}
		return nil
	}
	known, err := parseKnown("fake known 2 a reason\nfake grown 2 a reason")
	require.NoError(t, err)
	c := &comparison{
		settings: &settings{binary: "writegate", cache: t.TempDir(), diffs: t.TempDir(), cases: regexp.MustCompile("")},
		name:     "fake", known: known,
		suite: &suite{cases: []string{"same", "known", "grown", "new"}, version: "1", run: outputs},
	}
	require.NoError(t, c.run(t.Context()))
	assert.Equal(t, map[string]int{"known": 2, "grown": 4, "new": 1}, c.differing)
	assert.Equal(t, 2, c.report())

	proxied["new"], c.settings.again = "a\nb\n", true
	c.selected = nil
	require.NoError(t, c.run(t.Context()))
	assert.Equal(t, []string{"known", "grown", "new"}, c.selected)
	assert.Equal(t, 4, directRuns, "the second run uses the cache")
	assert.NoFileExists(t, c.diffFile("new"))
	assert.FileExists(t, c.diffFile("grown"))
}

func TestASkipOrAFailureIsNotAPass(t *testing.T) {
	passed := goTestResult("=== RUN TestA\n--- PASS: TestA (0.10s)\n    --- PASS: TestA/one (0.00s)\nPASS\n")
	assert.True(t, passed.Passed)
	for _, output := range []string{
		"--- PASS: TestA (0.10s)\n    --- SKIP: TestA/one (0.00s)\nPASS\n",
		"--- FAIL: TestA (0.10s)\nFAIL\n",
		"--- PASS: TestA (0.10s)\npanic: late\n",
		"",
	} {
		assert.False(t, goTestResult(output).matches(passed), output)
	}
}
