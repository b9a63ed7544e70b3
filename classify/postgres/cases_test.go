package postgres_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/classify/postgres"
	"writegate/internal/testdb"
)

// sqlCase is one line of a file in testdata/, whose README gives the format.
type sqlCase struct {
	sql string
	heading
	details map[string]string
}

type heading struct {
	// want is the verdict's words, sorted.
	want               []string
	from, to           int
	needs              string
	setup, unrun, note bool
}

func caseFiles(t testing.TB) []string {
	files, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	return files
}

func loadCases(t testing.TB, file string) (cases []sqlCase) {
	t.Helper()
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	var current heading
	for line := range strings.SplitSeq(string(text), "\n") {
		switch {
		case line == "" || line[0] == '#':
		case line[0] == '[':
			current = parseHeading(t, line)
		case line[0] == ' ':
			key, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
			cases[len(cases)-1].details[key] = value
		default:
			if line[0] == '"' {
				line, err = strconv.Unquote(line)
				require.NoError(t, err)
			}
			cases = append(cases, sqlCase{line, current, map[string]string{}})
		}
	}
	return cases
}

func parseHeading(t testing.TB, line string) heading {
	h := heading{to: 99}
	for word := range strings.FieldsSeq(strings.Trim(line, "[]")) {
		var err error
		switch key, value, _ := strings.Cut(word, "="); key {
		case "setup":
			h.setup = true
		case "unrun":
			h.unrun = true
		case "notes":
			h.note = true
		case "needs":
			h.needs = value
		case "from":
			h.from, err = strconv.Atoi(value)
		case "to":
			h.to, err = strconv.Atoi(value)
		default:
			h.want = append(h.want, word)
		}
		require.NoError(t, err, line)
	}
	slices.Sort(h.want)
	return h
}

var (
	causeNames   = []string{"syntax", "forbidden", "too-complex", "no-such-statement"}
	accessNames  = []string{"", "ReadOnly", "ReadWrite"}
	controlNames = []string{"", "Begin", "Commit", "Rollback", "Savepoint", "Release", "RollbackTo", "SetTransaction",
		"SetSession", "ExportSnapshot", "Reset", "Prepare", "Execute", "Deallocate", "Cancel", "Kill", "Status"}
	traitNames = map[classify.Traits]string{
		classify.NoWhere: "NoWhere", classify.Unfenced: "Unfenced", classify.Standalone: "Standalone",
		classify.Chain: "Chain", classify.Upload: "Upload", classify.Counted: "Counted", classify.Rowless: "Rowless",
		classify.Settings: "Settings", classify.Relexes: "Relexes", classify.DefinesUncommittedCode: "DefinesUncommittedCode",
		classify.Undercounted: "Undercounted",
	}
)

// describe spells a verdict as a heading does, by the first of its strictest statements.
func describe(v *classify.Verdict) ([]string, map[string]string) {
	details := map[string]string{"reason": v.Reason, "params": strconv.Itoa(v.Params)}
	if v.Fault != nil {
		details["position"] = strconv.Itoa(v.Fault.Position)
		return []string{causeNames[v.Fault.Cause]}, details
	}
	words := []string{v.Kind.String()}
	if v.Missing {
		words = append(words, "missing")
	}
	if i := slices.IndexFunc(v.Statements, func(s classify.Statement) bool { return s.Kind == v.Kind }); i >= 0 {
		s := v.Statements[i]
		details["verb"], details["tables"], details["name"] = s.Verb, strings.Join(s.Tables, " "), s.Name
		details["guarded"], details["body"] = s.Guarded, s.Body
		details["target"] = strconv.FormatUint(s.Target, 10) + " $" + strconv.Itoa(s.TargetParam)
		words = append(words, controlNames[s.Control], accessNames[s.Access])
		for trait, name := range traitNames {
			if s.Is(trait) {
				words = append(words, name)
			}
		}
	}
	slices.Sort(words)
	return slices.DeleteFunc(words, func(word string) bool { return word == "" }), details
}

