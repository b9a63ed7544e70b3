// Package metrics holds the proxy's Prometheus collectors, and serves them beside /healthz and
// /readyz. Every series of its own carries a connection, and no label holds text that a client chose.
package metrics

import (
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const (
	prefix          = "writegate_"
	connectionLabel = "connection"
	agentLabel      = "agent"
)

// Metrics is one proxy's collectors. It is safe for concurrent use.
type Metrics struct {
	registry *prometheus.Registry
	vectors  []interface {
		DeletePartialMatch(prometheus.Labels) int
	}
	requests, bytes, cache, logins, upstream, notifications *prometheus.CounterVec
	duration, wait                                          *prometheus.HistogramVec

	mu         sync.Mutex
	configured map[string][]string
}

// New makes the collectors. state is called at each scrape, and gives every configured connection.
func New(state func() []State) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.requests = m.counter("requests_total", "Requests that have ended.", agentLabel, "kind", "status")
	m.bytes = m.counter("bytes_total", "Bytes received from clients (in) and sent to them (out).", "direction")
	m.cache = m.counter("classifier_cache_total", "Lookups in the cache of verdicts.", "result")
	m.logins = m.counter("login_failures_total", "Logins with a wrong name or password.")
	m.upstream = m.counter("upstream_errors_total", "Times that the database could not be reached, or was lost.")
	m.notifications = m.counter("notification_failures_total", "Notifications that were dropped or given up on.")
	m.duration = m.histogram("request_duration_seconds", "How long requests ran, without any wait for approval.",
		[]float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300}, "kind")
	m.wait = m.histogram("approval_wait_seconds", "How long cards waited, however they ended.",
		[]float64{1, 2.5, 5, 10, 20, 30, 60, 120, 180, 300, 600, 1800})
	m.registry.MustRegister(stateCollector(state), collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

func (m *Metrics) counter(name, help string, labels ...string) *prometheus.CounterVec {
	vector := prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, withConnection(labels))
	m.registry.MustRegister(vector)
	m.vectors = append(m.vectors, vector)
	return vector
}

func (m *Metrics) histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	vector := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: buckets}, withConnection(labels))
	m.registry.MustRegister(vector)
	m.vectors = append(m.vectors, vector)
	return vector
}

func withConnection(labels []string) []string { return append([]string{connectionLabel}, labels...) }

// Configure takes each connection's agents, at the start and at each reload. Their series start at
// zero, since a rate would miss the first event of a series that appears with it. Others are removed.
func (m *Metrics) Configure(agents map[string][]string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for connection, before := range m.configured {
		now, kept := agents[connection]
		if !kept {
			m.forget(prometheus.Labels{connectionLabel: connection})
		}
		for _, agent := range before {
			if !slices.Contains(now, agent) {
				m.forget(prometheus.Labels{connectionLabel: connection, agentLabel: agent})
			}
		}
	}
	m.configured = agents
	for connection, names := range agents {
		handle := m.Connection(connection)
		for _, agent := range names {
			handle.Agent(agent)
		}
	}
}

func (m *Metrics) forget(labels prometheus.Labels) {
	for _, vector := range m.vectors {
		vector.DeletePartialMatch(labels)
	}
}

// Handler serves /metrics, /healthz and /readyz. An error from ready is shown to whoever asks.
func (m *Metrics) Handler(ready func() error) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /healthz", probe(func() error { return nil }))
	mux.Handle("GET /readyz", probe(ready))
	return mux
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}
