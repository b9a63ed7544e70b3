package audit

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/engine"
)

func TestLargeReadsAreCutPastTheirAgentsAllowance(t *testing.T) {
	dir := t.TempDir()
	trail, err := Open(dir, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	read := &engine.Read{SQL: bytes.Repeat([]byte("x"), 60_000), Started: time.Now()}
	flood, other := trail.Reads(Source{Agent: "flood"}), trail.Reads(Source{Agent: "other"})
	flood.allowance.left(read.Started.Unix())
	flood.allowance.spend(allowanceBytes)
	for range 100 {
		flood.Record(read, 0)
	}
	other.Record(read, 0)
	require.NoError(t, trail.Close())

	text, err := os.ReadFile(filepath.Join(dir, ReadsFile))
	require.NoError(t, err)
	assert.Equal(t, 99, bytes.Count(text, []byte(`"truncated":true`)))
	assert.Equal(t, 2, bytes.Count(text, read.SQL))
}
