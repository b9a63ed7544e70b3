package deploy

import (
	"net"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/config"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

func TestServeFromTheEnvironmentTellsSystemdWhenItIsReady(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	dir, remove, err := testdb.TempDir()
	require.NoError(t, err)
	t.Cleanup(remove)
	socket, listen := filepath.Join(dir, "notify"), testdb.FreeAddr(t)
	systemd, err := net.ListenPacket("unixgram", socket)
	require.NoError(t, err)
	defer systemd.Close()

	cmd := lab.Command(t, lab.Binary(t), "serve", "--state-dir", filepath.Join(dir, "state"),
		"--listen", listen, "--console-listen", testdb.FreeAddr(t), "--metrics-listen", testdb.FreeAddr(t))
	cmd.Dir, cmd.Env = dir, append(cmd.Env, "DATABASE_URL="+db.URL, "NOTIFY_SOCKET="+socket)
	lab.Spawn(t, cmd)

	notice := make([]byte, 64)
	require.NoError(t, systemd.SetDeadline(time.Now().Add(time.Minute)))
	n, _, err := systemd.ReadFrom(notice)
	require.NoError(t, err)
	assert.Equal(t, "READY=1", string(notice[:n]))
	agent, err := net.Dial("tcp", listen)
	require.NoError(t, err)
	require.NoError(t, agent.Close())
}

func TestSelfSignedCertificateHasTheServiceNames(t *testing.T) {
	pair, err := (&config.Config{StateDir: t.TempDir()}).Certificate()
	require.NoError(t, err)
	for _, name := range []string{"writegate", "writegate.writegate", "writegate.writegate.svc.cluster.local"} {
		assert.NoError(t, pair.Leaf.VerifyHostname(name))
	}
}

func TestNoticesCoverWhatIsLinked(t *testing.T) {
	notices, err := exec.CommandContext(t.Context(), "../../deploy/notices.sh").Output()
	require.NoError(t, err)
	for _, name := range []string{"github.com/jackc/pgx/v5", "github.com/coreos/go-systemd/v22", "PostgreSQL Global Development Group", "Yann Collet"} {
		assert.Contains(t, string(notices), name)
	}
}
