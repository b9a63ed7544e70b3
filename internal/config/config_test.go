package config

import (
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"writegate/classify"
)

// sample gives the config that sets every key, with each of the pairs replaced once.
func sample(t testing.TB, pairs ...string) []byte {
	t.Setenv("SHOP_URL", "postgresql://gate:hunter2@localhost/shop")
	raw, err := os.ReadFile("testdata/full.yaml")
	require.NoError(t, err)
	text := string(raw)
	for i := 0; i < len(pairs); i += 2 {
		require.Contains(t, text, pairs[i])
		text = strings.Replace(text, pairs[i], pairs[i+1], 1)
	}
	return []byte(text)
}

func TestLoadReadsEveryKey(t *testing.T) {
	sample(t)
	c, err := Load("testdata/full.yaml")
	require.NoError(t, err)
	stateDir, err := filepath.Abs("testdata/state")
	require.NoError(t, err)
	none := map[string]string{}
	assert.Equal(t, &Config{
		StateDir: stateDir, ConsoleListen: "127.0.0.1:7878", MetricsListen: "127.0.0.1:9478", ConsoleURL: "https://gate.example.com",
		ShutdownGrace: 8 * time.Second,
		Connections: map[string]Connection{
			"shop": {
				Name: "shop", Listen: "127.0.0.1:6543", StatementTimeout: 30 * time.Second, MaxSessions: 7, MaxBlocking: 5 * time.Second,
				Upstream: Upstream{Dialect: classify.Postgres, Host: "localhost", Port: 5432, User: "gate", Password: "hunter2", Database: "shop", Params: none},
				Vouched:  classify.Vouched{Functions: []string{"my_report"}, Settings: []string{"app.tenant"}},
			},
			"blog": {
				Name: "blog", Listen: "0.0.0.0:6033", IdleTransactionTimeout: 10 * time.Minute, StatementTimeout: 5 * time.Minute, MaxBlocking: 5 * time.Second,
				Upstream: Upstream{Dialect: classify.MySQL, Host: "db.internal", Port: 3306, User: "gate", Password: "hunter2", Database: "blog", Params: none},
			},
		},
		Agents:    map[string]Agent{"coder": {"coder", "hunter2", []string{"shop", "blog"}, true, 0}},
		Operators: map[string]Operator{"ops": {TokenSHA256: HashToken("test")}},
		Approvals: Approvals{50 * time.Second, 2 * time.Minute, 20 * time.Second, time.Second, 3, new(int64(1000))},
		Activity:  Activity{CaptureRows: 4},
		Undo:      Undo{Keep: 24 * time.Hour, MaxRows: 500},
		Notify: []Receiver{
			{"notify[0]", Webhook, "https://hooks.example.com/hunter2", "hunter2-hmac", []Event{Held, Expired}, []string{"shop"}, true},
			{Name: "notify[1]", Format: Slack, URL: "https://slack.example.com/T0/hunter2"},
		},
	}, c)
}

