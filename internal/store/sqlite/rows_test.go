package sqlite

import (
	"bytes"
	"encoding/base64"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/internal/impact/capture"
	"writegate/internal/store"
	"writegate/internal/store/storetest"
)

func TestExpiredRowsLeaveNoTraceAndTakeNoSpace(t *testing.T) {
	d := newStateDir(t)
	s, ctx := d.open(), t.Context()
	private := []byte("a private value")
	for _, repeats := range []int{1, 100_000, 3} {
		id := storetest.Put(t, s, storetest.Request("DELETE FROM orders", activity.Succeeded)).ID
		change := capture.Change{Before: capture.Row{[]byte("1"), bytes.Repeat(private, repeats)}}
		require.NoError(t, s.Keep(ctx, storetest.Kept(id, 0, time.Now(), change), store.Synced))
	}
	stored := base64.StdEncoding.AppendEncode(nil, private)
	files := func() []byte {
		return slices.Concat(d.read(FileName), d.read(FileName+"-wal"), d.read(audit.ChainFile))
	}
	require.True(t, bytes.Contains(files(), stored))

	require.NoError(t, s.ForgetRows(ctx, time.Now().Add(time.Second)))
	assert.False(t, bytes.Contains(files(), stored))
	assert.Less(t, len(files()), 300<<10)
}
