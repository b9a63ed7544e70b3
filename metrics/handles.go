package metrics

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"writegate/classify"
	"writegate/internal/activity"
)

// Connection holds one connection's series, so that counting looks nothing up.
type Connection struct {
	// BytesIn and BytesOut count from and to clients.
	BytesIn, BytesOut      prometheus.Counter
	CacheHits, CacheMisses prometheus.Counter
	LoginFailures          prometheus.Counter
	UpstreamErrors         prometheus.Counter
	NotificationFailures   prometheus.Counter

	name     string
	requests *prometheus.CounterVec
	wait     prometheus.Observer
	// duration is indexed by kind.
	duration []prometheus.Observer
}

// Connection resolves a configured connection's series.
func (m *Metrics) Connection(name string) *Connection {
	c := &Connection{
		BytesIn: m.bytes.WithLabelValues(name, "in"), BytesOut: m.bytes.WithLabelValues(name, "out"),
		CacheHits: m.cache.WithLabelValues(name, "hit"), CacheMisses: m.cache.WithLabelValues(name, "miss"),
		LoginFailures:        m.logins.WithLabelValues(name),
		UpstreamErrors:       m.upstream.WithLabelValues(name),
		NotificationFailures: m.notifications.WithLabelValues(name),
		name:                 name, requests: m.requests, wait: m.wait.WithLabelValues(name),
	}
	for _, kind := range classify.Kinds() {
		c.duration = append(c.duration, m.duration.WithLabelValues(name, kind.String()))
	}
	return c
}

// Waited records how long a card was pending.
func (c *Connection) Waited(d time.Duration) { c.wait.Observe(d.Seconds()) }

// endings are the statuses that a request is counted with, commonest first.
var endings = [...]activity.Status{
	activity.Succeeded, activity.Failed, activity.Unknown,
	activity.Refused, activity.Rejected, activity.Expired, activity.Withdrawn,
}

// Agent holds the series of one agent on one connection.
type Agent struct {
	*Connection
	// counts is indexed by kind.
	counts [][len(endings)]prometheus.Counter
}

// Agent resolves a configured agent's series. Sessions may share the result.
func (c *Connection) Agent(name string) *Agent {
	a := &Agent{Connection: c, counts: make([][len(endings)]prometheus.Counter, len(classify.Kinds()))}
	for _, kind := range classify.Kinds() {
		for i, status := range endings {
			a.counts[kind][i] = c.requests.WithLabelValues(c.name, name, kind.String(), string(status))
		}
	}
	return a
}

// Denied counts a request that ended without reaching the database.
func (a *Agent) Denied(kind classify.Kind, status activity.Status) { a.count(kind, status) }

// Ran counts a request that reached the database, and records how long it took there.
func (a *Agent) Ran(kind classify.Kind, status activity.Status, took time.Duration) {
	a.count(kind, status)
	a.duration[kind].Observe(took.Seconds())
}

func (a *Agent) count(kind classify.Kind, status activity.Status) {
	if i := slices.Index(endings[:], status); i >= 0 {
		a.counts[kind][i].Inc()
	}
}
