package main

import (
	"crypto/tls"
	"crypto/x509"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/config"
	"writegate/internal/engine"
	"writegate/internal/operator/control"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

// printed picks the value after a label out of what init or serve printed.
func printed(t *testing.T, output, label string) string {
	t.Helper()
	match := regexp.MustCompile(`(?m)^` + label + ` +(\S+)$`).FindStringSubmatch(output)
	require.NotNil(t, match, "no %s in:\n%s", label, output)
	return match[1]
}

func freeAddress(t *testing.T) string {
	port, release, err := testdb.ReservePort()
	require.NoError(t, err)
	t.Cleanup(release)
	return testdb.Loopback(port)
}

// freeAddresses are flags that keep a proxy off the default ports, which are not this test's.
func freeAddresses(t *testing.T) []string {
	return []string{"--listen", freeAddress(t), "--console-listen", freeAddress(t), "--metrics-listen", freeAddress(t)}
}

func (u user) quickStart(t *testing.T, db *testdb.DB) *lab.Program {
	proxy := lab.Spawn(t, u.command(t, append([]string{"serve", "--upstream", db.URL, "--name", "shop"}, freeAddresses(t)...)...))
	lab.Until(t, "the proxy's secrets", func() bool { return proxy.Done() || strings.Contains(proxy.Stdout.String(), "writegate watch") })
	require.False(t, proxy.Done(), proxy.Stderr.String())
	return proxy
}

func stop(t *testing.T, program *lab.Program) {
	require.NoError(t, program.Cmd.Process.Signal(syscall.SIGINT))
	program.Succeeds(t)
}

func TestServeWithoutAConfig(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		u, db := newUser(t), testdb.New(t, dialect)
		assert.Contains(t, u.fails(t, "status"), "none is running")
		proxy := u.quickStart(t, db)
		output := proxy.Stdout.String()
		token := printed(t, output, "Operator's token")
		agent := lab.Connect(t, printed(t, output, "Agent's DSN"))
		assert.Equal(t, "0", agent.Value(t, "SELECT count(*) FROM notes"))
		agent.Go("DELETE FROM notes").Denied(t, engine.Locked)
		lab.Output(t, with(u.command(t, "unlock", "shop", "--yes"), "WRITEGATE_TOKEN="+token))
		assert.False(t, decode[[]control.Connection](t, u.run(t, "status", "--json"))[0].Locked)
		assert.NotContains(t, proxy.Stderr.String(), token)

		other := u.quickStart(t, testdb.New(t, dialect))
		assert.Contains(t, u.fails(t, "lock", "--all"), "2 proxies are running")
		stop(t, proxy)
		assert.True(t, decode[[]control.Connection](t, u.run(t, "status", "--json"))[0].Locked, "another database's lock")
		stop(t, other)

		u.quickStart(t, db)
		assert.True(t, decode[[]control.Connection](t, u.run(t, "status", "--json"))[0].Locked, "a lock lifted in an earlier run")
		assert.Contains(t, u.run(t, "activity"), "DELETE FROM notes")
	})
}

func TestTakenPortIsAvoided(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	first, second, free := taken.Addr().String(), taken.Addr().String(), freeAddress(t)
	kept := free
	avoidTaken(&first, &second, &kept)
	assert.Equal(t, free, kept)
	assert.NotContains(t, []string{first, second}, taken.Addr().String())
	assert.NotEqual(t, first, second)
}

func TestInitThenCheckThenServe(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		u, db := newUser(t), testdb.New(t, dialect)
		assert.Contains(t, u.fails(t, "serve"), "writegate init")
		output := u.run(t, append([]string{"init"}, freeAddresses(t)...)...)
		token, file := printed(t, output, "Operator's token"), filepath.Join(u.home, localConfig)
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.NotContains(t, string(text), token)
		info, err := os.Stat(file)
		require.NoError(t, err)
		assert.Equal(t, fs.FileMode(0o600), info.Mode())
		assert.Contains(t, u.fails(t, "init"), "exists already")

		assert.Contains(t, lab.Spawn(t, with(u.command(t, "check"), "DATABASE_URL=")).Fails(t), "line")
		report := lab.Output(t, with(u.command(t, "check"), "DATABASE_URL="+db.URL))
		assert.Contains(t, report, "guard can be set")
		assert.Contains(t, report, "warning  db: ")

		lab.Spawn(t, with(u.command(t, "serve"), "DATABASE_URL="+db.URL))
		lab.Until(t, "the proxy", func() bool { return answers(filepath.Join(u.home, "state", "control.sock")) })
		assert.Contains(t, lab.Output(t, with(u.command(t, "unlock", "db", "--yes"), "WRITEGATE_TOKEN="+token)), "db is unlocked")
	})
}

func TestCheckNamesEachFault(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.Stop(t)
	require.NoError(t, os.WriteFile(filepath.Join(p.StateDir, "access.json"), []byte("{oops"), 0o600))
	require.NoError(t, p.Configure(lab.Set("connections.shop.upstream", "postgres://u:hunter2@"+freeAddress(t)+"/shop")))
	check := lab.Spawn(t, p.Command(t, "check"))
	assert.Contains(t, check.Fails(t), "2 checks failed")
	assert.Contains(t, check.Stdout.String(), "failed   access.json: ")
	assert.Contains(t, check.Stdout.String(), "connection refused")
	assert.NotContains(t, check.Stdout.String(), "hunter2")
}

func TestSecondProxyLeavesTheFirstsSocketAlone(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	assert.Contains(t, p.Fails(t, "serve", "--config", p.ConfigFile), "already using")
	assert.Contains(t, p.Run(t, "status"), "locked")
	p.Kill()
	assert.Contains(t, p.Fails(t, "lock", "--all"), "Is 'writegate serve' running?")
	require.NoError(t, p.Launch())
	assert.Contains(t, p.Run(t, "status"), "locked")
}

func TestBadReloadLeavesTheOldConfig(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.Reload(t, lab.Set("agnets", "x"))
	assert.Regexp(t, "reload failed.*agnets", p.Process.Log())
	assert.Equal(t, "1", p.Connect(t).Value(t, "SELECT 1"))
}

func TestConsoleHasTLSOffLoopback(t *testing.T) {
	t.Parallel()
	address := freeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	p := lab.Start(t, classify.Postgres, lab.Set("console_listen", "0.0.0.0:"+port))
	certificate, err := os.ReadFile(filepath.Join(p.StateDir, config.CertFile))
	require.NoError(t, err)
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(certificate))
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	for scheme, status := range map[string]int{"https://": http.StatusOK, "http://": http.StatusBadRequest} {
		response, err := client.Get(scheme + address)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, status, response.StatusCode, scheme)
	}
}
