package gate

import (
	"context"
	"encoding/binary"
	"errors"
	"time"
	"unsafe"

	"writegate/classify"
	"writegate/internal/catalog"
)

const (
	cachedVerdicts = 4096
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

// Refresh implements engine.Gate.
func (s *Session) Refresh() { _ = s.account.refresh(s.server()) }

// Generation implements engine.Gate.
func (s *Session) Generation() uint64 {
	run := s.account.catalog.Load()
	return run.generation(run.Of(s.server()).Current()) | uint64(s.tx.definedCode())<<60 | s.connection.exposureBit()
}

func (r *catalogRun) generation(snapshot *catalog.Snapshot) uint64 {
	if snapshot == nil {
		return r.serial << 40
	}
	return r.serial<<40 | snapshot.Generation + 1
}

// Classify implements engine.Gate.
func (s *Session) Classify(sql []byte, env classify.Env) *classify.Verdict {
	return s.keepVerdict(s.withoutExposure(withUncommittedCode(s.recall(sql, env), s.tx.definedCode()), sql))
}

// recall goes through the cache, whose key holds all that a cacheable verdict depends on.
func (s *Session) recall(sql []byte, env classify.Env) *classify.Verdict {
	c := s.connection
	run := s.account.catalog.Load()
	snapshot := run.Of(s.server()).Current()
	if snapshot == nil || len(sql) > maxShapedBytes {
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
		// Get does not keep the string, so it may share the key's bytes.
		if verdict, ok := c.verdicts.Get(unsafe.String(unsafe.SliceData(key), len(key))); ok {
			c.Meter.CacheHits.Inc()
			return verdict
		}
	}
	c.Meter.CacheMisses.Inc()
	verdict, by := s.account.classify(s.server(), string(sql), env)
	if shaped && by == snapshot && verdict.Cacheable && !verdict.Missing && verdict.Masked == "" {
		c.verdicts.Add(string(key), verdict)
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
	var verdict *classify.Verdict
	snapshot := a.catalog.Load().Of(server).Current()
	if snapshot != nil {
		if verdict = a.connection.gate.judge(snapshot, sql, env); !verdict.Missing {
			return verdict, snapshot
		}
	}
	if err := a.refresh(server); err != nil {
		if verdict != nil && verdict.Kind != classify.Read {
			return verdict, nil
		}
		return unproven, nil
	}
	fresh := a.catalog.Load().Of(server).Current()
	switch {
	case fresh == nil:
		return unproven, nil
	case fresh != snapshot:
		return a.connection.gate.judge(fresh, sql, env), fresh
	default:
		return verdict, snapshot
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
