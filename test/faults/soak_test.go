package faults

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"writegate/classify"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

// usage is what a proxy holds while it has no clients.
type usage struct{ goroutines, descriptors, heapKiB, residentKiB int }

// jitter is how far the counts move with no leak: a scrape starts a varying number of workers, and idle
// connections come and go. One leak for each client or hold is far more.
const jitter = 8

// usageAtRest waits until the counts are no higher than those of most.
func usageAtRest(t *testing.T, p *lab.Proxy, most usage) (u usage) {
	t.Helper()
	awaitSessions(t, p, 0)
	u.heapKiB = liveHeap(t, p) >> 10
	u.residentKiB = int(p.Metric(t, "process_resident_memory_bytes")) >> 10
	defer func() { t.Logf("%+v", u) }()
	lab.Until(t, "goroutines and descriptors to be given back", func() bool {
		u.goroutines, u.descriptors = int(p.Metric(t, "go_goroutines")), int(p.Metric(t, "process_open_fds"))
		return u.goroutines <= most.goroutines && u.descriptors <= most.descriptors
	})
	return u
}

func TestSoakGivesBackAllThatItTook(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		const writers = 10
		clients, holds, duration := length(20, 200), length(60, 1000), length(2*time.Second, 10*time.Minute)
		private := func(t testing.TB, dialect classify.Dialect) *testdb.DB {
			return testdb.Private(t, dialect, testdb.Options{})
		}
		p := lab.StartOn(t, length(testdb.New, private)(t, dialect), roomForAll, lab.Set("connections.shop.max_sessions", 250))
		p.Unlock(t, "--for", "24h")

		c := newCrowd(t, p)
		run := func(holds int, duration time.Duration) {
			goal := p.Metric(t, "writegate_approval_wait_seconds_count") + float64(holds)
			c.operator(length(10*time.Millisecond, 100*time.Millisecond))
			c.agents(writers, duration*writers/time.Duration(holds), c.write)
			c.agents(clients-writers, length(50*time.Millisecond, 2*time.Second), c.read)
			time.Sleep(duration)
			for p.Metric(t, "writegate_approval_wait_seconds_count") < goal && c.failures.Load() == 0 {
				time.Sleep(100 * time.Millisecond)
			}
			c.stop()
			c.requireUndisturbed()
		}
		// A short run first makes what is made once: the catalog, the caches, the files and the threads.
		run(writers, length(300*time.Millisecond, 5*time.Second))
		before := usageAtRest(t, p, usage{goroutines: 50, descriptors: 50})
		run(holds, duration)
		after := usageAtRest(t, p, usage{goroutines: before.goroutines + jitter, descriptors: before.descriptors + jitter})

		assert.Less(t, after.heapKiB, before.heapKiB+2<<10)
		if residentCounts(t) {
			assert.Less(t, after.residentKiB, before.residentKiB+24<<10)
		}
		assert.GreaterOrEqual(t, c.audit(), holds)
	})
}
