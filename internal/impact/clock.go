package impact

import (
	"context"
	"time"
)

// graceTime is the limit on all that follows once the counting time is up: estimates, mostly.
const graceTime = time.Second

// clock divides a job's time into the counting time and a short grace after it.
type clock struct {
	parent, counting, grace context.Context
	cancels                 []context.CancelFunc
}

func startClock(ctx context.Context, limit time.Duration) clock {
	counting, cancel := context.WithTimeout(ctx, limit)
	return clock{parent: ctx, counting: counting, cancels: []context.CancelFunc{cancel}}
}

// current is the counting time while it lasts, and then the grace.
func (c *clock) current() context.Context {
	if c.counting.Err() == nil {
		return c.counting
	}
	if c.grace == nil {
		grace, cancel := context.WithTimeout(c.parent, graceTime)
		c.grace, c.cancels = grace, append(c.cancels, cancel)
	}
	return c.grace
}

func (c *clock) stop() {
	for _, cancel := range c.cancels {
		cancel()
	}
}
