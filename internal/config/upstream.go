package config

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"writegate/classify"
)

// SendPasswordParam lets a MySQL server that is neither verified nor on this machine have the password.
const SendPasswordParam = "allowPublicKeyRetrieval"

// Upstream is a database and the proxy's own login to it.
type Upstream struct {
	Dialect classify.Dialect
	// Host is a name, an address, or an absolute path: that of PostgreSQL's socket directory or of
	// MySQL's socket.
	Host                     string
	Port                     int
	User, Password, Database string
	// PasswordSource, if given, supplies Password at each login.
	PasswordSource PasswordSource
	// Params are the URL's parameters, checked, with paths made absolute.
	Params map[string]string
}

var (
	dialects = map[string]classify.Dialect{
		"postgres": classify.Postgres, "postgresql": classify.Postgres, "mysql": classify.MySQL, "mariadb": classify.MySQL,
	}
	defaultPorts = map[classify.Dialect]int{classify.Postgres: 5432, classify.MySQL: 3306}
	knownParams  = map[classify.Dialect][]string{
		classify.Postgres: {"sslmode", "sslrootcert", "sslcert", "sslkey", "connect_timeout", "host", "application_name", "channel_binding"},
		classify.MySQL:    {"sslmode", "sslrootcert", "sslcert", "sslkey", "connect_timeout", "socket", SendPasswordParam},
	}
	// pathAndQuery in what looks like a password means that the last @ may belong to a parameter.
	pathAndQuery = regexp.MustCompile(`(^[^:]*|@.*|:\d+)[/?].*=|^[^:]*/|@[\w.-]+(:\d+)/`)
	paramName    = regexp.MustCompile(`^[A-Za-z_-]{1,40}$`)
)

// ParseUpstream reads a database's URL. Relative paths in it start from the working directory.
func ParseUpstream(text string) (Upstream, error) {
	dir, err := filepath.Abs(".")
	if err != nil {
		return Upstream{}, err
	}
	return parseUpstream(text, dir)
}

// parseUpstream cuts the login off at the last @ before url.Parse sees the rest, because people
// paste passwords with @, # and / unescaped, and because url.Parse quotes its input in errors.
func parseUpstream(text, dir string) (Upstream, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), "://")
	dialect, ok := dialects[strings.ToLower(scheme)]
	if !ok {
		return Upstream{}, errors.New("the URL must start with postgres://, postgresql://, mysql:// or mariadb://")
	}
	at := strings.LastIndexByte(rest, '@')
	if at <= 0 || rest[0] == ':' {
		return Upstream{}, fmt.Errorf("the URL needs a user, as in %s://user:password@host/database", dialect)
	}
	if pathAndQuery.MatchString(rest[:at]) {
		return Upstream{}, errors.New("it is unclear where the URL's password ends; in it write / as %2F and ? as %3F, and anywhere but before the host write @ as %40")
	}
	u := Upstream{Dialect: dialect, Port: defaultPorts[dialect], Params: map[string]string{}}
	if err := u.setLogin(rest[:at]); err != nil {
		return Upstream{}, err
	}
	if err := u.setPlace(rest[at+1:], dir); err != nil {
		return Upstream{}, err
	}
	if _, err := u.TLSAttempts(); err != nil {
		return Upstream{}, err
	}
	return u, nil
}

func (u *Upstream) setLogin(login string) error {
	user, password, _ := strings.Cut(login, ":")
	var userErr, passwordErr error
	u.User, userErr = url.PathUnescape(user)
	u.Password, passwordErr = url.PathUnescape(password)
	if userErr != nil || passwordErr != nil || strings.ContainsRune(u.User+u.Password, 0) {
		return errors.New("the URL's user or password has a % that starts no valid escape; write it as %25")
	}
	return nil
}

