package faults

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"writegate/test/lab"
)

// residentCounts reports whether the proxy's resident memory can be read, and is its own rather
// than the race detector's.
func residentCounts(t *testing.T) bool {
	info, err := buildinfo.ReadFile(lab.Binary(t))
	require.NoError(t, err)
	return runtime.GOOS == "linux" && !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// peakMemory is the most that the proxy has had resident or, where that does not count, the most
// that Go has taken from the system.
func peakMemory(t *testing.T, p *lab.Proxy) int {
	t.Helper()
	if !residentCounts(t) {
		return int(p.Metric(t, "go_memstats_sys_bytes"))
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.PID()))
	require.NoError(t, err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	_, err = fmt.Sscan(line, &kib)
	require.NoError(t, err)
	return kib << 10
}

func requirePeakBelow(t *testing.T, p *lab.Proxy, most int) {
	t.Helper()
	peak := peakMemory(t, p)
	t.Logf("peak memory: %d MiB", peak/mib)
	require.Less(t, peak/mib, most/mib, "peak memory, in MiB")
}

// liveHeap is the heap just after a collection. Scrapes make the garbage that brings collections on,
// and it takes two to empty the pools.
func liveHeap(t *testing.T, p *lab.Proxy) int {
	t.Helper()
	const collections, heap = "go_gc_duration_seconds_count", "go_memstats_heap_alloc_bytes"
	least := p.Metric(t, heap)
	for goal := p.Metric(t, collections) + 4; p.Metric(t, collections) < goal; {
		least = min(least, p.Metric(t, heap))
	}
	return int(least)
}
