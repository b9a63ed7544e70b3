package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
)

// Address is one of an upstream's hosts.
type Address struct {
	Host string
	Port int
}

// Role is the kind of server that a login looks for.
type Role uint8

// The roles. A MySQL server with read_only on counts as a standby.
const (
	AnyRole Role = iota
	Primary
	Standby
	PreferStandby
)

// targetRoles has the values of target_session_attrs, and those of JDBC's targetServerType.
var targetRoles = map[string]Role{
	"any": AnyRole, "read-write": Primary, "primary": Primary, "master": Primary,
	"read-only": Standby, "standby": Standby, "secondary": Standby, "prefer-standby": PreferStandby, "preferSecondary": PreferStandby,
}

var errBadHost = errors.New("what follows the URL's @ must be a host, an optional port and a database, as in db.internal:5432/shop")

// Hosts lists the upstream's hosts in the URL's order.
func (u Upstream) Hosts() []Address { return append([]Address{{u.Host, u.Port}}, u.OtherHosts...) }

// Accepts says why a server is not of the kind that the URL asks for, or gives nil.
func (u Upstream) Accepts(standby bool) error {
	switch {
	case u.Role == Primary && standby:
		return fmt.Errorf("%s is read-only, and target_session_attrs asks for a primary", u.Address())
	case u.Role == Standby && !standby:
		return fmt.Errorf("%s is a primary, and target_session_attrs asks for a standby", u.Address())
	}
	return nil
}

// Address gives the hosts with their ports, joined by commas.
func (u Upstream) Address() string {
	var all []string
	for _, a := range u.Hosts() {
		_, address := Upstream{Dialect: u.Dialect, Host: a.Host, Port: a.Port}.Network()
		all = append(all, address)
	}
	return strings.Join(all, ",")
}

// setHosts reads the hosts before the URL's path. As in libpq, the parameters host and port replace them.
func (u *Upstream) setHosts(authority string) error {
	if socket := u.Params["socket"]; socket != "" && !filepath.IsAbs(socket) {
		return errors.New("the URL's socket parameter must be the absolute path of a Unix socket")
	}
	authority, err := url.PathUnescape(authority)
	if err != nil {
		return errBadHost
	}
	hosts, err := parseAddresses(authority, defaultPorts[u.Dialect])
	if named := cmp.Or(u.Params["host"], u.Params["socket"]); err == nil && named != "" {
		hosts, err = parseAddresses(named, hosts[0].Port)
	}
	if err != nil {
		return err
	}
	ports := strings.Split(u.Params["port"], ",")
	if len(ports) > 1 && len(ports) != len(hosts) {
		return errors.New("the URL's port parameter must have one port, or one for each host")
	}
	for i := range hosts {
		if hosts[i].Port, err = parsePort(ports[i%len(ports)], hosts[i].Port); err != nil {
			return err
		}
		if !filepath.IsAbs(hosts[i].Host) && !validHost(hosts[i].Host) {
			return errors.New("the URL needs a host after its @, and after each comma there")
		}
	}
	u.Host, u.Port, u.OtherHosts = hosts[0].Host, hosts[0].Port, append([]Address(nil), hosts[1:]...)
	return nil
}

func parseAddresses(list string, usualPort int) (hosts []Address, err error) {
	for text := range strings.SplitSeq(list, ",") {
		if filepath.IsAbs(text) {
			hosts = append(hosts, Address{text, usualPort})
			continue
		}
		parsed, err := url.Parse("//" + strings.ReplaceAll(text, "%", "%25"))
		if err != nil || parsed.Host != text {
			return nil, errBadHost
		}
		port, err := parsePort(parsed.Port(), usualPort)
		if err != nil {
			return nil, err
		}
		hosts = append(hosts, Address{parsed.Hostname(), port})
	}
	return hosts, nil
}

func parsePort(text string, usual int) (int, error) {
	if text == "" {
		return usual, nil
	}
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("the URL's port must be from 1 to 65535")
	}
	return int(port), nil
}
