package mysqlwire

import (
	"strings"

	"writegate/classify"
	"writegate/internal/engine"
)

// named is a statement made by SQL's PREPARE.
type named struct {
	// sql is the PREPARE itself, and body the text that it stores.
	sql, body string
	env       classify.Env
	// deferred says that the server may hold something else under the name, so sql goes before each EXECUTE.
	deferred bool
}

func (n *named) size() int { return len(n.sql) + len(n.body) }

func (s *session) namedBody(name string) (string, bool) {
	if n := s.named[name]; n != nil {
		return n.body, true
	}
	return "", false
}

// planNamed readies a PREPARE. The server gets a stand-in for any body but a plain read, since it
// would refuse a write under the guard, and MariaDB would run the functions in it.
func (s *session) planNamed(t *step) error {
	if strings.ContainsFunc(t.Name, func(r rune) bool { return r <= ' ' || r > '~' }) {
		// The server's collation takes some different names for one.
		return engine.Deny(engine.Unsupported, "the name of a prepared statement must be ASCII, without spaces")
	}
	t.named = &named{sql: string(t.sql), body: t.Body, env: s.env}
	if body := s.gate.Classify([]byte(t.Body), s.env); !plainRead(body) && !t.covered {
		t.named.deferred = true
		t.replace([]byte("PREPARE " + quoteName(t.Name) + " FROM '" + standIn(0) + "'"))
	}
	return nil
}

// checkNamed makes sure that an EXECUTE runs the text that was judged, as it was judged.
func (s *session) checkNamed(t *step) error {
	n := s.named[t.Name]
	if n == nil || n.body != t.Body {
		return engine.Deny(engine.NoSuchStatement, "this session has no prepared statement %s", t.Name)
	}
	if !sameEnv(n.env, s.env) && (n.deferred || t.covered || !plainRead(s.gate.Classify([]byte(n.body), n.env))) {
		return errPreparedElsewhere
	}
	if n.deferred {
		t.preface = n.sql
	}
	return nil
}

// followNamed keeps the names as the server has them. A PREPARE that fails frees its name too.
func (s *session) followNamed(t *step, failed bool) error {
	switch {
	case t.Control == classify.Prepare:
		s.forgetNamed(t.Name)
		if failed {
			return nil
		}
		if denial := s.gate.Memory.Take(t.named.size()); denial != nil {
			return denial
		}
		if s.named == nil {
			s.named = map[string]*named{}
		}
		s.named[t.Name] = t.named
	case t.Control == classify.Deallocate:
		s.forgetNamed(t.Name)
	case t.mayRunAnything():
		// Code may have prepared anything under any name.
		for name, n := range s.named {
			n.deferred = true
			if t.Verb == "PREPARE" {
				s.forgetNamed(name)
			}
		}
	}
	return nil
}

func (s *session) forgetNamed(name string) {
	if n := s.named[name]; n != nil {
		s.gate.Memory.Give(n.size())
		delete(s.named, name)
	}
}

func plainRead(v *classify.Verdict) bool {
	return v.Kind == classify.Read && (len(v.Statements) == 0 || v.Statements[0].Call == nil && !v.Statements[0].Is(classify.Unfenced|classify.ExplainsWrite))
}
