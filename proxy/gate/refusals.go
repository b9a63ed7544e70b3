package gate

import (
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/store"
)

const (
	// refusalBytes is how much of an agent's refusals the permanent record takes in an hour.
	refusalBytes = 1 << 20
	// linkBytes is what the chain adds to an entry.
	linkBytes = 200
	// Refusals past that are counted on the permanent record every countInterval, and after quietCountInterval
	// once they have stopped.
	countInterval      = time.Minute
	quietCountInterval = 5 * time.Second
)

// refusals keeps each agent's allowance, so that none can fill the disk with what costs it nothing to send.
type refusals struct {
	mu      sync.Mutex
	byAgent map[string]*refusalAllowance
}

type refusalAllowance struct {
	bytes *rate.Limiter
	// uncounted has, by connection, the refusals in the rotated files that the permanent record has yet to count.
	uncounted       map[*Connection]int64
	latest, counted time.Time
}

// recordRefusal puts a refusal on the permanent record, or past the agent's allowance in the rotated files.
func (c *Connection) recordRefusal(record *approvals.Request) {
	g := c.gate
	record.Entry = abridged(record.Entry)
	encoded, _ := activity.Marshal(&record.Entry) // An entry always encodes.
	if g.refusals.allow(c, record.Agent, len(encoded)+linkBytes) {
		_ = g.recorder.put(record, store.Logged)
	} else {
		g.Trail.RecordRefusal(&record.Entry)
	}
}

func (r *refusals) allow(c *Connection, agent string, size int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	a := r.byAgent[agent]
	if a == nil {
		a = &refusalAllowance{bytes: rate.NewLimiter(rate.Limit(refusalBytes/time.Hour.Seconds()), refusalBytes), uncounted: map[*Connection]int64{}}
		r.byAgent[agent] = a
	}
	now := time.Now()
	if a.bytes.AllowN(now, size) {
		return true
	}
	a.latest = now
	a.uncounted[c]++
	return false
}

// countRefusals puts the counts that are due on the permanent record, or all of them if it is the last call.
func (g *Gate) countRefusals(last bool) {
	var counts []*approvals.Request
	g.refusals.mu.Lock()
	for agent, a := range g.refusals.byAgent {
		since := time.Since(a.counted)
		if due := last || since >= countInterval || since >= quietCountInterval && time.Since(a.latest) >= time.Second; !due {
			continue
		}
		for c, n := range a.uncounted {
			count := c.action("", "log", fmt.Sprintf("refusals of agent %s that are only in the rotated files, past its allowance: %d", agent, n))
			count.Agent, count.Rows, count.DecidedAt = agent, &n, nil
			counts, a.counted = append(counts, count), time.Now()
		}
		clear(a.uncounted)
	}
	g.refusals.mu.Unlock()
	for _, count := range counts {
		g.recorder.eventually(func() error { return g.recorder.put(count, store.Logged) })
	}
}
