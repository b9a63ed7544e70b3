package lab

import (
	"errors"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/testdb"
)

// Command prepares a program, found by testdb.Find unless its path is given. It is killed when the
// test ends.
func Command(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	if !filepath.IsAbs(program) {
		program = testdb.Program(t, program)
	}
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env, cmd.WaitDelay = append(environment(), "PGCLIENTENCODING=UTF8"), time.Second
	return cmd
}

// Shell prepares psql, mariadb or mysql, whichever came with the server, logged in to a URL. It runs
// the script, prints bare rows, and stops at the first error.
func (p *Proxy) Shell(t testing.TB, url, script string, flags ...string) *exec.Cmd {
	t.Helper()
	var cmd *exec.Cmd
	if p.DB.Dialect == classify.Postgres {
		cmd = Command(t, "psql", slices.Concat([]string{"-XwqAt", "-v", "ON_ERROR_STOP=1"}, flags, []string{url})...)
	} else {
		cmd = p.mysqlClient(t, "mariadb", "mysql", url, append([]string{"--batch", "--skip-column-names"}, flags...))
	}
	cmd.Stdin = strings.NewReader(script)
	return cmd
}

// Dump prepares pg_dump, mariadb-dump or mysqldump for a URL's database.
func (p *Proxy) Dump(t testing.TB, url string, flags ...string) *exec.Cmd {
	t.Helper()
	if p.DB.Dialect == classify.Postgres {
		return Command(t, "pg_dump", slices.Concat([]string{"-w"}, flags, []string{url})...)
	}
	return p.mysqlClient(t, "mariadb-dump", "mysqldump", url, flags)
}

func (p *Proxy) mysqlClient(t testing.TB, mariadb, mysql, address string, flags []string) *exec.Cmd {
	t.Helper()
	u, err := url.Parse(address)
	require.NoError(t, err)
	program := mysql
	if p.DB.MariaDB {
		program = mariadb
	}
	password, _ := u.User.Password()
	cmd := Command(t, program, slices.Concat([]string{
		"--no-defaults", "--protocol=tcp", "--default-character-set=utf8mb4",
		"--host=" + u.Hostname(), "--port=" + u.Port(), "--user=" + u.User.Username(),
	}, flags, []string{u.Path[1:]})...)
	cmd.Env = append(cmd.Env, "MYSQL_PWD="+password)
	return cmd
}

// Program is a program in progress.
type Program struct {
	Cmd            *exec.Cmd
	Stdout, Stderr Transcript

	exit *Call
}

// Transcript is what a program has printed so far.
type Transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (tr *Transcript) Write(p []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.Write(p)
}

func (tr *Transcript) String() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.String()
}

// Spawn starts a program and leaves it running.
func Spawn(t testing.TB, cmd *exec.Cmd) *Program {
	t.Helper()
	p := &Program{Cmd: cmd}
	cmd.Stdout, cmd.Stderr = &p.Stdout, &p.Stderr
	require.NoError(t, cmd.Start())
	p.exit = Go(func() (int64, error) { return 0, cmd.Wait() })
	return p
}

// Output runs a program that must succeed, and returns its standard output.
func Output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	return Spawn(t, cmd).Succeeds(t)
}

// Done reports whether the program has ended.
func (p *Program) Done() bool { return p.exit.Done() }

// Wait waits for the program to end, and returns its exit code, or -1 if a signal ended it.
func (p *Program) Wait(t testing.TB) int {
	t.Helper()
	if _, err := p.exit.Wait(t); err != nil {
		_, exited := errors.AsType[*exec.ExitError](err)
		require.True(t, exited, "%s: %v", p.Cmd, err)
	}
	return p.Cmd.ProcessState.ExitCode()
}

// Succeeds waits for a program that must succeed, and returns its standard output.
func (p *Program) Succeeds(t testing.TB) string {
	t.Helper()
	require.Zero(t, p.Wait(t), "%s\n%s%s", p.Cmd, &p.Stdout, &p.Stderr)
	return p.Stdout.String()
}

// Fails waits for a program that must fail, and returns its standard error.
func (p *Program) Fails(t testing.TB) string {
	t.Helper()
	require.NotZero(t, p.Wait(t), "%s succeeded\n%s%s", p.Cmd, &p.Stdout, &p.Stderr)
	return p.Stderr.String()
}