func TestEmptySectionsKeepTheDefaults(t *testing.T) {
	c, err := Parse([]byte("state_dir: /s\nconsole_listen:\napprovals:\nnotify: []\n"+
		"connections: {a: {listen: ':1', upstream: 'postgres://u@h/d'}}"), "/")
	require.NoError(t, err)
	assert.Equal(t, Approvals{50 * time.Second, 30 * time.Minute, time.Minute, 2 * time.Second, 5, nil}, c.Approvals)
	assert.Empty(t, c.ConsoleListen+c.MetricsListen+c.ConsoleLink())
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := string(sample(t))
	want, err := Parse([]byte(clean), "/etc")
	require.NoError(t, err)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	t.Setenv("FROM_FILE", "hunter2\r\n")
	for name, text := range map[string]string{
		"BOM":               "\ufeff" + clean,
		"BOM and comment":   "\ufeff# note\n" + clean,
		"CRLF":              strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":            wide,
		"tabs after colons": strings.ReplaceAll(clean, ": ", ":\t"),
		"trailing blanks":   strings.ReplaceAll(clean, "\n", " \t\n"),
		"document markers":  "---\n" + clean + "---\n",
		"yes":               string(sample(t, "read_only: true", "read_only: Yes")),
		"quoted number":     string(sample(t, "max_sessions: 7", `max_sessions: "7"`)),
		"alias":             string(sample(t, "listen: 127.0.0.1:6543", "listen: &a 127.0.0.1:6543", "[my_report]", "[&f my_report]")),
		"variable's CRLF":   string(sample(t, "password: hunter2", "password: ${FROM_FILE}")),
	} {
		got, err := Parse([]byte(text), "/etc")
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestPasswordsStayAsTyped(t *testing.T) {
	t.Setenv("AWKWARD", `a: "b" #c ${HOME} $x`)
	for typed, want := range map[string]string{
		"0123": "0123", "1e3": "1e3", "0x1F": "0x1F", "1_000": "1_000", "true": "true", "2024-01-01": "2024-01-01", "1.50": "1.50",
		"pa$$word$HOME": "pa$$word$HOME", "p@ss#word": "p@ss#word", "'#a b'": "#a b", "'null'": "null",
		"${AWKWARD}": `a: "b" #c ${HOME} $x`,
	} {
		c, err := Parse(sample(t, "password: hunter2", "password: "+typed), "/")
		require.NoError(t, err, typed)
		assert.Equal(t, want, c.Agents["coder"].Password)
	}
}

func TestFaultsNameTheLineAndKeepSecrets(t *testing.T) {
	t.Setenv("BLANK", "")
	const password = "password: hunter2"
	for _, c := range [][3]string{
		{"read_only:", "readonly:", "line 22: agents.coder.readonly: unknown key; the keys here are accounts, connections, hold, password, read_only"},
		{"read_only: true", password, "line 22: agents.coder.password: is already set on line 20"},
		{"read_only:", "\u00a0read_only:", "line 22: agents.coder: has a non-breaking space; indent with plain ones"},
		{"read_only: true", "<<: {read_only: true}", "line 22: agents.coder: has a merge key, <<, which is not supported; write the keys out"},
		{"  blog:", "  shop:", "line 15: connections.shop: is already set on line 7"},
		{"  blog:", "  my blog:", "line 15: connections.my blog: a name has"},
		{"${SHOP_URL}", "${NO_SUCH_VARIABLE}", "line 9: connections.shop.upstream: the variable NO_SUCH_VARIABLE is not set"},
		{password, "password: ${BLANK}", "line 20: agents.coder.password: the variable BLANK is empty"},
		{password, "password: ${X:-hunter2}", "line 20: agents.coder.password: has a ${"},
		{password, "password: #hunter2", "line 20: agents.coder.password: has no value"},
		{password, "password: &hunter2", "line 20: agents.coder.password: has no value"},
		{password, "password: !hunter2", "line 20: agents.coder.password: starts with !"},
		{password, "password: *hunter2", "line 20: a value that starts with *"},
		{password, "password: @hunter2", "line 20: found character"},
		{password, "password: [hunter2]", "line 20: agents.coder.password: must be a single value"},
		{password, "password: “hunter2”", "line 20: agents.coder.password: starts with a curly quote"},
		{password, "password: hunter2\xe9", "save the file as UTF-8"},
		{password, "password: test", "line 20: agents.coder.password: is also the token of operator ops"},
		{"    " + password, "\t" + password, "line 20: indented with a tab"},
		{"    " + password, "\u00a0\u00a0" + password, "line 20: has a non-breaking"},
		{password, "password:\u00a0hunter2", "line 20: has a non-breaking"},
		{"state_dir", "```yaml\nstate_dir", "line 1: found character"},
		{"    " + password + "\n", "", "line 19: agents.coder: needs password"},
		{"agents:", "agents:\n  b: {password: a,hunter2, connections: []}", "line 19: agents.b: has a key with no value"},
		{"read_only: true", "read_only: maybe", "line 22: agents.coder.read_only: must be true or false"},
		{"read_only: true", "read_only:", "line 22: agents.coder.read_only: has no value"},
		{"[shop, blog]", "[shop, blag]", `line 21: agents.coder.connections[1]: there is no connection "blag"`},
		{"[shop, blog]", "shop", "line 21: agents.coder.connections: must be a list"},
		{"9F86D081", "hunter2", "line 25: operators.ops.token_sha256: must be the token's SHA-256"},
		{"operators:", "operators:\n  b: {token_sha256: " + HashToken("test") + "}", "line 26: operators.ops.token_sha256: is also the token of operator b"},
		{"operators:", "operators:\n  b: {token_sha256: " + HashToken("") + "}", "line 24: operators.b.token_sha256: is the hash of an empty token"},
		{"timeout: 2m", "timeout: 120", "line 27: approvals.timeout: must be a duration with its unit"},
		{"timeout: 2m", "timeout: 0s", "line 27: approvals.timeout: must be longer"},
		{"timeout: 30s", "timeout: -1s", "line 12: connections.shop.statement_timeout: must be a duration"},
		{"max_sessions: 7", "max_sessions: 0", "line 14: connections.shop.max_sessions: must be a whole number from 1"},
		{"max_rows: 1000", "max_rows: 1,000", "line 31: approvals.max_rows: must be a whole number"},
		{"0.0.0.0:6033", "6033", "line 16: connections.blog.listen: must be a host and a port"},
		{"0.0.0.0:6033", "0.0.0.0:6543", "line 16: connections.blog.listen: port 6543 is already taken on line 8"},
		{"0.0.0.0:6033", "localhost:9478", "line 16: connections.blog.listen: port 9478 is already taken on line 4"},
		{"db.internal", "localhost:6033", "line 17: connections.blog.upstream: is the proxy's own address"},
		{"mariadb://", "redis://", "line 17: connections.blog.upstream: the URL must start with"},
		{"state_dir: state", "state_dir: ~/state", "line 1: state_dir: ~ is not expanded"},
		{"state_dir: state\n", "", "line 1: needs state_dir"},
		{"allow_plaintext: false", "cert: c.pem", "line 5: tls: needs both cert and key"},
		{"allow_plaintext: false", "cert: c.pem, key: k.pem", "line 5: tls: cannot load the certificate and its key: open /etc/c.pem"},
		{"https://hooks", "http://hooks", "line 35: notify[0].url: must be https off loopback"},
		{"https://hooks", "hooks", "line 35: notify[0].url: must be a URL"},
		{"    secret: hunter2-hmac\n", "", "line 35: notify[0]: a webhook needs a secret"},
		{"[held, expired]", "[held, gone]", "line 37: notify[0].events[1]: must be one of"},
		{"agents:", "---\nagents:", "line 18: a second YAML document"},
	} {
		_, err := Parse(sample(t, c[0], c[1]), "/etc")
		if assert.ErrorContains(t, err, c[2]) {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
	_, err := Parse([]byte("# nothing\n"), "/")
	assert.ErrorContains(t, err, "the file is empty")
}

func TestStateDirNeedsNoOtherVariable(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "writegate.yaml")
	require.NoError(t, os.WriteFile(path, sample(t, "${SHOP_URL}", "${NO_SUCH_VARIABLE}"), 0o600))
	found, err := LoadStateDir(path)
	require.NoError(t, err)
	assert.Equal(t, filepath.Join(dir, "state"), found)
}

func TestTLSIsRequiredOffLoopback(t *testing.T) {
	c := Default()
	for listen, required := range map[string]bool{
		"127.0.0.1:1": false, "[::1]:1": false, "localhost:1": false,
		":1": true, "0.0.0.0:1": true, "10.0.0.1:1": true, "localhost.example.com:1": true,
	} {
		assert.Equal(t, required, c.RequiresTLS(listen), listen)
	}
	for listen, link := range map[string]string{"127.0.0.1:1": "http://127.0.0.1:1", "10.0.0.1:1": "https://10.0.0.1:1", ":1": ""} {
		c.ConsoleListen = listen
		assert.Equal(t, link, c.ConsoleLink())
	}
	c.TLS.AllowPlaintext = true
	assert.False(t, c.RequiresTLS(":1"))
}

func TestStarterIsAWorkingConfig(t *testing.T) {
	s, err := NewStarter(`mysql://gate:a"b'c${d} #e@localhost/null`)
	require.NoError(t, err)
	s.ConsoleListen = ""
	c, err := s.Config()
	require.NoError(t, err)
	assert.Equal(t, `a"b'c${d} #e`, c.Connections["null"].Upstream.Password)
	assert.True(t, c.Agents[s.Agent].MayUse("null"))
	assert.Equal(t, s.Password, c.Agents[s.Agent].Password)
	assert.Empty(t, c.ConsoleListen)
	assert.NotContains(t, string(s.Text()), s.Token)

	name, ok := c.Operator(s.Token)
	assert.True(t, ok)
	assert.Equal(t, s.Operator, name)
	for _, wrong := range []string{"", s.Password, HashToken(s.Token)} {
		_, ok := c.Operator(wrong)
		assert.False(t, ok)
	}

	s.Listen = "6033"
	_, err = s.Config()
	assert.EqualError(t, err, "connections.null.listen: must be a host and a port up to 65535, such as 127.0.0.1:6543")
}

func TestSelfSignedPairIsMadeOnce(t *testing.T) {
	c := &Config{StateDir: t.TempDir(), ConsoleURL: "https://gate.example.com"}
	first, err := c.Certificate()
	require.NoError(t, err)
	second, err := c.Certificate()
	require.NoError(t, err)
	assert.Equal(t, first.Certificate, second.Certificate)

	roots := x509.NewCertPool()
	roots.AddCert(first.Leaf)
	for _, host := range []string{"127.0.0.1", "localhost", "gate.example.com"} {
		_, err := first.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host})
		require.NoError(t, err)
	}
	info, err := os.Stat(filepath.Join(c.StateDir, KeyFile))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
}

func FuzzParse(f *testing.F) {
	text, err := os.ReadFile("testdata/full.yaml")
	require.NoError(f, err)
	f.Add(text)
	f.Add([]byte("connections: &a {b: *a}"))
	f.Fuzz(func(t *testing.T, text []byte) {
		c, err := Parse(text, t.Name())
		require.NotEqual(t, c == nil, err == nil)
	})
}