func (u *Upstream) setPlace(place, dir string) error {
	parsed, err := url.Parse("//" + place)
	if err != nil || strings.Contains(place, "#") {
		return errors.New("what follows the URL's @ must be one host, an optional port and a database, as in db.internal:5432/shop")
	}
	if parsed.Port() != "" {
		port, err := strconv.ParseUint(parsed.Port(), 10, 16)
		if err != nil || port == 0 {
			return errors.New("the URL's port must be from 1 to 65535")
		}
		u.Port = int(port)
	}
	if err := u.setParams(parsed.RawQuery, dir); err != nil {
		return err
	}
	socket := cmp.Or(u.Params["host"], u.Params["socket"])
	switch u.Host = cmp.Or(socket, parsed.Hostname()); {
	case socket != "" && !filepath.IsAbs(socket):
		return errors.New("the URL's host or socket parameter must be the absolute path of a Unix socket")
	case socket == "" && !validHost(u.Host):
		return errors.New("the URL needs one host after its @")
	}
	u.Database = strings.Trim(parsed.Path, "/")
	if u.Database == "" && u.Dialect == classify.Postgres {
		u.Database = u.User
	}
	if u.Database == "" || strings.ContainsRune(u.Database, 0) {
		return errors.New("the URL needs a database, as in mysql://user:password@host/database")
	}
	return nil
}

func (u *Upstream) setParams(query, dir string) error {
	values, err := url.ParseQuery(query)
	if err != nil {
		return errors.New("the URL's parameters must be name=value pairs joined by &")
	}
	for name, given := range values {
		if known := knownParams[u.Dialect]; !slices.Contains(known, name) {
			return fmt.Errorf("the URL has an unknown parameter %s; those for %s are %s",
				cmp.Or(paramName.FindString(name), "name"), u.Dialect, strings.Join(known, ", "))
		}
		if len(given) != 1 || given[0] == "" {
			return fmt.Errorf("the URL's %s must have one value", name)
		}
		if u.Params[name], err = checkParam(name, given[0], dir); err != nil {
			return err
		}
	}
	return nil
}

func checkParam(name, text, dir string) (string, error) {
	switch name {
	case "sslrootcert", "sslcert", "sslkey":
		if name != "sslrootcert" || text != systemRoots {
			return absolute(dir, text), nil
		}
	case "connect_timeout":
		if seconds, err := strconv.ParseUint(text, 10, 16); err != nil || seconds == 0 {
			return "", errors.New("the URL's connect_timeout must be a number of seconds, at least 1")
		}
	case SendPasswordParam:
		if text != "true" && text != "false" {
			return "", fmt.Errorf("the URL's %s must be true or false", name)
		}
	case "channel_binding":
		if !slices.Contains([]string{"disable", "prefer", "require"}, text) {
			return "", errors.New("the URL's channel_binding must be disable, prefer or require")
		}
	}
	return text, nil
}

// Network gives the arguments of net.Dial.
func (u Upstream) Network() (network, address string) {
	switch {
	case !filepath.IsAbs(u.Host):
		return "tcp", net.JoinHostPort(u.Host, strconv.Itoa(u.Port))
	case u.Dialect == classify.Postgres:
		return "unix", filepath.Join(u.Host, ".s.PGSQL."+strconv.Itoa(u.Port))
	}
	return "unix", u.Host
}

// String names the database without the password.
func (u Upstream) String() string {
	_, address := u.Network()
	return fmt.Sprintf("%s://%s@%s/%s", u.Dialect, u.User, address, u.Database)
}

// LogValue keeps the password out of structured logs.
func (u Upstream) LogValue() slog.Value { return slog.StringValue(u.String()) }

// Equal reports whether two upstreams log in to the same place in the same way.
func (u Upstream) Equal(other Upstream) bool { return reflect.DeepEqual(u, other) }

// LoginTimeout covers the dial, TLS and the login together.
func (u Upstream) LoginTimeout() time.Duration {
	if seconds, err := strconv.Atoi(u.Params["connect_timeout"]); err == nil {
		return time.Duration(seconds) * time.Second
	}
	return 10 * time.Second
}
