package gate

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/locks"
)

const (
	// Health is judged by the last login. That may be as old as half the time since an agent was last
	// connected, within these limits, so that monitoring lets an unused database sleep.
	minHealthAge, maxHealthAge = 2 * time.Second, time.Hour
	// probeWait is how long an answer waits for the database. A slower probe counts for later answers.
	probeWait = time.Second
)

// Health says whether a connection's database can be used.
type Health struct {
	// Problem says which accounts cannot use the database, and why. It is empty if all can.
	Problem string
	// Serving says that at least one account can.
	Serving bool
}

// probe is an account's latest login made only to learn its health.
type probe struct {
	mu      sync.Mutex
	started time.Time
	// running is nil, or ends with the probe.
	running context.Context
}

// Health logs in with each account whose last login is too old to go by.
func (c *Connection) Health() (health Health) {
	all := c.accounts.Load().all
	var probing sync.WaitGroup
	for _, a := range all {
		probing.Go(a.probeIfDue)
	}
	probing.Wait()
	var problems []string
	for _, a := range all {
		if err := a.failure(); err != nil {
			cause := strings.Join(strings.Fields(err.Error()), " ")
			problems = append(problems, fmt.Sprintf("the database cannot be used as %s: %s", a.upstream.User, cause))
		} else {
			health.Serving = true
		}
	}
	health.Problem = strings.Join(problems, "; ")
	return health
}

func (a *account) failure() error {
	if _, err := a.upstream.Logins.Last(); err != nil {
		return err
	}
	return a.catalog.Load().Failure()
}

func (a *account) probeIfDue() {
	run, p := a.catalog.Load(), &a.probe
	age := minHealthAge
	if a.failure() == nil {
		age = min(max(minHealthAge, run.Idle()/2), maxHealthAge)
	}
	last, _ := a.upstream.Logins.Last()
	p.mu.Lock()
	if time.Since(last) > age && time.Since(p.started) > age && (p.running == nil || p.running.Err() != nil) {
		ctx, done := context.WithTimeout(a.connection.gate.ctx, 2*refreshTime)
		p.started, p.running = time.Now(), ctx
		go func() {
			defer done()
			run.Probe(ctx)
		}()
	}
	started, running := p.started, p.running
	p.mu.Unlock()
	if running == nil {
		return
	}
	select {
	case <-running.Done():
	case <-time.After(time.Until(started.Add(probeWait))):
	}
}

var standbyDenials = map[classify.Dialect]*engine.Denial{
	classify.Postgres: engine.Deny(engine.Locked, "the database is a read-only standby, so no write can run on it, even if approved; "+
		"use a connection to the primary"),
	classify.MySQL: engine.Deny(engine.Locked, "the database server is read-only (read_only is on, as on a replica), so no write can run on it, "+
		"even if approved; use a connection to the primary"),
}

// onStandby reports whether the session's server takes no writes. It asks the server again before a
// refusal and before a likely card. A write that runs at once gets the server's own answer.
func (a *admission) onStandby() bool {
	cache := a.session.catalog()
	if cache.Standby() || a.access.Mode == locks.Supervised {
		ctx, done := context.WithTimeout(a.session.gate().ctx, probeWait)
		defer done()
		cache.AskStandby(ctx)
	}
	return cache.Standby()
}
