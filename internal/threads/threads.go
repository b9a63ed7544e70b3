// Package threads runs the process on as few scheduler threads as its load needs. A relay does
// little between system calls, so a spare thread mostly moves sessions from one core's cache to
// another's, and spins for work.
package threads

import (
	"context"
	"os"
	"runtime"
	"syscall"
	"time"
)

const (
	interval = 50 * time.Millisecond
	// saturated is the share of a core at which a thread counts as full.
	saturated = 0.9
	// calmIntervals is how long a thread must have been spare before it is given up.
	calmIntervals = 10
)

// Follow adjusts GOMAXPROCS until ctx ends. It does nothing if the environment sets it.
func Follow(ctx context.Context) {
	if os.Getenv("GOMAXPROCS") != "" {
		return
	}
	defer runtime.SetDefaultGOMAXPROCS()
	g := governor{most: runtime.GOMAXPROCS(1), threads: 1}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for then, used := time.Now(), cpuTime(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now, total := time.Now(), cpuTime()
		runtime.GOMAXPROCS(g.next(float64(total-used) / float64(now.Sub(then))))
		then, used = now, total
	}
}

// governor adds threads at once and takes them away slowly.
type governor struct{ most, threads, calm int }

// next gives the threads to run on, after an interval that kept so many cores busy.
func (g *governor) next(cores float64) int {
	switch needed := int(cores/saturated) + 1; {
	case needed > g.threads:
		g.threads, g.calm = min(2*g.threads, g.most), 0
	case needed == g.threads:
		g.calm = 0
	case g.calm < calmIntervals:
		g.calm++
	default:
		g.threads, g.calm = max(needed, g.threads/2), 0
	}
	return g.threads
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
