package control

import (
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSocketIsPrivateAndOutlivesItsPredecessor(t *testing.T) {
	dir := shortDir(t)
	stale, err := Listen(dir)
	require.NoError(t, err)
	fresh, err := Listen(dir)
	require.NoError(t, err)
	require.NoError(t, stale.Close())

	info, err := os.Stat(SocketPath(dir))
	require.NoError(t, err)
	assert.Equal(t, fs.ModeSocket|0o600, info.Mode())
	conn, err := net.Dial("unix", SocketPath(dir))
	require.NoError(t, err)
	require.NoError(t, conn.Close())

	require.NoError(t, fresh.Close())
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
	_, err = NewClient(SocketPath(dir), "").Pending(t.Context())
	assert.ErrorIs(t, err, ErrUnreachable)
}

func TestLongPathIsExplained(t *testing.T) {
	dir := filepath.Join(shortDir(t), strings.Repeat("d", 100))
	_, err := Listen(dir)
	assert.ErrorContains(t, err, "use a shorter state directory")
	_, err = NewClient(SocketPath(dir), "").Pending(t.Context())
	assert.ErrorContains(t, err, "use a shorter state directory")
}
