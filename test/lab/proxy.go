package lab

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/testdb"
)

// Proxy is `writegate serve` in front of one database.
type Proxy struct {
	DB *testdb.DB
	// Addr is the listener of the connection "shop".
	Addr, ConsoleAddr, MetricsAddr string
	// Dir holds ConfigFile, StateDir and the process's output.
	Dir, ConfigFile, StateDir string
	// Socket is the control socket's path.
	Socket string
	// Env is added to the environment at each start.
	Env []string
	// Wrapper, if set, is a command that is given the command line to exec at each start.
	Wrapper []string
	// Process is the running proxy, or the last one. Its Log covers every start.
	Process *testdb.Process

	binary  string
	latest  atomic.Pointer[testdb.Process] // Process, for other goroutines
	config  section
	control *http.Client
	cleanup []func()
}

// Prepare reserves a proxy's ports and writes its config. The caller must close it.
func Prepare(binary string, db *testdb.DB, options ...Option) (*Proxy, error) {
	dir, remove, err := testdb.TempDir()
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		DB: db, Dir: dir, ConfigFile: filepath.Join(dir, "writegate.yaml"), StateDir: filepath.Join(dir, "state"),
		Socket: filepath.Join(dir, "state", "control.sock"), binary: binary, cleanup: []func(){remove},
	}
	p.control = &http.Client{Timeout: Patience, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", p.Socket)
		},
	}}
	for _, addr := range []*string{&p.Addr, &p.ConsoleAddr, &p.MetricsAddr} {
		port, release, err := testdb.ReservePort()
		if err != nil {
			p.Close()
			return nil, err
		}
		*addr, p.cleanup = testdb.Loopback(port), append(p.cleanup, release)
	}
	p.config = p.defaults()
	if err := p.Configure(options...); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Launch starts the process, and waits until it listens.
func (p *Proxy) Launch() error {
	if err := p.Begin(); err != nil {
		return err
	}
	return p.Process.AwaitListener(p.Addr)
}

// Begin is Launch without the wait.
func (p *Proxy) Begin() (err error) {
	args := slices.Concat(p.Wrapper, []string{p.binary, "serve", "--config", p.ConfigFile})
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = p.Dir, append(environment(), p.Env...)
	p.Process, err = testdb.StartProcess(cmd, filepath.Join(p.Dir, "log"), syscall.SIGKILL)
	p.latest.Store(p.Process)
	return err
}

// Kill ends the process as a crash would.
func (p *Proxy) Kill() { p.Process.End(syscall.SIGKILL) }

// Close kills the process and deletes its files.
func (p *Proxy) Close() {
	if p.Process != nil {
		p.Kill()
	}
	for _, step := range p.cleanup {
		step()
	}
}

// environment leaves out the developer's own settings for writegate and the database clients. Without
// the GORACE setting every command of a race build would pause for a second before it exits.
func environment() []string {
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "WRITEGATE_") || strings.HasPrefix(variable, "PG") || strings.HasPrefix(variable, "MYSQL_")
	})
	return append(inherited, "GORACE=atexit_sleep_ms=0")
}

// patient lengthens the limits that a loaded machine could reach by itself. A test of one sets its own.
var patient = []Option{Set("approvals.hold", "10m"), Set("approvals.impact_timeout", "1m"), Set("approvals.timeout_holding_locks", "10m")}

// Start runs a locked proxy on a fresh database until the test ends. The test fails if the proxy
// then does not shut down cleanly, or has logged a data race or a panic.
func Start(t testing.TB, dialect classify.Dialect, options ...Option) *Proxy {
	t.Helper()
	return StartOn(t, testdb.New(t, dialect), options...)
}

// StartOn is Start for a database that the test has prepared.
func StartOn(t testing.TB, db *testdb.DB, options ...Option) *Proxy {
	t.Helper()
	p, err := Prepare(Binary(t), db, slices.Concat(patient, options)...)
	require.NoError(t, err)
	owners.Store(p, t.Name())
	t.Cleanup(func() {
		owners.Delete(p)
		defer p.Close()
		if p.Process != nil {
			p.inspect(t)
		}
	})
	require.NoError(t, p.Launch())
	return p
}

// owners maps each proxy from StartOn to the name of the test that started it.
var owners sync.Map

// proxyDied reports whether a proxy of the test, or of a test above it, has ended by itself.
func proxyDied(t testing.TB) bool {
	for p, owner := range owners.Range {
		process := p.(*Proxy).latest.Load()
		if process != nil && process.Died() && strings.HasPrefix(t.Name()+"/", owner.(string)+"/") {
			return true
		}
	}
	return false
}

var crash = regexp.MustCompile(`WARNING: DATA RACE|goroutine \d+ .*\[running\]|(?m:^(panic|fatal error): )`)

func (p *Proxy) inspect(t testing.TB) {
	select {
	case <-p.Process.Exited():
	default:
		assert.Equal(t, "exit status 0", p.Process.End(syscall.SIGTERM).String(), "the proxy's shutdown")
	}
	log := p.Process.Log()
	assert.Empty(t, crash.FindString(log), "the proxy's log shows a race or a panic")
	if t.Failed() {
		t.Logf("the proxy's log:\n%s", log[max(0, len(log)-16<<10):])
	}
}

// Stop shuts the proxy down with SIGTERM. Launch starts it again.
func (p *Proxy) Stop(t testing.TB) {
	t.Helper()
	require.Equal(t, "exit status 0", p.Process.End(syscall.SIGTERM).String())
}

// Reload rewrites the config with the options added, and hangs up.
func (p *Proxy) Reload(t testing.TB, options ...Option) {
	t.Helper()
	require.NoError(t, p.Configure(options...))
	p.Hangup(t)
}

// Hangup sends SIGHUP, and waits until the proxy logs how the reload went.
func (p *Proxy) Hangup(t testing.TB) {
	t.Helper()
	before := len(p.Process.Log())
	require.NoError(t, p.Process.Signal(syscall.SIGHUP))
	Until(t, "the reload", func() bool { return strings.Contains(p.Process.Log()[before:], "reload") })
}

// URL is how an agent reaches the database through the proxy.
func (p *Proxy) URL(agent string) string {
	return testdb.URL(p.DB.Dialect, agent, Password, p.Addr, p.DB.Name)
}

// Notes reads the bodies in the table notes, oldest first, straight from the database.
func (p *Proxy) Notes(t testing.TB) []string {
	t.Helper()
	return p.DB.Column(t, "SELECT body FROM notes ORDER BY id")
}

// Metric sums the series of a metric that carry all the labels, each given as `name="value"`.
func (p *Proxy) Metric(t testing.TB, name string, labels ...string) float64 {
	t.Helper()
	var sum float64
	for line := range strings.Lines(string(get(t, http.DefaultClient, "http://"+p.MetricsAddr+"/metrics"))) {
		series := line[:max(0, strings.LastIndexByte(line, ' '))]
		metric, found, _ := strings.Cut(series, "{")
		if metric != name || slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(found, label) }) {
			continue
		}
		var value float64
		_, err := fmt.Sscan(line[len(series):], &value)
		require.NoError(t, err, line)
		sum += value
	}
	return sum
}
