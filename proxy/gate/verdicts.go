package gate

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"writegate/classify"
	"writegate/internal/catalog"
)

const (
	// maxShapedBytes is the longest text whose verdict is cached.
	maxShapedBytes = 16 << 10
	// keptKeyBytes is the most that an idle session keeps for building keys.
	keptKeyBytes = 4 << 10
	refreshTime  = 10 * time.Second
)

var errNoCatalog = errors.New("the database's catalog could not be read")

// unproven is the verdict on a text that names something while the catalog cannot be read.
var unproven = &classify.Verdict{
	Kind: classify.Unknown, Reason: "cannot be checked", Missing: true,
	Fault: &classify.Fault{Cause: classify.Unchecked, Message: "the statement cannot be checked, because " + errNoCatalog.Error()},
}

// catalog is the catalog of the session's own server.
func (s *Session) catalog() *catalog.Cache { return s.account.catalog.Load().Of(s.server()) }

// snapshot is for a request that has been classified. It waits for a catalog that is loading, but not for one that is failing.
func (s *Session) snapshot() *catalog.Snapshot {
	if cache := s.catalog(); cache.Failing() {
		return cache.Current()
	}
	return s.account.awaitSnapshot(s.gate().ctx, s.server())
}

// Refresh implements engine.Gate.
func (s *Session) Refresh() { _ = s.account.refresh(s.server()) }

// Generation implements engine.Gate.
func (s *Session) Generation() uint64 {
	run := s.account.catalog.Load()
	cache := run.Of(s.server())
	snapshot := cache.Current()
	generation := run.generation(snapshot)
	if snapshot != nil {
		generation += cache.Doubts()
	}
	return generation | uint64(s.tx.definedCode())<<60 | s.connection.exposureBit()
}

func (r *catalogRun) generation(snapshot *catalog.Snapshot) uint64 {
	if snapshot == nil {
		return r.serial << 40
	}
	return r.serial<<40 | snapshot.Generation + 1
}

// Classify implements engine.Gate.
func (s *Session) Classify(sql []byte, env classify.Env) *classify.Verdict {
	doubted := s.catalog().InDoubt()
	verdict := s.recall(sql, env)
	if doubted && !s.connection.outlastsDoubt(verdict) {
		ctx, done := context.WithTimeout(s.gate().ctx, refreshTime)
		_ = s.catalog().Settle(ctx)
		done()
		verdict = s.recall(sql, env)
	}
	return s.keepVerdict(s.withoutExposure(withUncommittedCode(verdict, s.tx.definedCode()), sql))
}

// recall goes through the cache, whose key holds all that a cacheable verdict depends on.
func (s *Session) recall(sql []byte, env classify.Env) *classify.Verdict {
	c := s.connection
	run := s.account.catalog.Load()
	snapshot := run.Of(s.server()).Current()
	if snapshot == nil || len(sql) > maxShapedBytes || classify.MayNameSecretKey(sql) {
		verdict, _ := s.account.classify(s.server(), string(sql), env)
		return verdict
	}
	key := binary.LittleEndian.AppendUint64(s.key[:0], run.generation(snapshot))
	key = binary.LittleEndian.AppendUint32(key, uint32(env.Mode))
	key = append(append(append(append(key, env.Database...), 0), env.Charset...), 0)
	key = binary.AppendUvarint(key, uint64(len(env.ParamTypes)))
	for _, oid := range env.ParamTypes {
		key = binary.LittleEndian.AppendUint32(key, oid)
	}
	key, shaped := snapshot.Shape(key, sql, env)
	if shaped {
		if cap(key) <= keptKeyBytes {
			s.key = key
		}
		if verdict := c.verdicts.get(key); verdict != nil {
			c.Meter.CacheHits.Inc()
			return verdict
		}
	}
	c.Meter.CacheMisses.Inc()
	verdict, by := s.account.classify(s.server(), string(sql), env)
	if shaped && by == snapshot && verdict.Cacheable && !verdict.Missing && verdict.Masked == "" {
		c.verdicts.add(key, verdict)
	}
	return verdict
}

// Classify judges a text for an operator, by the catalog of the server that a new session would reach.
func (c *Connection) Classify(sql string) (*classify.Verdict, error) {
	ctx, done := context.WithTimeout(c.gate.ctx, refreshTime)
	defer done()
	own := c.ownAccount()
	own.catalog.Load().Locate(ctx)
	verdict, _ := own.classify(catalog.Latest, sql, classify.Env{Database: c.Upstream.Database, Charset: "utf8mb4"})
	if verdict == unproven {
		return nil, errNoCatalog
	}
	return verdict, nil
}

// classify judges a text by one server's catalog, with a fresher copy if it names something unknown.
// It also gives the snapshot that it used.
func (a *account) classify(server, sql string, env classify.Env) (*classify.Verdict, *catalog.Snapshot) {
	g, cache := a.connection.gate, a.catalog.Load().Of(server)
	var verdict *classify.Verdict
	snapshot := cache.Current()
	if snapshot != nil {
		if verdict = g.judge(snapshot, sql, env); !verdict.Missing {
			return verdict, snapshot
		}
	}
	ctx, done := context.WithTimeout(g.ctx, refreshTime)
	defer done()
	var err error
	if snapshot != nil {
		err = cache.Complete(ctx, env, func(env classify.Env) *classify.Verdict { return g.judge(snapshot, sql, env) })
	}
	fresh := a.awaitSnapshot(ctx, server)
	switch {
	case err != nil && verdict != nil && verdict.Kind != classify.Read:
		return verdict, nil
	case err != nil, fresh == nil:
		return unproven, nil
	default:
		return g.judge(fresh, sql, env), fresh
	}
}

// awaitSnapshot gives the latest snapshot, after a load if there is none, or nil if that fails. A reload of the
// config can replace the catalogs with empty ones at any time.
func (a *account) awaitSnapshot(ctx context.Context, server string) *catalog.Snapshot {
	for {
		run := a.catalog.Load()
		cache := run.Of(server)
		if snapshot := cache.Current(); snapshot != nil {
			return snapshot
		}
		ctx, done := context.WithTimeout(ctx, refreshTime)
		_ = cache.Refresh(ctx)
		done()
		if a.catalog.Load() == run {
			return cache.Current()
		}
	}
}

func (a *account) refresh(server string) error {
	ctx, done := context.WithTimeout(a.connection.gate.ctx, refreshTime)
	defer done()
	return a.catalog.Load().Of(server).Refresh(ctx)
}

func (g *Gate) judge(classifier classify.Classifier, sql string, env classify.Env) *classify.Verdict {
	defer g.takeTurn(len(sql))()
	return withoutOwnNames(classifier.Classify(sql, env))
}
