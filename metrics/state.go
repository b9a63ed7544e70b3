package metrics

import (
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// State is one connection at the moment of a scrape.
type State struct {
	Connection string
	Locked     bool
	// Until is when the lock comes back, or nil.
	Until *time.Time
	// Problem says that access.json is missing, unreadable or malformed.
	Problem bool
	// Sessions counts open sessions by agent. It has a key for each agent that may use the connection.
	Sessions map[string]int
	// Grants counts what single agents have been granted.
	Grants  map[Grant]int
	Pending int
	// OldestPending is when the oldest card arrived, or zero.
	OldestPending time.Time
	UpstreamUp    bool
	LogFailing    bool
	DroppedReads  uint64
}

// Grant is an agent and a kind of grant.
type Grant struct{ Agent, Kind string }

var (
	sessions = describe("sessions", "Open sessions.", agentLabel)
	grants   = describe("grants", "What one agent is allowed now: a lock lifted for it alone, approved plans, or approved sessions.", agentLabel, "grant")
)

var perConnection = []struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value func(*State) float64
}{
	{describe("locked", "1 while the connection is locked."),
		prometheus.GaugeValue, func(s *State) float64 { return flag(s.Locked) }},
	{describe("relock_seconds", "Time until the lock comes back: 0 while locked, +Inf with no deadline."),
		prometheus.GaugeValue, (*State).relockSeconds},
	{describe("access_file_failing", "1 while access.json cannot be used, which locks the connection."),
		prometheus.GaugeValue, func(s *State) float64 { return flag(s.Problem) }},
	{describe("approvals_pending", "Cards that wait for a decision."),
		prometheus.GaugeValue, func(s *State) float64 { return float64(s.Pending) }},
	{describe("approval_oldest_seconds", "How long the oldest card has waited, or 0."),
		prometheus.GaugeValue, (*State).oldestSeconds},
	{describe("upstream_up", "1 if the database answered when it was last tried."),
		prometheus.GaugeValue, func(s *State) float64 { return flag(s.UpstreamUp) }},
	{describe("log_failing", "1 while the activity log cannot be written, so that writes are refused."),
		prometheus.GaugeValue, func(s *State) float64 { return flag(s.LogFailing) }},
	{describe("log_dropped_reads_total", "Reads that ran and could not be recorded."),
		prometheus.CounterValue, func(s *State) float64 { return float64(s.DroppedReads) }},
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(prefix+name, help, withConnection(labels), nil)
}

func flag(on bool) float64 {
	if on {
		return 1
	}
	return 0
}

func (s *State) relockSeconds() float64 {
	switch {
	case s.Locked:
		return 0
	case s.Until == nil:
		return math.Inf(1)
	}
	return max(time.Until(*s.Until).Seconds(), 0)
}

func (s *State) oldestSeconds() float64 {
	if s.OldestPending.IsZero() {
		return 0
	}
	return time.Since(s.OldestPending).Seconds()
}

// stateCollector asks at each scrape, so that a gauge cannot drift from what it reports.
type stateCollector func() []State

func (stateCollector) Describe(out chan<- *prometheus.Desc) {
	out <- sessions
	out <- grants
	for _, m := range perConnection {
		out <- m.desc
	}
}

func (states stateCollector) Collect(out chan<- prometheus.Metric) {
	for _, s := range states() {
		for _, m := range perConnection {
			out <- prometheus.MustNewConstMetric(m.desc, m.kind, m.value(&s), s.Connection)
		}
		for grant, count := range s.Grants {
			out <- prometheus.MustNewConstMetric(grants, prometheus.GaugeValue, float64(count), s.Connection, grant.Agent, grant.Kind)
		}
		for agent, count := range s.Sessions {
			out <- prometheus.MustNewConstMetric(sessions, prometheus.GaugeValue, float64(count), s.Connection, agent)
		}
	}
}
