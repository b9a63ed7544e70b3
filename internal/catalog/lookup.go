package catalog

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"writegate/classify"
)

// A load takes time in proportion to the catalog. Most names that a snapshot lacks are mistyped, or are
// new tables with no code behind them, and looking one up costs the same in a catalog of any size.

// maxLookups is the most names that are looked up in place of a load.
const maxLookups = 64

// presence is what a server has under a name.
type presence uint8

const (
	// notable is anything that only a load can describe.
	notable presence = iota
	absent
	// plainTable is a table that rolls back, and whose use runs no code that a load would find.
	plainTable
)

// nameReader looks a name up on a source's open session. The name is printable ASCII with no quote or backslash.
type nameReader interface {
	lookUp(ctx context.Context, name classify.Object) (presence, error)
}

// extended is a load's classifier, with the plain tables that have been found since.
type extended struct {
	classify.Classifier
	tables sync.Map // classify.Object → nil
	// grown says that tables has had an entry.
	grown atomic.Bool
}

// Classify implements classify.Classifier.
func (e *extended) Classify(sql string, env classify.Env) *classify.Verdict {
	if env.Cleared == nil {
		env.Cleared = e.has
	}
	return e.Classifier.Classify(sql, env)
}

func (e *extended) has(name classify.Object) bool {
	_, found := e.tables.Load(name)
	return found
}

// Complete brings the snapshot up to date for a text whose verdict was Missing. judge classifies that text.
func (c *Cache) Complete(ctx context.Context, env classify.Env, judge func(classify.Env) *classify.Verdict) error {
	var names []classify.Object
	env.Cleared = func(name classify.Object) bool {
		if len(names) <= maxLookups && !slices.Contains(names, name) {
			names = append(names, name)
		}
		return true
	}
	if judge(env).Missing {
		return c.Refresh(ctx)
	}
	return c.RefreshNames(ctx, names)
}

// RefreshNames is Refresh for a caller who knows that nothing but these names has changed.
func (c *Cache) RefreshNames(ctx context.Context, names []classify.Object) error {
	if len(names) > maxLookups || slices.ContainsFunc(names, unusual) {
		return c.Refresh(ctx)
	}
	return c.refreshUnless(ctx, func() bool { return c.lookUp(ctx, names) })
}

// refreshUnless is Refresh, unless a cheaper step on the source's session reports that it was enough.
func (c *Cache) refreshUnless(ctx context.Context, cheaper func() bool) error {
	defer c.keepAwake()()
	// A load that has stalled keeps its turn for longer than the caller waits.
	enough := make(chan bool, 1)
	go func() {
		c.turn.Lock()
		defer c.turn.Unlock()
		enough <- c.Current() != nil && !c.failing && ctx.Err() == nil && cheaper()
	}()
	select {
	case ok := <-enough:
		if ok {
			return nil
		}
		return c.Refresh(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// unusual spots a name that servers fold or spell in their own ways.
func unusual(name classify.Object) bool {
	return strings.ContainsFunc(name.Schema+name.Name, func(r rune) bool { return r <= ' ' || r > '~' || r == '\'' || r == '\\' })
}

// lookUp adds the plain tables among the names to the snapshot, and reports whether all the others are absent.
func (c *Cache) lookUp(ctx context.Context, names []classify.Object) bool {
	snapshot := c.Current()
	if c.names == nil {
		return false
	}
	for _, name := range names {
		found, err := c.names.lookUp(ctx, name)
		if err != nil || found == notable {
			return false
		}
		if name.Schema, name.Name = strings.Clone(name.Schema), strings.Clone(name.Name); found == plainTable {
			snapshot.extended.grown.Store(true)
			snapshot.extended.tables.Store(name, nil)
		} else {
			snapshot.extended.tables.Delete(name)
		}
	}
	return true
}
