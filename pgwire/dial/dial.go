// Package dial makes the proxy's own login to a PostgreSQL server, and tells servers apart.
package dial

import (
	"cmp"
	"os"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"

	"writegate/internal/config"
)

var blankConfig = sync.OnceValues(parseBlankConfig)

// parseBlankConfig makes a config that owes nothing to the environment. pgconn accepts only what
// ParseConfig made, and that reads PG* variables for each setting that the string leaves out.
func parseBlankConfig() (*pgconn.Config, error) {
	// No setting overrides PGSERVICE, so it is hidden for this one call.
	if service, set := os.LookupEnv("PGSERVICE"); set {
		_ = os.Unsetenv("PGSERVICE")
		defer func() { _ = os.Setenv("PGSERVICE", service) }()
	}
	return pgconn.ParseConfig("host=localhost port=5432 user=- password=- dbname=- connect_timeout=0 " +
		"sslmode=disable sslrootcert='' sslcert='' sslkey='' sslcertmode=allow sslnegotiation=postgres " +
		"target_session_attrs=any min_protocol_version=3.0 max_protocol_version=3.0 channel_binding=prefer require_auth=''")
}

// Config gives a new login config, which the caller may change. PG* variables, ~/.pgpass and
// service files have no say in it.
func Config(u config.Upstream) (*pgconn.Config, error) {
	blank, err := blankConfig()
	if err != nil {
		return nil, err
	}
	attempts, err := u.TLSAttempts()
	if err != nil {
		return nil, err
	}
	c := blank.Copy()
	c.Host, c.Port = u.Host, uint16(u.Port)
	c.User, c.Password, c.Database = u.User, u.Password, u.Database
	c.ConnectTimeout = u.LoginTimeout()
	c.ChannelBinding = cmp.Or(u.Params["channel_binding"], c.ChannelBinding)
	c.RuntimeParams = map[string]string{}
	for param, setting := range map[string]string{"application_name": "application_name", "options": "options", "schema": "search_path"} {
		if value := u.Params[param]; value != "" {
			c.RuntimeParams[setting] = value
		}
	}
	// An ORM's schema is one name, whose case counts.
	if path := c.RuntimeParams["search_path"]; path != "" && !strings.ContainsAny(path, `,"`) {
		c.RuntimeParams["search_path"] = `"` + path + `"`
	}
	c.TLSConfig = attempts[0]
	for _, secure := range attempts[1:] {
		c.Fallbacks = append(c.Fallbacks, &pgconn.FallbackConfig{Host: c.Host, Port: c.Port, TLSConfig: secure})
	}
	return c, nil
}
