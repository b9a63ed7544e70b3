package lab

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"writegate/internal/testdb"
)

// Project is a directory in which an agent works, with the tools that scripts/need.sh installs.
type Project struct {
	Dir string
	// Env is the environment of its scripts. Of two values for a name, the later wins.
	Env []string
}

// NewProject copies a directory. Its scripts have WRITEGATE_DSN, but no way to the control socket.
func (p *Proxy) NewProject(t testing.TB, source string) *Project {
	t.Helper()
	testdb.Needs(t, "node")
	tools, err := filepath.Abs("../../.tools") // a test runs in its package, which is directly under test/
	require.NoError(t, err)
	require.DirExists(t, filepath.Join(tools, "node", "node_modules"), "`make test` installs what the tests need")
	python := filepath.Join(tools, "python", "bin", "python3")
	if _, err := os.Stat(python); err != nil {
		python = "/usr/bin/python3"
	}

	dir, bin := t.TempDir(), t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(source)))
	require.NoError(t, os.Symlink(filepath.Join(tools, "node", "node_modules"), filepath.Join(dir, "node_modules")))
	require.NoError(t, os.Symlink(Binary(t), filepath.Join(bin, "writegate")))
	require.NoError(t, os.Symlink(filepath.Join(tools, "bin", "migrate"), filepath.Join(bin, "migrate")))
	return &Project{Dir: dir, Env: []string{
		"PATH=" + bin + string(filepath.ListSeparator) + os.Getenv("PATH"),
		"HOME=" + dir, "PYTHON=" + python, "WRITEGATE_DSN=" + p.URL(Agent),
		"npm_config_offline=true", "npm_config_update_notifier=false",
	}}
}

// Script prepares a shell script, which runs in the project's directory.
func (p *Project) Script(t testing.TB, script string) *exec.Cmd {
	t.Helper()
	const prelude = `python() { "$PYTHON" "$@"; }; alembic() { python -m alembic "$@"; }` + "\n"
	cmd := Command(t, "sh", "-c", prelude+script)
	cmd.Dir, cmd.Env = p.Dir, p.Env
	return cmd
}
