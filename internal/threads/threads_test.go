package threads

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestThreadsFollowTheLoad(t *testing.T) {
	g := governor{most: 6, threads: 1}
	under := func(cores float64, intervals int) (threads int) {
		for range intervals {
			threads = g.next(min(cores, float64(g.threads)))
		}
		return threads
	}
	assert.Equal(t, 1, under(0.7, 100))
	assert.Equal(t, 2, under(20, 1))
	assert.Equal(t, 6, under(20, 2), "never more than the machine has")
	assert.Equal(t, 6, under(0, calmIntervals), "a pause is not yet calm")
	assert.Equal(t, 3, under(2.5, 100))
	assert.Equal(t, 1, under(0, 100))
}

func TestFollowLeavesTheDefaultBehind(t *testing.T) {
	t.Setenv("GOMAXPROCS", "")
	runtime.SetDefaultGOMAXPROCS()
	before := runtime.GOMAXPROCS(0)
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() { Follow(ctx); close(done) }()
	require.Eventually(t, func() bool { return runtime.GOMAXPROCS(0) == 1 }, time.Minute, time.Millisecond)
	stop()
	<-done
	assert.Equal(t, before, runtime.GOMAXPROCS(0))
}
