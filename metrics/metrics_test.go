package metrics

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
)

func fetch(t *testing.T, m *Metrics, path string, ready error) (status int, body string) {
	response := httptest.NewRecorder()
	m.Handler(func() error { return ready }).ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
	return response.Code, response.Body.String()
}

// scrape gives the proxy's own series, without their prefix.
func scrape(t *testing.T, m *Metrics) (series []string) {
	_, body := fetch(t, m, "/metrics", nil)
	for line := range strings.Lines(body) {
		if rest, own := strings.CutPrefix(strings.TrimSpace(line), prefix); own {
			require.Contains(t, rest, `connection="`)
			series = append(series, rest)
		}
	}
	return series
}

func noState() []State { return nil }

func TestSeriesStartAtZeroAndCount(t *testing.T) {
	m := New(noState)
	m.Configure(map[string][]string{"shop": {"coder"}})
	assert.Subset(t, scrape(t, m), []string{
		`requests_total{agent="coder",connection="shop",kind="edit",status="refused"} 0`,
		`approval_wait_seconds_count{connection="shop"} 0`, `upstream_errors_total{connection="shop"} 0`,
	})

	a := m.Connection("shop").Agent("coder")
	a.Ran(classify.Read, activity.Succeeded, 250*time.Millisecond)
	a.Denied(classify.Edit, activity.Refused)
	a.Waited(3 * time.Second)
	a.BytesOut.Add(42)
	assert.Subset(t, scrape(t, m), []string{
		`requests_total{agent="coder",connection="shop",kind="read",status="succeeded"} 1`,
		`requests_total{agent="coder",connection="shop",kind="edit",status="refused"} 1`,
		`request_duration_seconds_sum{connection="shop",kind="read"} 0.25`,
		`request_duration_seconds_count{connection="shop",kind="edit"} 0`,
		`approval_wait_seconds_sum{connection="shop"} 3`, `bytes_total{connection="shop",direction="out"} 42`,
	})
	assert.Zero(t, testing.AllocsPerRun(100, func() { a.Ran(classify.Read, activity.Succeeded, time.Millisecond) }))
}

func TestReloadKeepsCountsAndDropsWhatIsGone(t *testing.T) {
	m := New(noState)
	m.Configure(map[string][]string{"shop": {"coder", "gone"}, "gone": {"coder"}})
	m.Connection("shop").Agent("coder").Denied(classify.Edit, activity.Expired)
	m.Configure(map[string][]string{"shop": {"coder"}})
	series := scrape(t, m)
	assert.Contains(t, series, `requests_total{agent="coder",connection="shop",kind="edit",status="expired"} 1`)
	assert.NotContains(t, strings.Join(series, "\n"), "gone")
}

func TestGaugesAreReadAtEachScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		state := State{Connection: "shop", Locked: true, Sessions: map[string]int{"coder": 2}, UpstreamUp: true}
		m := New(func() []State { return []State{state} })
		assert.Subset(t, scrape(t, m), []string{
			`locked{connection="shop"} 1`, `relock_seconds{connection="shop"} 0`, `sessions{agent="coder",connection="shop"} 2`,
			`upstream_up{connection="shop"} 1`, `approval_oldest_seconds{connection="shop"} 0`,
		})
		state = State{Connection: "shop", Until: new(time.Now().Add(time.Minute)), Pending: 1, OldestPending: time.Now(), LogFailing: true}
		time.Sleep(10 * time.Second)
		assert.Subset(t, scrape(t, m), []string{
			`locked{connection="shop"} 0`, `relock_seconds{connection="shop"} 50`, `approvals_pending{connection="shop"} 1`,
			`approval_oldest_seconds{connection="shop"} 10`, `log_failing{connection="shop"} 1`,
		})
		state.Until = nil
		assert.Contains(t, scrape(t, m), `relock_seconds{connection="shop"} +Inf`)
	})
}

func TestNamesFollowPrometheusConventions(t *testing.T) {
	m := New(func() []State { return []State{{Connection: "shop"}} })
	m.Configure(map[string][]string{"shop": {"coder"}})
	_, body := fetch(t, m, "/metrics", nil)
	problems, err := promlint.New(strings.NewReader(body)).Lint()
	require.NoError(t, err)
	assert.Empty(t, problems)
	assert.Contains(t, body, "go_goroutines")
}

func TestProbes(t *testing.T) {
	m, full := New(noState), errors.New("the disk is full")
	status, _ := fetch(t, m, "/healthz", full)
	assert.Equal(t, http.StatusOK, status)
	status, _ = fetch(t, m, "/readyz", nil)
	assert.Equal(t, http.StatusOK, status)
	status, body := fetch(t, m, "/readyz", full)
	assert.Equal(t, http.StatusServiceUnavailable, status)
	assert.Contains(t, body, full.Error())
}

func BenchmarkCountARead(b *testing.B) {
	a := New(noState).Connection("shop").Agent("coder")
	for b.Loop() {
		a.Ran(classify.Read, activity.Succeeded, 300*time.Microsecond)
	}
}
