package accessfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/locks"
)

func TestLiftingsWrittenByHandFailClosed(t *testing.T) {
	for agents, lifted := range map[string]bool{
		`{"coder": {"until": "2999-01-01T00:00:00Z"}}`: true, `{"coder": {"until": "2001-01-01T00:00:00Z"}}`: false,
		`{"coder": {}}`: false, `{"coder": null}`: false, `{"coder": true}`: false, `["coder"]`: false,
		`{"coder": {"until": "2999-01-01T00:00:00Z", "locked": true}}`: false, `{"Coder": {"until": "2999-01-01T00:00:00Z"}}`: false,
	} {
		dir := t.TempDir()
		text := `{"version": 1, "connections": {"shop": {"locked": true, "mode": "full-access", "agents": ` + agents + `}}}`
		require.NoError(t, os.WriteFile(filepath.Join(dir, FileName), []byte(text), 0o600))
		access := Open(dir).Access("shop")
		own := access.For("coder")
		assert.Equal(t, lifted, !own.Locked && own.Mode == locks.Supervised, agents)
		assert.Equal(t, !lifted, own.Locked, agents)
		assert.True(t, access.For("other").Locked, agents)
	}
}

func TestEditingTheFileToLockedEndsLiftings(t *testing.T) {
	dir, until := t.TempDir(), time.Now().Add(time.Hour)
	f, path := Open(dir), filepath.Join(dir, FileName)
	require.NoError(t, f.Unlock("shop", locks.Supervised, until))
	require.NoError(t, f.UnlockAgent("shop", locks.Lifting{Agent: "coder", Mode: locks.FullAccess, Until: until}))
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(text), `"locked": false`, `"locked": true`, 1)), 0o600))
	assert.True(t, f.Access("shop").Shut())
}
