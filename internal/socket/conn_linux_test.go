package socket

import (
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// countingConn counts attempts to read, each of which is one system call.
type countingConn struct {
	syscall.RawConn
	attempts atomic.Int64
}

func (c *countingConn) Read(attempt func(uintptr) bool) error {
	return c.RawConn.Read(func(fd uintptr) bool {
		c.attempts.Add(1)
		return attempt(fd)
	})
}

func TestShortReadIsNotFollowedByAnEmptyOne(t *testing.T) {
	wrapped, far := pair(t)
	counter := &countingConn{RawConn: wrapped.(*conn).raw}
	wrapped.(*conn).raw = counter
	const messages = 50
	for range messages {
		shortRead(t, wrapped, far)
		require.NoError(t, wrapped.SetReadDeadline(time.Now().Add(patience)))
		time.AfterFunc(time.Millisecond, func() { _, _ = far.Write([]byte("y")) })
		_, err := wrapped.Read(make([]byte, 64))
		require.NoError(t, err)
	}
	// The first read finds its data unasked, which may leave one stale edge. Ordinary reads would
	// make 50 more attempts.
	assert.InDelta(t, 2*messages, counter.attempts.Load(), 10)
}

type usage struct{ goroutines, descriptors, callbacks int }

func measure(t *testing.T) usage {
	descriptors, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	hangups, err := processHangups()
	require.NoError(t, err)
	u := usage{goroutines: runtime.NumGoroutine(), descriptors: len(descriptors)}
	for range hangups.callbacks.Range {
		u.callbacks++
	}
	return u
}

func memory() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}

func TestIdleConnectionsAreCheapAndLeaveNothing(t *testing.T) {
	const count = 400
	dial := dialer(t, "tcp")
	measure(t) // starts the process's one watcher
	before, memoryBefore := measure(t), memory()
	var wrapped, far [count]net.Conn
	for i := range count {
		wrapped[i], far[i] = dial()
		wrapped[i] = Wrap(wrapped[i])
		if i%4 != 0 {
			shortRead(t, wrapped[i], far[i])
		}
	}
	assert.Less(t, (memory()-memoryBefore)/count, int64(16<<10), "bytes for each connection, both ends")

	var readers sync.WaitGroup
	for i := range count {
		if i%3 == 0 {
			wrapped[i].Close()
			continue
		}
		readers.Go(func() {
			defer wrapped[i].Close()
			_, err := wrapped[i].Read(make([]byte, 64))
			assert.Equal(t, io.EOF, err)
		})
	}
	for _, end := range far {
		end.Close()
	}
	readers.Wait()
	for deadline := time.Now().Add(patience); runtime.NumGoroutine() > before.goroutines && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	after := measure(t)
	assert.LessOrEqual(t, after.goroutines, before.goroutines)
	assert.LessOrEqual(t, after.descriptors, before.descriptors)
	assert.Equal(t, before.callbacks, after.callbacks)
}
