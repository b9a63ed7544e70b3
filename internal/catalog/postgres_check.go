package catalog

import (
	"context"
	"fmt"
	"strings"

	"writegate/classify/postgres"
	"writegate/internal/config"
)

func checkPostgres(ctx context.Context, upstream config.Upstream) (version string, warnings []string, err error) {
	source := postgresSource{session: postgresSession{upstream: upstream}}
	defer source.close()
	catalog, err := source.catalog(ctx)
	if err != nil {
		return "", nil, err
	}
	var accounts []struct {
		Version string
		Powers  []string
	}
	if err := source.session.read(ctx, func() error { return source.session.selectInto(ctx, &accounts, "account") }); err != nil {
		return "", nil, err
	}
	account := accounts[0]
	version = "PostgreSQL " + account.Version
	if len(account.Powers) > 0 {
		warnings = append(warnings, fmt.Sprintf("the account %s has more rights than the proxy needs (%s), and approved "+
			"code runs with them; use a least-privilege account", upstream.User, strings.Join(account.Powers, ", ")))
	}
	if catalog.Passwords != (postgres.Passwords{}) {
		warnings = append(warnings, "the account can read stored passwords, so queries of the settings, subscriptions, "+
			"user mappings or statistics that hold them are admin, and pg_dump may be refused")
	}
	return version, warnings, nil
}
