package main

import "github.com/KimMachineGun/automemlimit/memlimit"

const (
	// heapShare leaves the rest of a memory cap to the parser and the store, which allocate outside Go.
	heapShare = 0.65
	// assumedCap stands where no cgroup sets one.
	assumedCap = 1 << 30
)

// limitMemory has the garbage collector work harder as the process nears its cap, unless GOMEMLIMIT is set.
func limitMemory() error {
	_, err := memlimit.SetGoMemLimitWithOpts(
		memlimit.WithRatio(heapShare),
		memlimit.WithProvider(memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.Limit(assumedCap))),
	)
	return err
}
