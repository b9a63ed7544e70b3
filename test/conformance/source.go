package main

import (
	"context"
	_ "embed"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"writegate/internal/testdb"
)

//go:embed fetch.sh
var fetchScript string

// source is the installed PostgreSQL, and the tests of its source package.
type source struct {
	// installed holds bin/ and lib/. tests holds isolation/, regress/ and lib/.
	installed, tests string
	version          string
}

// fetchSource fetches the tests unless the cache has them.
func fetchSource(ctx context.Context, cache string) (*source, error) {
	initdb, err := testdb.Find("initdb")
	if err != nil {
		return nil, err
	}
	owner, err := outputOf(ctx, "dpkg-query", "--search", initdb)
	if err != nil {
		return nil, fmt.Errorf("this suite needs a PostgreSQL that apt installed, to fetch its source package: %w", err)
	}
	name, _, _ := strings.Cut(owner, ":")
	version, err := outputOf(ctx, "dpkg-query", "--show", "--showformat=${Version}", name)
	if err != nil {
		return nil, err
	}
	s := &source{filepath.Dir(filepath.Dir(initdb)), filepath.Join(cache, "postgresql-"+version), version}
	if _, err := os.Stat(s.tests); err == nil {
		return s, nil
	}
	fmt.Fprintf(os.Stderr, "Fetching the source of %s %s into %s\n", name, version, s.tests)
	_, err = outputOf(ctx, "bash", "-c", fetchScript, "fetch.sh", name, version, filepath.Join(s.installed, "lib"), s.tests)
	return s, err
}

// schedule reads a schedule's groups. The cases of one group may run at the same time.
func (s *source) schedule(file string) (groups [][]string, err error) {
	text, err := os.ReadFile(filepath.Join(s.tests, file))
	for line := range strings.Lines(string(text)) {
		if names, ok := strings.CutPrefix(line, "test:"); ok {
			groups = append(groups, strings.Fields(names))
		}
	}
	return groups, err
}

// Two differences are meant, and are left out of the comparison: the notice that a request has a card,
// and the mark on an error that the proxy gives in the server's place. The rest of that error is compared.
var (
	errorMark  = regexp.MustCompile(`(?m)^(ERROR:  )writegate: `)
	heldNotice = regexp.MustCompile(`(?m)^(\w+: )?NOTICE:  writegate: request \w+ is waiting for an operator's approval.*\n`)
)

// judge passes an output that is among those which PostgreSQL's authors expect of the case.
func (s *source) judge(dir, name string, output []byte) result {
	output = errorMark.ReplaceAll(heldNotice.ReplaceAll(output, nil), []byte("$1"))
	base := filepath.Join(s.tests, dir, "expected", name)
	variants, _ := filepath.Glob(base + "_[0-9].out")
	passed := slices.ContainsFunc(append(variants, base+".out"), func(file string) bool {
		expected, err := os.ReadFile(file)
		return err == nil && slices.Equal(expected, output)
	})
	return result{Output: output, Passed: passed}
}

// libpqEnv makes the endpoint the default of every PostgreSQL client.
func (e endpoint) libpqEnv() []string {
	host, port, _ := net.SplitHostPort(e.addr)
	return []string{
		"PGHOST=" + host, "PGPORT=" + port, "PGUSER=" + e.user, "PGPASSWORD=" + e.password, "PGDATABASE=" + e.database,
		"PGSSLMODE=disable", "PGGSSENCMODE=disable",
	}
}

// regressEnv adds the settings that pg_regress gives its clients, which the expected outputs assume.
func (e endpoint) regressEnv(application string) []string {
	return append(e.libpqEnv(), "PGAPPNAME="+application, "PGCLIENTENCODING=UTF8",
		"PGTZ=America/Los_Angeles", "PGDATESTYLE=Postgres, MDY", "PGOPTIONS=-c intervalstyle=postgres_verbose")
}
