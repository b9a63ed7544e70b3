package deploy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

// deployText reads a file, named from the top of the checkout.
func deployText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../..", path))
	require.NoError(t, err)
	return string(text)
}

func TestDeployAlertRulesPassTheirTests(t *testing.T) {
	t.Parallel()
	for _, args := range []string{
		"check rules prometheus/rules.yml", "test rules prometheus/rules_test.yml", "check config --syntax-only compose/prometheus.yml",
	} {
		cmd := lab.Command(t, "promtool", strings.Fields(args)...)
		cmd.Dir = "../../deploy"
		assert.Contains(t, lab.Output(t, cmd), "SUCCESS")
	}
	tests := deployText(t, "deploy/prometheus/rules_test.yml")
	manual := deployText(t, "docs/metrics.md")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(deployText(t, "deploy/prometheus/rules.yml"), -1) {
		assert.Contains(t, tests, "alertname: "+alert[1])
		assert.Contains(t, manual, alert[1])
	}
}

// startPrometheus scrapes the proxy until the test ends. The result gives a query's values.
func startPrometheus(t *testing.T, p *lab.Proxy) func(query string) []string {
	t.Helper()
	dir, addr := t.TempDir(), testdb.FreeAddr(t)
	config := fmt.Sprintf("scrape_configs: [{job_name: writegate, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", p.MetricsAddr)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	cmd := exec.Command(testdb.Program(t, "prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+addr)
	cmd.Dir = dir
	process, err := testdb.StartProcess(cmd, filepath.Join(dir, "log"), syscall.SIGKILL)
	require.NoError(t, err)
	t.Cleanup(func() { process.End(syscall.SIGKILL) })
	lab.Until(t, "Prometheus", func() bool { return strings.Contains(process.Log(), "Server is ready") })

	return func(query string) (values []string) {
		response, err := http.PostForm("http://"+addr+"/api/v1/query", url.Values{"query": {query}})
		require.NoError(t, err)
		defer response.Body.Close()
		var answer struct {
			Error string
			Data  struct{ Result []struct{ Value [2]any } }
		}
		require.NoError(t, json.NewDecoder(response.Body).Decode(&answer))
		require.Empty(t, answer.Error, query)
		for _, series := range answer.Data.Result {
			if value := fmt.Sprint(series.Value[1]); value != "NaN" {
				values = append(values, value)
			}
		}
		return values
	}
}

func TestDeployDashboardAndRulesReadTheRunningProxy(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	query := startPrometheus(t, p)
	lab.Until(t, "the first scrape", func() bool { return len(query("writegate_locked")) > 0 })

	agent := p.Connect(t)
	for range 20 {
		agent.Value(t, "SELECT count(*) FROM orders")
	}
	agent.Go("DELETE FROM notes").Denied(t, engine.Locked)
	p.Unlock(t)
	write := agent.Go("INSERT INTO notes (body) VALUES ('counted')")
	p.Approve(t, p.Card(t).ID)
	write.Succeeds(t)
	agent.Go("DROP TABLE notes")
	lab.Until(t, "a scrape after the traffic", func() bool {
		return len(query(`writegate_approvals_pending == 1 and on () writegate_requests_total{kind="edit", status="succeeded"} == 1`)) > 0
	})

	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(deployText(t, "deploy/grafana/dashboard.json")), &dashboard))
	require.NotEmpty(t, dashboard.Panels)
	variables := strings.NewReplacer("$connection", lab.Connection, "$__rate_interval", "5m")
	shown := map[string][]string{}
	for _, panel := range dashboard.Panels {
		require.NotEmpty(t, panel.Targets, panel.Title)
		for _, target := range panel.Targets {
			shown[panel.Title] = query(variables.Replace(target.Expr))
			assert.NotEmpty(t, shown[panel.Title], "%s: %s", panel.Title, target.Expr)
		}
	}
	assert.Equal(t, []string{"0"}, shown["Lock"])
	assert.Equal(t, []string{"1"}, shown["Pending cards"])
	assert.Equal(t, []string{"1"}, shown["Database"])

	name := regexp.MustCompile(`writegate_\w+`)
	for _, metric := range name.FindAllString(deployText(t, "deploy/prometheus/rules.yml"), -1) {
		assert.NotEmpty(t, query(metric), "a rule reads %s", metric)
	}
	documented := strings.Join(name.FindAllString(deployText(t, "docs/metrics.md"), -1), "|")
	assert.Empty(t, query(`{__name__=~"writegate_.*", __name__!~"(`+documented+`)(_bucket|_sum|_count)?"}`), "metrics that the manual lacks")
}
