package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"time"

	"writegate/internal/audit"
	"writegate/internal/config"
	"writegate/internal/store/tables"
)

// secondLook is how long Verify waits for a change that it met halfway.
const secondLook = time.Second

// Verify checks the store against one proxy's chain, and names the first few entries that differ. It changes
// nothing. Running proxies write the two at different moments, so a difference counts only if a second look finds it too.
func Verify(ctx context.Context, upstream config.Upstream, stateDir string) (_ tables.Agreement, err error) {
	db := openPool(upstream, 2)
	defer func() { err = errors.Join(err, db.Close()) }()
	compare := func() (*tables.Comparison, error) {
		c := &tables.Comparison{Shared: true}
		if err := c.ReadChain(ctx, stateDir, math.MaxUint64); err != nil {
			return c, err
		}
		if err := c.ReadStore(ctx, portable{db}); err != nil {
			return c, fmt.Errorf("the store cannot be read: %w", err)
		}
		return c, nil
	}
	first, err := compare()
	if err != nil || len(first.Differences) == 0 {
		return first.Agreement, err
	}
	pause(ctx, secondLook, nil)
	c, err := compare()
	maps.DeleteFunc(c.Differences, func(id, _ string) bool { return first.Differences[id] == "" })
	if err != nil || len(c.Differences) == 0 {
		return c.Agreement, err
	}
	var named []error
	for _, id := range c.Named() {
		named = append(named, fmt.Errorf("store: entry %q %s", id, c.Differences[id]))
	}
	return c.Agreement, errors.Join(append(named, fmt.Errorf(
		"entries on which the store and the chain disagree: %d; trust %s for those", len(c.Differences), audit.ChainFile))...)
}
