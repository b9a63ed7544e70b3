package audit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/activity"
)

func TestBlocksAreDigestedAheadOfASearch(t *testing.T) {
	dir := t.TempDir()
	awaitDigests := func(l *Trail) {
		info, err := os.Stat(filepath.Join(dir, ReadsFile))
		require.NoError(t, err)
		require.Greater(t, info.Size(), int64(3*blockBytes))
		require.Eventually(t, func() bool {
			l.digests.mu.Lock()
			defer l.digests.mu.Unlock()
			return int64(len(l.digests.all)) == info.Size()/blockBytes
		}, time.Minute, 10*time.Millisecond)

		files, err := l.OpenReads()
		require.NoError(t, err)
		defer files.Close()
		found, err := files.Find(activity.Filter{Agent: "rare", Limit: 10})
		require.NoError(t, err)
		assert.Len(t, found, 1)
	}

	l := open(t, dir)
	l.Reads(Source{Connection: "shop", Agent: "rare"}).Record(read("SELECT 1"), 0)
	for recorder, n := l.Reads(coder), 0; n < 1000; n++ {
		recorder.Record(read(strings.Repeat("x", 1000)), 0)
	}
	l.flush()
	awaitDigests(l)

	require.NoError(t, l.Close())
	awaitDigests(open(t, dir))
}
