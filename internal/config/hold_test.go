package config

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAgentsHoldReplacesTheDefault(t *testing.T) {
	c, err := Parse([]byte(`
state_dir: state
connections: {shop: {listen: "127.0.0.1:6543", upstream: "postgres://app@127.0.0.1:5432/shop"}}
agents:
  coder: {password: agent-password-0123456789, connections: [shop]}
  migrator: {password: agent-password-0123456789, connections: [shop], hold: 20m}
approvals: {hold: 25s}
`), t.TempDir())
	require.NoError(t, err)
	assert.Equal(t, 25*time.Second, c.Hold("coder"))
	assert.Equal(t, 20*time.Minute, c.Hold("migrator"))
}
