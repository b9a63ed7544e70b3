package catalog

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/classify/postgres"
	"writegate/internal/config"
)

// scriptedLoader ends each load with the next error that the test sends.
type scriptedLoader struct {
	results chan error
	started int
}

func (l *scriptedLoader) load(context.Context) (classify.Classifier, error) {
	l.started++
	return postgres.New(nil, classify.Vouched{}), <-l.results
}

func (*scriptedLoader) close() {}

func scriptedCache() (*Cache, *scriptedLoader) {
	cache, loader := New(config.Upstream{}, classify.Vouched{}, slog.New(slog.DiscardHandler)), &scriptedLoader{results: make(chan error)}
	cache.loader = loader
	return cache, loader
}

func TestCallersShareALoadThatStartedAfterThem(t *testing.T) {
	cache, loader := scriptedCache()
	var callers sync.WaitGroup
	callers.Go(func() { assert.NoError(t, cache.Refresh(t.Context())) })
	require.Eventually(t, func() bool {
		if cache.turn.TryLock() {
			cache.turn.Unlock()
			return false
		}
		cache.mu.Lock()
		defer cache.mu.Unlock()
		return cache.next == nil
	}, time.Minute, time.Millisecond)

	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	for range 100 {
		require.ErrorIs(t, cache.Refresh(impatient), context.Canceled)
	}
	second := cache.next
	loader.results <- nil
	callers.Wait()
	loader.results <- errors.New("down")
	<-second.done
	require.EqualError(t, second.err, "down")
	assert.Equal(t, 2, loader.started)
	assert.EqualValues(t, 1, cache.Current().Generation, "a failed load leaves the snapshot")
	assert.False(t, cache.Up())
}

func TestLoadsAreRateLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, loader := scriptedCache()
		close(loader.results)
		for started := time.Now(); time.Since(started) < time.Second; {
			require.NoError(t, cache.Refresh(t.Context()))
		}
		assert.InDelta(t, loadsPerSecond+loadBurst, loader.started, 1)
	})
}
