package config

import (
	"fmt"
	"strings"

	"writegate/classify"
)

func (d *decoder) store(v value, c *Config) *Upstream {
	store := d.upstream(v)
	if store.Dialect == classify.MySQL {
		d.fail(v, "must be a PostgreSQL database, with a URL that starts with postgres://")
	}
	d.afterwards(func() {
		for _, name := range c.ConnectionNames() {
			if sharesAddress(store, c.Connections[name].Upstream) {
				d.fail(v, "%v", ReachableStore(name))
			}
		}
	})
	return &store
}

// ReachableStore is the error for a store on a connection's own server. Another database there will not
// do, since an account can often reach across: by its roles, by an extension, or by the server's files.
func ReachableStore(connection string) error {
	return fmt.Errorf("the store is on the same server as connection %q, where an agent could reach it and lift its own lock; "+
		"give the store a PostgreSQL server of its own", connection)
}

func sharesAddress(a, b Upstream) bool {
	name := func(host string) string {
		if host == "127.0.0.1" || host == "::1" {
			return "localhost"
		}
		return strings.ToLower(host)
	}
	for _, one := range a.Hosts() {
		for _, other := range b.Hosts() {
			if one.Port != 0 && one.Port == other.Port && name(one.Host) == name(other.Host) {
				return true
			}
		}
	}
	return false
}

// LoadStore reads only a config's store, which is nil for the default one. It needs none of the other secrets.
func LoadStore(path string) (*Upstream, error) {
	return load(path, func(d *decoder, root value) (store *Upstream) {
		d.pairs(root, func(key string, v value) {
			if key == "store" {
				store = d.store(v, &Config{})
			}
		})
		return store
	})
}
