package catalog

import (
	"context"

	"writegate/classify"
	"writegate/internal/config"
)

// Report is what Check learned of an upstream.
type Report struct {
	// Version names the server, as in "PostgreSQL 17.2".
	Version string
	// Warnings name rights that the account does not need, and limits on what the proxy can see.
	Warnings []string
}

// Check logs in, makes sure that the session can be made read-only and the catalog read, and looks
// at the account's rights.
func Check(ctx context.Context, upstream config.Upstream) (Report, error) {
	check := checkPostgres
	if upstream.Dialect == classify.MySQL {
		check = checkMySQL
	}
	version, warnings, err := check(ctx, upstream)
	return Report{version, warnings}, err
}
