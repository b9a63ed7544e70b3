package stories

import (
	"os/exec"
	"regexp"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

// newcomer has a database, the binary and an empty home directory.
type newcomer struct {
	db  *testdb.DB
	dir string
}

func arrive(t *testing.T, dialect classify.Dialect) newcomer {
	t.Helper()
	dir, remove, err := testdb.TempDir()
	require.NoError(t, err)
	t.Cleanup(remove)
	return newcomer{testdb.New(t, dialect), dir}
}

func (n newcomer) command(t *testing.T, token string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := lab.Command(t, lab.Binary(t), args...)
	cmd.Dir, cmd.Env = n.dir, append(cmd.Env, "HOME="+n.dir, "XDG_STATE_HOME="+n.dir, "WRITEGATE_TOKEN="+token)
	return cmd
}

func (n newcomer) setUpFlags(t *testing.T) []string {
	t.Helper()
	return []string{
		"--upstream", n.db.URL,
		"--listen", testdb.FreeAddr(t), "--console-listen", testdb.FreeAddr(t), "--metrics-listen", testdb.FreeAddr(t),
	}
}

var handedSecrets = regexp.MustCompile(`(?s)Agent's DSN\W+(\S+).*Operator's token\W+(\w+)\n`)

// tryItOut uses the printed DSN and token to read, be refused, lift the lock and write.
func (n newcomer) tryItOut(t *testing.T, server *lab.Program, printed string) {
	t.Helper()
	secrets := handedSecrets.FindStringSubmatch(printed)
	require.NotNil(t, secrets, printed)
	assert.NotContains(t, printed, testdb.Password)
	var agent *lab.Session
	lab.Until(t, "the proxy to listen", func() bool {
		require.False(t, server.Done(), server.Stderr.String())
		agent, _ = lab.TryConnect(t, secrets[1])
		return agent != nil
	})
	assert.Equal(t, "0", agent.Value(t, lab.CountNotes))
	agent.Go(lab.InsertNote).Denied(t, engine.Locked)
	lab.Output(t, n.command(t, secrets[2], "unlock", n.db.Name, "--yes", "--mode", "auto-accept-edits"))
	assert.EqualValues(t, 1, agent.Exec(t, lab.InsertNote))

	require.NoError(t, server.Cmd.Process.Signal(syscall.SIGTERM))
	server.Succeeds(t)
}

func TestNewcomerServesWithNoConfig(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		n := arrive(t, dialect)
		server := lab.Spawn(t, n.command(t, "", slices.Concat([]string{"serve"}, n.setUpFlags(t))...))
		lab.Until(t, "the DSN and the token", func() bool { return server.Done() || handedSecrets.MatchString(server.Stdout.String()) })
		n.tryItOut(t, server, server.Stdout.String())
	})
}

func TestNewcomerWritesChecksAndServesAConfig(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		n := arrive(t, dialect)
		printed := lab.Output(t, n.command(t, "", slices.Concat([]string{"init"}, n.setUpFlags(t))...))
		assert.Contains(t, lab.Spawn(t, n.command(t, "", "init")).Fails(t), "exists")
		assert.Regexp(t, "(?i)warning", lab.Output(t, n.command(t, "", "check")), "the upstream account is a superuser")
		n.tryItOut(t, lab.Spawn(t, n.command(t, "", "serve")), printed)
	})
}