func TestCases(t *testing.T) {
	for _, file := range caseFiles(t) {
		t.Run(filepath.Base(file), func(t *testing.T) {
			db := testdb.New(t, classify.Postgres)
			cases := setUp(t, db, file)
			classifier, conn := classifierOf(t, db), connect(t, db)
			for _, c := range cases {
				v := classifier.Classify(c.sql, env)
				words, details := describe(v)
				if !slices.Equal(c.want, words) {
					assert.Failf(t, "wrong verdict", "%q: want %v, got %v: %s", c.sql, c.want, words, v.Reason)
					continue
				}
				for key, want := range c.details {
					assert.Equal(t, want, details[key], "the %s of %q", key, c.sql)
				}
				if !c.unrun {
					askServer(t, conn, c, v)
				}
			}
		})
	}
}

// setUp runs a file's setup, and gives the cases that apply to the server.
func setUp(t *testing.T, db *testdb.DB, file string) (cases []sqlCase) {
	major, available := majorOf(t, db), db.Column(t, "SELECT name::text FROM pg_available_extensions")
	for _, c := range loadCases(t, file) {
		switch {
		case major < c.from || major > c.to || c.needs != "" && !slices.Contains(available, c.needs):
		case c.setup && c.sql == "extensions":
			db.Exec(t, createExtensions)
		case c.setup:
			db.Exec(t, c.sql)
		default:
			cases = append(cases, c)
		}
	}
	return cases
}

// askServer checks a case's label. Only reads, and the cases that are said to add a note, are run.
func askServer(t *testing.T, conn *pgconn.PgConn, c sqlCase, v *classify.Verdict) {
	t.Helper()
	run := func(sql string) (string, error) {
		results, err := conn.Exec(t.Context(), sql).ReadAll()
		if err != nil || len(results) == 0 || len(results[0].Rows) == 0 || len(results[0].Rows[0]) == 0 {
			return "", err
		}
		return string(results[0].Rows[0][0]), nil
	}
	must := func(sql string) string {
		value, err := run(sql)
		require.NoError(t, err, c.sql)
		return value
	}
	switch {
	case v.Kind == classify.Read || c.note:
		const state = "SELECT last_value + is_called::int FROM public.notes_id_seq"
		before := must(state)
		must("BEGIN")
		_, err := run(c.sql)
		if assert.NoError(t, err, c.sql) && !c.note {
			assert.Empty(t, must("SELECT pg_catalog.pg_current_xact_id_if_assigned()"), "a read wrote: %q", c.sql)
		}
		must("ROLLBACK")
		must("DISCARD ALL")
		assert.Equal(t, c.note, must(state) != before, "whether it adds a note: %q", c.sql)
	case len(v.Statements) <= 1:
		_, err := conn.Prepare(t.Context(), "", c.sql, nil)
		assert.Equal(t, slices.Contains(c.want, "syntax"), sqlState(err) == "42601", "the server's parser disagrees on %q: %v", c.sql, err)
	}
}

// The server prints a view's query in its own words, which the classifier must judge alike.
func TestCasesKeepTheirKindAsViews(t *testing.T) {
	for _, file := range []string{"testdata/reads.txt", "testdata/objects.txt", "testdata/casts.txt"} {
		db := testdb.New(t, classify.Postgres)
		views := map[string]sqlCase{}
		for i, c := range setUp(t, db, file) {
			if !c.note && !slices.Equal(c.want, []string{"read"}) || strings.Contains(c.sql, ";") || c.unrun {
				continue
			}
			// Some cases are no query.
			name := "view_" + strconv.Itoa(i)
			if _, err := db.SQL.Exec("CREATE VIEW " + name + " AS SELECT FROM (" + c.sql + "\n) q"); err == nil {
				views[name] = c
			}
		}
		require.Greater(t, len(views), 10)
		classifier := classifierOf(t, db)
		for name, c := range views {
			v := classifier.Classify("TABLE "+name, env)
			assert.Equal(t, c.note, v.Kind != classify.Read, "%q as a view %s", c.sql, v.Reason)
		}
	}
}

// A comment between any two tokens changes no verdict.
func TestCommentsChangeNothing(t *testing.T) {
	classifier := offline(17)
	for _, file := range caseFiles(t) {
		for _, c := range loadCases(t, file) {
			starts, _ := postgres.TokenStarts(c.sql)
			commented := c.sql
			for _, start := range slices.Backward(starts) {
				commented = commented[:start] + " /* ' */ -- \"\n" + commented[start:]
			}
			want, _ := describe(classifier.Classify(c.sql, env))
			got, _ := describe(classifier.Classify(commented, env))
			assert.Equal(t, want, got, c.sql)
		}
	}
}
