package proxy

import (
	"context"
	"encoding/binary"
	"errors"
	"time"
	"unsafe"

	"writegate/classify"
	"writegate/internal/catalog"
	"writegate/internal/engine"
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

// Reached implements engine.Session.
func (s *session) Reached(server string) {
	s.reached.Store(&server)
	s.connection.catalog.Load().Follow(server)
}

func (s *session) reachedServer() string {
	if server := s.reached.Load(); server != nil {
		return *server
	}
	return catalog.Latest
}

// catalog is the catalog of the session's own server.
func (s *session) catalog() *catalog.Cache { return s.connection.catalog.Load().Of(s.reachedServer()) }

// Refresh implements engine.Session.
func (s *session) Refresh() { _ = s.connection.refresh(s.reachedServer()) }

// Generation implements engine.Session.
func (s *session) Generation() uint64 {
	run := s.connection.catalog.Load()
	return run.generation(run.Of(s.reachedServer()).Current()) | uint64(s.tx.lingers())<<60
}

func (r *catalogRun) generation(snapshot *catalog.Snapshot) uint64 {
	if snapshot == nil {
		return r.serial << 40
	}
	return r.serial<<40 | snapshot.Generation + 1
}

// Classify implements engine.Session.
func (s *session) Classify(sql []byte, env classify.Env) *classify.Verdict {
	return withLingering(s.recall(sql, env), s.tx.lingers())
}

// recall goes through the cache, whose key holds all that a cacheable verdict depends on.
func (s *session) recall(sql []byte, env classify.Env) *classify.Verdict {
	c := s.connection
	run := c.catalog.Load()
	snapshot := run.Of(s.reachedServer()).Current()
	if snapshot == nil || len(sql) > maxShapedBytes {
		verdict, _ := c.classify(s.reachedServer(), string(sql), env)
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
			c.meter.CacheHits.Inc()
			return verdict
		}
	}
	c.meter.CacheMisses.Inc()
	verdict, by := c.classify(s.reachedServer(), string(sql), env)
	if shaped && by == snapshot && verdict.Cacheable && !verdict.Missing && verdict.Masked == "" {
		c.verdicts.Add(string(key), verdict)
	}
	return verdict
}

// classify judges a text by one server's catalog, with a fresher copy if it names something unknown.
// It also gives the snapshot that it used.
func (c *connection) classify(server, sql string, env classify.Env) (*classify.Verdict, *catalog.Snapshot) {
	var verdict *classify.Verdict
	snapshot := c.catalog.Load().Of(server).Current()
	if snapshot != nil {
		if verdict = c.server.judge(snapshot, sql, env); !verdict.Missing {
			return verdict, snapshot
		}
	}
	if err := c.refresh(server); err != nil {
		if verdict != nil && verdict.Kind != classify.Read {
			return verdict, nil
		}
		return unproven, nil
	}
	fresh := c.catalog.Load().Of(server).Current()
	switch {
	case fresh == nil:
		return unproven, nil
	case fresh != snapshot:
		return c.server.judge(fresh, sql, env), fresh
	default:
		return verdict, snapshot
	}
}

func (c *connection) refresh(server string) error {
	ctx, done := context.WithTimeout(c.server.ctx, refreshTime)
	defer done()
	return c.catalog.Load().Of(server).Refresh(ctx)
}

// judge has large texts take turns, since a syntax tree is many times the size of its text.
func (s *Server) judge(classifier classify.Classifier, sql string, env classify.Env) *classify.Verdict {
	if len(sql) > engine.SmallRequestBytes {
		s.parsing.Lock()
		defer s.parsing.Unlock()
	}
	return withoutOwnNames(classifier.Classify(sql, env))
}
