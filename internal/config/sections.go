package config

import (
	"crypto/tls"
	"math"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

const (
	maxCount       = 1_000_000
	maxCaptureRows = 1000
)

func (d *decoder) config(root value) *Config {
	c := Default()
	d.fields(root, fields{
		"state_dir":      func(v value) { c.StateDir = d.path(v) },
		"store":          func(v value) { c.Store = d.store(v, c) },
		"shutdown_grace": func(v value) { c.ShutdownGrace = d.timeout(v) },
		"console_listen": func(v value) { c.ConsoleListen = d.optionalListen(v) },
		"metrics_listen": func(v value) { c.MetricsListen = d.optionalListen(v) },
		"console_url":    func(v value) { c.ConsoleURL = d.consoleURL(v) },
		"tls":            func(v value) { c.TLS = d.tls(v) },
		"connections": func(v value) {
			d.named(v, func(name string, v value) { c.Connections[name] = d.connection(name, v) })
			if len(v.Content) == 0 {
				d.fail(v, "needs at least one connection")
			}
		},
		"agents": func(v value) {
			d.named(v, func(name string, v value) { c.Agents[name] = d.agent(name, v, c) })
		},
		"operators": func(v value) {
			d.named(v, func(name string, v value) { c.Operators[name] = d.operator(v, c) })
		},
		"oidc":      func(v value) { c.OIDC = d.oidc(v, c) },
		"approvals": func(v value) { d.approvals(v, &c.Approvals) },
		"activity": func(v value) {
			d.fields(v, fields{"capture_rows": func(v value) { c.Activity.CaptureRows = integer(d, v, 0, maxCaptureRows) }})
		},
		"undo": func(v value) {
			d.fields(v, fields{
				"keep":     func(v value) { c.Undo.Keep = d.timeout(v) },
				"max_rows": func(v value) { c.Undo.MaxRows = integer[int64](d, v, 1, maxCount) },
			})
		},
		"notify": func(v value) { c.Notify = list(d, v, func(v value) Receiver { return d.receiver(v, c) }) },
	}, "state_dir", "connections")
	return c
}

func (d *decoder) stateDirOnly(root value) (dir string) {
	d.pairs(root, func(key string, v value) {
		if key == "state_dir" {
			dir = d.path(v)
		}
	})
	if dir == "" {
		d.fail(root, "needs state_dir")
	}
	return dir
}

var validName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}$`)

// named reads a section whose keys are names. These appear in logins, URLs, labels and commands.
func (d *decoder) named(v value, read func(name string, v value)) {
	d.pairs(v, func(name string, v value) {
		if !validName.MatchString(name) {
			d.fail(v, "a name has up to 63 ASCII letters, digits, _, - and dots, and does not start with - or a dot")
		}
		read(name, v)
	})
}

func (d *decoder) consoleURL(v value) string {
	u := d.webURL(v)
	if u == nil {
		return ""
	}
	if u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		d.fail(v, "must not have a user, a query or a fragment")
	}
	return u.Scheme + "://" + strings.ToLower(u.Host) + strings.TrimRight(u.EscapedPath(), "/")
}

func (d *decoder) tls(v value) (t TLS) {
	d.fields(v, fields{
		"cert":            func(v value) { t.Cert = d.path(v) },
		"key":             func(v value) { t.Key = d.path(v) },
		"allow_plaintext": func(v value) { t.AllowPlaintext = d.boolean(v) },
	})
	if (t.Cert == "") != (t.Key == "") {
		d.fail(v, "needs both cert and key, or neither")
	}
	if t.Cert != "" {
		d.afterwards(func() {
			if _, err := tls.LoadX509KeyPair(t.Cert, t.Key); err != nil {
				d.fail(v, "cannot load the certificate and its key: %v", err)
			}
		})
	}
	return t
}

func (d *decoder) connection(name string, v value) Connection {
	c := NewConnection(name, "", Upstream{})
	var source PasswordSource
	d.fields(v, d.withPasswordSource(&source, fields{
		"listen":                   func(v value) { c.Listen = d.listen(v) },
		"upstream":                 func(v value) { c.Upstream = d.upstream(v) },
		"read_functions":           func(v value) { c.Vouched.Functions = list(d, v, d.function) },
		"read_settings":            func(v value) { c.Vouched.Settings = list(d, v, d.text) },
		"statement_timeout":        func(v value) { c.StatementTimeout = d.timeout(v) },
		"idle_transaction_timeout": func(v value) { c.IdleTransactionTimeout = d.timeout(v) },
		"max_blocking":             func(v value) { c.MaxBlocking = d.timeout(v) },
		"approvers":                func(v value) { c.Approvers = integer(d, v, 1, maxApprovers) },
		"max_sessions":             func(v value) { c.MaxSessions = integer(d, v, 1, maxCount) },
	}), "listen", "upstream")
	c.Upstream.PasswordSource = source
	d.onePassword(v, c.Upstream.Password, source)
	return c
}

// function takes a name with or without the empty parentheses that a refusal spells it with.
func (d *decoder) function(v value) string {
	name := strings.TrimSuffix(d.text(v), "()")
	if strings.ContainsAny(name, "()") {
		d.fail(v, "must be a function's name without its arguments; it covers every overload")
	}
	return name
}

func (d *decoder) upstream(v value) Upstream {
	u, err := parseUpstream(d.text(v), d.dir)
	if err != nil {
		d.fail(v, "%v", err)
	}
	d.afterwards(func() {
		for _, a := range u.Hosts() {
			if own, ok := d.listenerAt(a.Host, a.Port); ok && Loopback(a.Host) {
				d.fail(v, "is the proxy's own address, set on line %d; it must be the database's", own.line)
			}
		}
	})
	return u
}

func (d *decoder) agent(name string, v value, c *Config) Agent {
	a := Agent{Name: name}
	var accounts map[string]Account
	seen := d.fields(v, fields{
		"password":    func(v value) { a.Password = d.text(v) },
		"connections": func(v value) { a.Connections = d.connectionNames(v, c) },
		"accounts":    func(v value) { accounts = d.accounts(v, &a) },
		"hold":        func(v value) { a.Hold = d.positiveDuration(v) },
		"read_only":   func(v value) { a.ReadOnly = d.boolean(v) },
	}, "password", "connections")
	d.afterwards(func() {
		for connection, account := range accounts {
			c.addAccount(connection, name, account)
		}
		if operator, ok := c.Operator(a.Password); ok {
			d.fail(seen["password"], "is also the token of operator %s, so the agent could approve its own writes", operator)
		}
	})
	return a
}

func (d *decoder) connectionNames(v value, c *Config) []string {
	return list(d, v, func(v value) string {
		name := d.text(v)
		d.afterwards(func() {
			if _, ok := c.Connections[name]; !ok {
				d.fail(v, "there is no connection %q; the config has %s", v.Value, strings.Join(c.ConnectionNames(), ", "))
			}
		})
		return name
	})
}

func (d *decoder) approvals(v value, a *Approvals) {
	d.fields(v, fields{
		"hold":                  func(v value) { a.Hold = d.positiveDuration(v) },
		"timeout":               func(v value) { a.Timeout = d.positiveDuration(v) },
		"timeout_holding_locks": func(v value) { a.TimeoutHoldingLocks = d.positiveDuration(v) },
		"impact_timeout":        func(v value) { a.ImpactTimeout = d.positiveDuration(v) },
		"max_pending_per_agent": func(v value) { a.MaxPendingPerAgent = integer(d, v, 1, maxCount) },
		"max_rows":              func(v value) { a.MaxRows = new(integer[int64](d, v, 0, math.MaxInt64)) },
	})
}

// listener is an address that the config has already claimed.
type listener struct {
	host       string
	port, line int
}

func (d *decoder) optionalListen(v value) string {
	if v.absent() || v.Tag == "!!str" && v.Value == "" {
		return ""
	}
	return d.listen(v)
}

func (d *decoder) listen(v value) string {
	host, digits, err := net.SplitHostPort(d.text(v))
	port, portErr := strconv.ParseUint(digits, 10, 16)
	if err != nil || portErr != nil || host != "" && !validHost(host) {
		d.fail(v, "must be a host and a port up to 65535, such as 127.0.0.1:6543")
		return ""
	}
	if other, taken := d.listenerAt(host, int(port)); taken {
		d.fail(v, "port %d is already taken on line %d", port, other.line)
	}
	d.listeners = append(d.listeners, listener{host, int(port), v.line})
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// listenerAt finds a listener that overlaps an address. Port 0 asks for a free one, so it overlaps none.
func (d *decoder) listenerAt(host string, port int) (listener, bool) {
	canonical := func(host string) string { return strings.Replace(strings.ToLower(host), "localhost", "127.0.0.1", 1) }
	for _, l := range d.listeners {
		if l.port == port && port != 0 && (everyInterface(l.host) || everyInterface(host) || canonical(l.host) == canonical(host)) {
			return l, true
		}
	}
	return listener{}, false
}

var hostName = regexp.MustCompile(`^\w[\w.-]*$`)

func validHost(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || hostName.MatchString(host)
}
