// Package config reads and checks the proxy's configuration, and logs in to the databases it names.
// Its errors name the line at fault and never repeat a secret.
package config

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"writegate/classify"
	"writegate/locks"
)

// Config is a whole configuration with its defaults filled in. Paths are absolute.
type Config struct {
	StateDir string
	// Store is the PostgreSQL database that several proxies share, or nil.
	Store *Upstream
	// ShutdownGrace is how long a shutdown lets running statements and open transactions finish.
	ShutdownGrace time.Duration
	// ConsoleListen and MetricsListen are empty when that listener is off.
	ConsoleListen string
	MetricsListen string
	// ConsoleURL is where operators reach the console, with no trailing slash, or empty if unstated.
	ConsoleURL  string
	TLS         TLS
	Connections map[string]Connection
	Agents      map[string]Agent
	Operators   map[string]Operator
	// OIDC has no Issuer if there is no identity provider.
	OIDC      OIDC
	Approvals Approvals
	Activity  Activity
	Undo      Undo
	Notify    []Receiver
}

// TLS is what the listeners offer. Cert and Key are both set or both empty.
type TLS struct {
	Cert, Key      string
	AllowPlaintext bool
}

// Connection is a database behind the proxy. A timeout of 0 is none.
type Connection struct {
	Name                   string
	Listen                 string
	Upstream               Upstream
	Vouched                classify.Vouched
	StatementTimeout       time.Duration
	IdleTransactionTimeout time.Duration
	MaxBlocking            time.Duration
	// MaxSessions is 0 if it follows the server's own limit.
	MaxSessions int
	// Approvers is how many people must approve each card. 0 is one.
	Approvers int
	// Accounts has, by agent, the logins of the agents that do not use the upstream's.
	Accounts map[string]Account
}

// Agent is a login to the proxy.
type Agent struct {
	Name        string
	Password    string
	Connections []string
	ReadOnly    bool
	// Hold, if not 0, replaces Approvals.Hold.
	Hold time.Duration
}

// MayUse reports whether the agent is let in on a connection.
func (a Agent) MayUse(connection string) bool { return slices.Contains(a.Connections, connection) }

// Approvals holds the limits on held writes.
type Approvals struct {
	// Hold is how long a call waits, and Timeout how long its card does.
	Hold                time.Duration
	Timeout             time.Duration
	TimeoutHoldingLocks time.Duration
	ImpactTimeout       time.Duration
	MaxPendingPerAgent  int
	// MaxRows is nil unless the config sets it. 0 is no bound.
	MaxRows *int64
}

// defaultMaxRows is approvals.max_rows where the config does not set it.
const defaultMaxRows = 1000

// RowBound is the bound of a write that has no other. It may be locks.Unlimited.
func (a Approvals) RowBound() int64 {
	if a.MaxRows == nil {
		return defaultMaxRows
	}
	return cmp.Or(*a.MaxRows, locks.Unlimited)
}

// Activity holds the log's settings.
type Activity struct {
	CaptureRows int
}

// Undo says which writes have their rows kept.
type Undo struct {
	// Keep is how long rows are kept. With 0, none are.
	Keep time.Duration
	// MaxRows is the most rows that are kept of one write.
	MaxRows int64
}

// Default gives a config with every default and nothing else.
func Default() *Config {
	return &Config{
		ShutdownGrace: 8 * time.Second, // Docker kills after 10
		Connections:   map[string]Connection{},
		Agents:        map[string]Agent{},
		Operators:     map[string]Operator{},
		Undo:          Undo{Keep: 168 * time.Hour, MaxRows: 100_000},
		Approvals: Approvals{
			Hold:                50 * time.Second,
			Timeout:             30 * time.Minute,
			TimeoutHoldingLocks: time.Minute,
			ImpactTimeout:       2 * time.Second,
			MaxPendingPerAgent:  5,
		},
	}
}

// NewConnection gives a connection with the default limits.
func NewConnection(name, listen string, upstream Upstream) Connection {
	return Connection{
		Name: name, Listen: listen, Upstream: upstream,
		StatementTimeout: 5 * time.Minute, IdleTransactionTimeout: 10 * time.Minute, MaxBlocking: 5 * time.Second,
	}
}

// Load reads and checks a file. The error lists every fault found, one a line.
func Load(path string) (*Config, error) {
	return load(path, (*decoder).config)
}

// LoadStateDir reads state_dir alone, so the file's other variables need not be set.
func LoadStateDir(path string) (string, error) {
	return load(path, (*decoder).stateDirOnly)
}

// Parse checks the text of a config whose relative paths start from dir.
func Parse(text []byte, dir string) (*Config, error) {
	return decode(text, "config", dir, (*decoder).config)
}

func load[T any](path string, read func(*decoder, value) T) (T, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		var none T
		return none, fmt.Errorf("cannot read the config: %w", err)
	}
	return decode(text, path, filepath.Dir(path), read)
}

// ConnectionNames lists the connections in order of name.
func (c *Config) ConnectionNames() []string { return slices.Sorted(maps.Keys(c.Connections)) }

// Hold is how long an agent's call waits for a decision.
func (c *Config) Hold(agent string) time.Duration {
	return cmp.Or(c.Agents[agent].Hold, c.Approvals.Hold)
}

// RequiresTLS reports whether the clients of a listener must use TLS.
func (c *Config) RequiresTLS(listen string) bool { return !c.TLS.AllowPlaintext && !Loopback(listen) }

// ConsoleLink is the console's address for links: console_url, or else one made from console_listen.
// It is empty when neither says where a browser would go.
func (c *Config) ConsoleLink() string {
	host, port, err := net.SplitHostPort(c.ConsoleListen)
	switch {
	case c.ConsoleURL != "":
		return c.ConsoleURL
	case err != nil || everyInterface(host) || port == "0":
		return ""
	case c.RequiresTLS(c.ConsoleListen):
		return "https://" + c.ConsoleListen
	}
	return "http://" + c.ConsoleListen
}

// Loopback reports whether a host, with or without a port, is this machine's loopback. No name but
// localhost counts, since another may resolve anywhere.
func Loopback(address string) bool {
	if host, _, err := net.SplitHostPort(address); err == nil {
		address = host
	}
	ip, err := netip.ParseAddr(address)
	return strings.EqualFold(address, "localhost") || err == nil && ip.IsLoopback()
}

func everyInterface(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "" || err == nil && ip.IsUnspecified()
}
