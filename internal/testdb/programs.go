package testdb

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// Find locates a server or a client program. It looks in PG_BIN and MYSQL_BIN, then where Debian and
// Homebrew put PostgreSQL, newest first, so that clients match the server, then on the PATH.
func Find(name string) (string, error) {
	postgres := os.Getenv("PG_BIN")
	if _, ok := findIn("initdb", postgres); postgres != "" && !ok {
		return "", fmt.Errorf("PG_BIN is %s, which does not hold initdb", postgres)
	}
	dirs := []string{postgres, os.Getenv("MYSQL_BIN")}
	for _, pattern := range []string{
		"/usr/lib/postgresql/*/bin", "/opt/homebrew/opt/postgresql@*/bin", "/usr/local/opt/postgresql@*/bin",
	} {
		versions, _ := filepath.Glob(pattern)
		slices.SortFunc(versions, func(a, b string) int { return cmp.Compare(b, a) })
		dirs = append(dirs, versions...)
	}
	dirs = append(dirs, filepath.SplitList(os.Getenv("PATH"))...)
	if path, ok := findIn(name, append(dirs, "/usr/sbin", "/usr/local/sbin", "/opt/homebrew/sbin")...); ok {
		return path, nil
	}
	return "", fmt.Errorf("%s is not installed; `make test` installs what the tests need", name)
}

func findIn(name string, dirs ...string) (string, bool) {
	for _, dir := range dirs {
		if dir == "" {
			continue
		}
		path, err := filepath.Abs(filepath.Join(dir, name))
		if err != nil {
			continue
		}
		if _, err := exec.LookPath(path); err == nil {
			return path, true
		}
	}
	return "", false
}

// Needs skips the test under -short, which runs no outside program. Every helper that hands a test a
// server or a program calls it, so a test never has to.
func Needs(t testing.TB, program string) {
	t.Helper()
	if testing.Short() {
		t.Skipf("needs %s, which -short leaves out", program)
	}
}

// Program is Find for a test, which fails if the program is missing.
func Program(t testing.TB, name string) string {
	t.Helper()
	Needs(t, name)
	path, err := Find(name)
	require.NoError(t, err)
	return path
}
