package main

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"writegate/classify"
	"writegate/internal/audit"
	"writegate/internal/config"
	"writegate/internal/store"
	"writegate/internal/store/postgres"
	"writegate/internal/store/sqlite"
)

// identifyTime is how long a start waits to learn which server an address leads to.
const identifyTime = 3 * time.Second

func openStore(ctx context.Context, cfg *config.Config, chain *audit.Chain, log *slog.Logger) (store.Store, error) {
	if cfg.Store == nil {
		return sqlite.Open(ctx, cfg.StateDir, chain, log)
	}
	if err := storeOutOfReach(ctx, cfg); err != nil {
		return nil, err
	}
	return postgres.Open(ctx, *cfg.Store, chain, log)
}

// storeOutOfReach finds a store that is on a connection's server under another address. A server that does
// not answer now is checked at each agent's login.
func storeOutOfReach(ctx context.Context, cfg *config.Config) error {
	if cfg.Store == nil {
		return nil
	}
	ctx, done := context.WithTimeout(ctx, identifyTime)
	defer done()
	var checks errgroup.Group
	for name, c := range cfg.Connections {
		checks.Go(func() error {
			if c.Upstream.Dialect == classify.Postgres && postgres.SameServer(ctx, *cfg.Store, c.Upstream) {
				return config.ReachableStore(name)
			}
			return nil
		})
	}
	return checks.Wait()
}

func checkStore(ctx context.Context, cfg *config.Config) []finding {
	if cfg.Store == nil {
		return nil
	}
	ctx, done := context.WithTimeout(ctx, checkTimeout)
	defer done()
	err := cmp.Or(storeOutOfReach(ctx, cfg), postgres.Inspect(ctx, *cfg.Store))
	return []finding{outcome("store", err, "it takes the proxy's login and its tables")}
}
