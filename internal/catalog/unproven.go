package catalog

import (
	"context"

	"writegate/classify"
	"writegate/classify/postgres"
	"writegate/internal/config"
)

// Unproven lists the functions of a PostgreSQL database whose calls are Unknown. It lists none for MySQL.
func Unproven(ctx context.Context, upstream config.Upstream, vouched classify.Vouched) ([]postgres.Unproven, error) {
	if upstream.Dialect != classify.Postgres {
		return nil, nil
	}
	source := postgresSource{session: postgresSession{upstream: upstream}}
	defer source.close()
	catalog, err := source.catalog(ctx)
	if err != nil {
		return nil, err
	}
	return postgres.UnprovenFunctions(catalog, vouched), nil
}
