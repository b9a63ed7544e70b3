package main

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/testdb"
	"writegate/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// user runs commands in an empty home directory, with no socket or token in the environment.
type user struct{ home string }

func newUser(t *testing.T) user {
	home, remove, err := testdb.TempDir()
	require.NoError(t, err)
	t.Cleanup(remove)
	return user{home}
}

func (u user) command(t *testing.T, args ...string) *exec.Cmd {
	cmd := lab.Command(t, lab.Binary(t), args...)
	cmd.Dir = u.home
	return with(cmd, "HOME="+u.home, "XDG_STATE_HOME=")
}

func (u user) run(t *testing.T, args ...string) string { return lab.Output(t, u.command(t, args...)) }

func (u user) fails(t *testing.T, args ...string) string {
	return lab.Spawn(t, u.command(t, args...)).Fails(t)
}

func with(cmd *exec.Cmd, variables ...string) *exec.Cmd {
	cmd.Env = append(cmd.Env, variables...)
	return cmd
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

// screen is a command on a terminal of its own.
type screen struct {
	cmd      *exec.Cmd
	keyboard *os.File
	output   lab.Transcript
}

func onTerminal(t *testing.T, cmd *exec.Cmd) *screen {
	s := &screen{cmd: cmd}
	var err error
	s.keyboard, err = pty.StartWithSize(with(cmd, "TERM=xterm-256color"), &pty.Winsize{Rows: 50, Cols: 120})
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.keyboard.Close() })
	go func() { _, _ = io.Copy(&s.output, s.keyboard) }()
	return s
}

func (s *screen) shows(text string) bool {
	return strings.Contains(ansi.Strip(s.output.String()), text)
}

func (s *screen) await(t *testing.T, text string) {
	t.Helper()
	lab.Until(t, text+" on the screen", func() bool { return s.shows(text) })
}

func (s *screen) press(t *testing.T, keys string) {
	t.Helper()
	_, err := s.keyboard.WriteString(keys)
	require.NoError(t, err)
}

func TestMisuseGetsAHint(t *testing.T) {
	for line, want := range map[string]string{
		"aprove x":                      "approve",
		"approve":                       "'writegate pending' lists them",
		"approve ":                      "missing the request's id",
		"reject a b":                    `unexpected argument "b"`,
		"lock":                          "or --all",
		"lock ":                         "or --all",
		"lock shop --all":               "unexpected argument",
		"unlock shop --for 0s":          "positive",
		"unlock shop --for 5":           "missing unit",
		"approve x --max-rows -1":       "0 or more",
		"completion tcsh":               "bash, zsh",
		"mode shop full":                "full-access",
		"allow":                         "list or remove",
		"allow add":                     "unexpected argument",
		"sessions end x":                "number",
		"activity --kind write":         "not a kind",
		"activity --since noon":         "90m",
		"activity --verify --agent a":   "whole log",
		"classify --dialect oracle x":   "postgres or mysql",
		"serve --listen :1":             "goes with --upstream",
		"serve --upstream x --config y": "not both",
		"serve --log-format xml":        "text or json",
		"status --\x1b[2J":              "<U+001B>",
	} {
		var stdout, stderr strings.Builder
		assert.Equal(t, 2, run(strings.Split(line, " "), nil, &stdout, &stderr), line)
		assert.Contains(t, stderr.String(), want, line)
		assert.Contains(t, stderr.String(), "--help", line)
		assert.Empty(t, stdout.String(), line)
	}
}

func TestResolve(t *testing.T) {
	ids, itself := []string{"ab12", "ab", "ac34"}, func(id string) string { return id }
	for prefix, want := range map[string]string{"ab": "ab", "ab1": "ab12", "ac": "ac34"} {
		found, err := resolve("card", prefix, ids, itself)
		require.NoError(t, err)
		assert.Equal(t, want, found)
	}
	_, err := resolve("card", "a", ids, itself)
	assert.ErrorContains(t, err, "ab12, ab, ac34")
	_, err = resolve("card", "b", ids, itself)
	assert.ErrorIs(t, err, errNoMatch)
}

func TestUnsearchableDirectoryGivesWayToTheSystemConfig(t *testing.T) {
	system := filepath.Join(t.TempDir(), "system.yaml")
	require.NoError(t, os.WriteFile(system, nil, 0o600))
	// Not even root can look inside a file.
	found, err := defaultConfig(filepath.Join(system, localConfig), system)
	require.NoError(t, err)
	assert.Equal(t, system, found)
}

func TestParseTime(t *testing.T) {
	now := time.Date(2027, 1, 4, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"90m": "2027-01-04T09:30:00Z", "2d": "2027-01-02T11:00:00Z", "2027-01-03": "2027-01-02T23:00:00Z",
		"2027-01-03 10:15": "2027-01-03T09:15:00Z", "2027-01-03T10:15:00Z": "2027-01-03T10:15:00Z",
	} {
		at, err := parseTime(text, now)
		require.NoError(t, err)
		assert.Equal(t, want, at.UTC().Format(time.RFC3339), text)
	}
}

func TestClassifyNeedsNoProxy(t *testing.T) {
	for _, c := range []struct {
		args        []string
		stdin, want string
	}{
		{[]string{"SELECT lower('A')"}, "", "read: "},
		{[]string{"-"}, "\ufeff-- note\r\nDELETE FROM t", "no WHERE mentions a column"},
		{[]string{"SELECT add_note('x')"}, "", "Only built-in functions are known"},
		{[]string{"SELEC 1"}, "", "syntax error"},
		{[]string{"--dialect", "mysql", "SELECT 1; DROP TABLE `t`"}, "", "schema: the strictest of 2 statements"},
		{[]string{"--json", "GRANT ALL ON t TO u"}, "", `{"kind":"admin"`},
	} {
		var output strings.Builder
		assert.Zero(t, run(append([]string{"classify"}, c.args...), strings.NewReader(c.stdin), &output, &output), output.String())
		assert.Contains(t, output.String(), c.want)
	}
}
