package mysql_test

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/testdb"
)

type sqlCase struct {
	sql string
	// want is the heading, sorted, without the words below.
	want      []string
	only      string
	unchecked bool
}

func loadCases(t testing.TB) (cases []sqlCase) {
	t.Helper()
	text, err := os.ReadFile("testdata/kinds.txt")
	require.NoError(t, err)
	var heading sqlCase
	for line := range strings.SplitSeq(string(text), "\n") {
		switch {
		case line == "" || line[0] == '#':
		case line[0] == '[':
			heading = sqlCase{}
			for word := range strings.FieldsSeq(strings.Trim(line, "[]")) {
				switch {
				case word == "unchecked":
					heading.unchecked = true
				case word[0] == '@':
					heading.only = word[1:]
				default:
					heading.want = append(heading.want, word)
				}
			}
			slices.Sort(heading.want)
		default:
			c := heading
			if c.sql = line; line[0] == '"' {
				c.sql, err = strconv.Unquote(line)
				require.NoError(t, err, line)
			}
			cases = append(cases, c)
		}
	}
	return cases
}

var (
	causeNames   = []string{"syntax", "forbidden", "too-complex", "no-such-statement"}
	accessNames  = []string{"", "ReadOnly", "ReadWrite"}
	controlNames = []string{"", "Begin", "Commit", "Rollback", "Savepoint", "Release", "RollbackTo", "SetTransaction",
		"SetSession", "ExportSnapshot", "Reset", "Prepare", "Execute", "Deallocate", "Cancel", "Kill", "Status"}
	traitNames = map[classify.Traits]string{
		classify.NoWhere: "NoWhere", classify.Unfenced: "Unfenced", classify.Standalone: "Standalone",
		classify.Commits: "Commits", classify.Chain: "Chain", classify.Upload: "Upload", classify.Counted: "Counted",
		classify.Rowless: "Rowless", classify.Diagnostic: "Diagnostic", classify.Settings: "Settings",
		classify.Relexes: "Relexes", classify.Autocommit: "Autocommit", classify.ExplainsWrite: "ExplainsWrite",
	}
)

// describe spells a verdict as a heading does, by the first of its strictest statements.
func describe(v *classify.Verdict) []string {
	if v.Fault != nil {
		return []string{causeNames[v.Fault.Cause]}
	}
	words := []string{v.Kind.String()}
	if v.Missing {
		words = append(words, "missing")
	}
	if i := slices.IndexFunc(v.Statements, func(s classify.Statement) bool { return s.Kind == v.Kind }); i >= 0 {
		s := v.Statements[i]
		words = append(words, controlNames[s.Control], accessNames[s.Access])
		for trait, name := range traitNames {
			if s.Is(trait) {
				words = append(words, name)
			}
		}
	}
	slices.Sort(words)
	return slices.DeleteFunc(words, func(word string) bool { return word == "" })
}

func TestKinds(t *testing.T) {
	s := newShop(t)
	conn := session(t, s.DB)
	for _, c := range loadCases(t) {
		if c.only != "" && (c.only == "mariadb") != s.MariaDB {
			continue
		}
		v := s.classifier.Classify(c.sql, s.env)
		if got := describe(v); !slices.Equal(c.want, got) {
			assert.Failf(t, "wrong verdict", "%q\nwant %v, got %v: %s %v", c.sql, c.want, got, v.Reason, v.Fault)
		}
		// The server can prepare only one statement at a time.
		if !c.unchecked && len(v.Statements) == 1 {
			assert.Equal(t, slices.Contains(c.want, "syntax"), parse(t, conn, c.sql) == errSyntax, "the server's parser disagrees: %q", c.sql)
		}
	}
}

// The server prints a view's query in its own words, which the classifier must know too.
func TestReadsStayReadsAsViews(t *testing.T) {
	var views []string
	s := newShop(t, func(db *testdb.DB) {
		db.Exec(t, "CREATE FULLTEXT INDEX words ON notes (body)")
		for i, c := range loadCases(t) {
			// A view of mysql.user could be written through, and so is never a read.
			if !slices.Equal(c.want, []string{"read"}) || strings.Contains(c.sql, ";") || strings.Contains(c.sql, "mysql.user") {
				continue
			}
			// Many cases name columns that do not exist, or are no query.
			name := "view_" + strconv.Itoa(i)
			if _, err := db.SQL.Exec("CREATE VIEW " + name + " AS " + c.sql); err == nil && (c.only == "" || (c.only == "mariadb") == db.MariaDB) {
				views = append(views, name)
			}
		}
	})
	require.Greater(t, len(views), 40)
	for _, view := range views {
		v := s.classifier.Classify("SELECT * FROM "+view, s.env)
		assert.Equal(t, []string{"read"}, describe(v), "%s: %s", v.Reason,
			s.Value(t, "SELECT view_definition FROM information_schema.views WHERE table_schema = DATABASE() AND table_name = ?", view))
	}
}
