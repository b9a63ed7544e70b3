package config

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"path/filepath"
	"reflect"
	"regexp"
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
	Host string
	Port int
	// OtherHosts are tried when Host fails, or is not in the Role asked for.
	OtherHosts               []Address
	Role                     Role
	User, Password, Database string
	// PasswordSource, if given, supplies Password at each login.
	PasswordSource PasswordSource
	// Params are the URL's parameters, checked, with paths made absolute.
	Params map[string]string
	// Logins, if not nil, is shared by the copies of an upstream, which then back off together.
	Logins *Logins
}

var (
	dialects = map[string]classify.Dialect{
		"postgres": classify.Postgres, "postgresql": classify.Postgres, "mysql": classify.MySQL, "mariadb": classify.MySQL,
		"postgis": classify.Postgres, "mysql2": classify.MySQL, "trilogy": classify.MySQL,
	}
	defaultPorts = map[classify.Dialect]int{classify.Postgres: 5432, classify.MySQL: 3306}
	// pathAndQuery in what looks like a password means that the last @ may belong to a parameter.
	pathAndQuery = regexp.MustCompile(`(^[^:]*|@.*|:\d+)[/?].*=|^[^:]*/|@[\w.-]+(:\d+)/`)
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
	// An ORM may name its driver too, as in postgresql+psycopg.
	scheme, _, _ = strings.Cut(strings.TrimPrefix(strings.ToLower(scheme), "jdbc:"), "+")
	dialect, ok := dialects[scheme]
	if !ok {
		return Upstream{}, errors.New("the URL must start with postgres://, postgresql://, mysql:// or mariadb://")
	}
	rest = loginFirst(rest)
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
	place, query, _ := strings.Cut(place, "?")
	authority, path, _ := strings.Cut(place, "/")
	database, err := url.PathUnescape(path)
	if err != nil || strings.Contains(place+query, "#") {
		return errBadHost
	}
	if err := u.setParams(query, dir); err != nil {
		return err
	}
	if err := u.setHosts(authority); err != nil {
		return err
	}
	u.Database = strings.Trim(database, "/")
	if u.Database == "" && u.Dialect == classify.Postgres {
		u.Database = u.User
	}
	if u.Database == "" || strings.ContainsRune(u.Database, 0) {
		return errors.New("the URL needs a database, as in mysql://user:password@host/database")
	}
	return nil
}

// loginFirst moves the parameters user and password, as JDBC has them, to before the host.
func loginFirst(rest string) string {
	place, query, _ := strings.Cut(rest, "?")
	values, err := url.ParseQuery(query)
	if err != nil || strings.Contains(place, "@") || !values.Has("user") {
		return rest
	}
	login := url.UserPassword(values.Get("user"), values.Get("password"))
	values.Del("user")
	values.Del("password")
	return login.String() + "@" + place + "?" + values.Encode()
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
	return fmt.Sprintf("%s://%s@%s/%s", u.Dialect, u.User, u.Address(), u.Database)
}

// LogValue keeps the password out of structured logs.
func (u Upstream) LogValue() slog.Value { return slog.StringValue(u.String()) }

// Equal reports whether two upstreams log in to the same place in the same way.
func (u Upstream) Equal(other Upstream) bool {
	u.Logins, other.Logins = nil, nil
	return reflect.DeepEqual(u, other)
}

// LoginTimeout covers the dial, TLS and the login together, on one host.
func (u Upstream) LoginTimeout() time.Duration {
	if seconds, err := strconv.Atoi(u.Params["connect_timeout"]); err == nil && seconds > 0 {
		return time.Duration(seconds) * time.Second
	}
	return max(2*time.Second, 10*time.Second/time.Duration(len(u.Hosts())))
}
