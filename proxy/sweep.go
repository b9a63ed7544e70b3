package proxy

import (
	"context"
	"time"
)

// One timer watches every session, so that a query pays for none.
const (
	sweepInterval = 100 * time.Millisecond
	// slowInterval spaces the sweep's work that can wait.
	slowInterval = time.Second
)

func (s *Server) sweep(ctx context.Context) {
	// The store may be slow, and must not keep a deadline or a time limit waiting.
	s.sweeping.Go(func() { every(ctx, slowInterval, s.gate.Tend) })
	if s.gate.Cluster() != nil {
		s.sweeping.Go(func() { every(ctx, slowInterval, s.shareDatabases) })
	}
	var signalled time.Time
	moved := false
	every(ctx, sweepInterval, func() {
		now := time.Now()
		for _, c := range s.state.Load().connections {
			c.Review()
			moved = c.Inspect(now) || moved
		}
		// Other proxies do not say when their sessions change.
		if (moved || s.gate.Cluster() != nil) && now.Sub(signalled) >= slowInterval {
			s.changes.signal()
			moved, signalled = false, now
		}
	})
}

func every(ctx context.Context, interval time.Duration, work func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			work()
		}
	}
}
