package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"writegate/classify"
	"writegate/internal/testdb"
)

// driver is a Go driver whose own tests come with its module, at the version in go.mod.
type driver struct {
	suite, module string
	// packages maps the prefix of a case's name to a directory of the module.
	packages map[string]string
	// marks are words that show that a function uses the database which env names.
	marks   []string
	dialect classify.Dialect
	// setUp makes what the tests expect to find in the database.
	setUp string
	env   func(at endpoint) []string
	// serial says that the tests share a table.
	serial bool
	// server is what the tests need of their server.
	server testdb.Options
}

var pgxDriver = driver{
	suite: "pgx", module: "github.com/jackc/pgx/v5", dialect: classify.Postgres,
	packages: map[string]string{
		"pgx": ".", "pgconn": "pgconn", "pgtype": "pgtype", "zeronull": "pgtype/zeronull",
		"pgxpool": "pgxpool", "stdlib": "stdlib", "tracelog": "tracelog",
	},
	marks: []string{"PGX_TEST_DATABASE", "defaultConnTestRunner"},
	setUp: `CREATE EXTENSION hstore; CREATE EXTENSION ltree; CREATE DOMAIN uint64 AS numeric(20,0);
		CREATE ROLE postgres; CREATE ROLE " tricky, ' } "" \\ test user "`,
	env: func(at endpoint) []string {
		return append(at.libpqEnv(), "PGX_TEST_DATABASE="+at.postgresURL())
	},
}

var mysqlDriver = driver{
	suite: "mysql", module: "github.com/go-sql-driver/mysql", dialect: classify.MySQL, serial: true,
	packages: map[string]string{"mysql": "."},
	marks:    []string{"available"},
	server:   testdb.Options{TLS: true},
	env: func(at endpoint) []string {
		return []string{
			"MYSQL_TEST_ADDR=" + at.addr, "MYSQL_TEST_USER=" + at.user, "MYSQL_TEST_PASS=" + at.password,
			"MYSQL_TEST_DBNAME=" + at.database,
		}
	},
}

func (e endpoint) postgresURL() string {
	return testdb.URL(classify.Postgres, e.user, e.password, e.addr, e.database) + "?sslmode=disable"
}

// driverTests is a driver's module, found on disk.
type driverTests struct {
	driver driver
	// dir is the module's, and binaries holds its compiled tests.
	dir, binaries string
}

func (d driver) open(ctx context.Context, s *settings) (*suite, error) {
	if _, err := outputOf(ctx, "go", "mod", "download", d.module); err != nil {
		return nil, err
	}
	dir, err := outputOf(ctx, "go", "list", "-m", "-f", "{{.Dir}}", d.module)
	if err != nil {
		return nil, err
	}
	release := filepath.Base(dir)
	tests := driverTests{d, dir, filepath.Join(s.cache, d.suite+"-"+release)}
	var cases []string
	for prefix, subdir := range d.packages {
		names, err := testsUsing(filepath.Join(dir, subdir), d.marks)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if name = prefix + "." + name; !dialsElsewhere(d.suite, name) {
				cases = append(cases, name)
			}
		}
	}
	slices.Sort(cases)
	server, err := serverVersion(ctx, d.dialect)
	version := fmt.Sprintf("%s-%.6x", release, sha256.Sum256(fmt.Append(nil, server, d.setUp, d.server)))
	return &suite{cases: cases, version: version, run: tests.run, independent: true}, err
}

// serverVersion asks the program that testdb would start.
func serverVersion(ctx context.Context, dialect classify.Dialect) (string, error) {
	name := "initdb"
	if dialect == classify.MySQL {
		name = "mysqld"
	}
	program, err := testdb.Find(name)
	if err != nil {
		if program, err = testdb.Find("mariadbd"); err != nil || dialect != classify.MySQL {
			return "", fmt.Errorf("no %s server is installed", dialect)
		}
	}
	return outputOf(ctx, program, "--version")
}

// compile builds the test binaries that the cases need and the cache lacks.
func (t driverTests) compile(ctx context.Context, names []string) error {
	for _, name := range names {
		prefix, _, _ := strings.Cut(name, ".")
		binary := filepath.Join(t.binaries, prefix)
		if _, err := os.Stat(binary); err == nil {
			continue
		}
		pkg := path.Join(t.driver.module, t.driver.packages[prefix])
		if _, err := outputOf(ctx, "go", "test", "-c", "-vet=off", "-o", binary, pkg); err != nil {
			return err
		}
	}
	return nil
}

// run gives each test a process of its own, so that a panic or a hang costs only that test.
func (t driverTests) run(ctx context.Context, r route, names []string, report func(string, result) error) error {
	if err := t.compile(ctx, names); err != nil {
		return err
	}
	server, err := testdb.NewServer(t.driver.dialect, t.driver.server)
	if err != nil {
		return err
	}
	defer server.Close()
	db, err := createDatabase(ctx, server, "gotest")
	if err != nil {
		return err
	}
	if err := t.setUp(ctx, db); err != nil {
		return err
	}
	at, stop, err := r.connect(ctx, db)
	if err != nil {
		return err
	}
	defer stop()
	if t.driver.serial {
		r.jobs = 1
	}
	return r.each(ctx, names, func(ctx context.Context, name string) error {
		prefix, test, _ := strings.Cut(name, ".")
		output, err := client{
			args: []string{filepath.Join(t.binaries, prefix), "-test.v", "-test.timeout=3m", "-test.run=^" + test + "$"},
			env:  t.driver.env(at),
			dir:  filepath.Join(t.dir, t.driver.packages[prefix]),
		}.run(ctx)
		if err != nil {
			return err
		}
		return report(name, goTestResult(string(output)))
	})
}

func (t driverTests) setUp(ctx context.Context, db *testdb.DB) error {
	if t.driver.setUp == "" {
		return nil
	}
	pool, err := testdb.Open(db.URL)
	if err != nil {
		return err
	}
	defer pool.Close()
	_, err = pool.ExecContext(ctx, t.driver.setUp)
	return err
}

// verdictLine finds how a test ended, and the subtests that did not pass.
var verdictLine = regexp.MustCompile(`(?m)^--- PASS: \S+|--- (FAIL|SKIP): \S+|^panic: `)

// goTestResult keeps the verdicts of a verbose test's output. A test that skips any part has not
// passed, so that a skip which the proxy causes is a difference.
func goTestResult(output string) result {
	verdicts := verdictLine.FindAllString(output, -1)
	slices.Sort(verdicts)
	return result{
		Output: []byte(strings.Join(verdicts, "\n") + "\n"),
		Passed: len(verdicts) == 1 && strings.HasPrefix(verdicts[0], "--- PASS"),
		Log:    output,
	}
}
