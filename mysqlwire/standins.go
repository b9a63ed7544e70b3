package mysqlwire

import (
	"bytes"
	"strings"

	"writegate/classify"
	"writegate/internal/engine"
)

// The proxy answers a few statements by having the server run a stand-in, so that the reply has the
// flags, character set and row format that the client expects.

// done is what a KILL becomes once the proxy has carried it out.
var done = classify.Statement{Verb: "KILL"}

// dollarProbe is sent by MySQL's shell at each start, to learn from the server's error whether it has
// dollar quotes. It runs as a read, so that it is not logged as a refusal.
const dollarProbe = "select $$"

var dollarProbeVerdict = &classify.Verdict{Statements: []classify.Statement{{Verb: "SELECT"}}}

// statusQuery selects the answer to SHOW WRITEGATE STATUS.
func (s *session) statusQuery() []byte { return []byte(selectRow(s.gate.Status()) + " LIMIT 1") }

func selectRow(columns, values []string) string {
	cells := make([]string, len(columns))
	for i := range columns {
		cells[i] = literal(values[i]) + " AS " + quoteName(columns[i])
	}
	return "SELECT " + strings.Join(cells, ", ")
}

// planKill carries out a KILL of a session of the same agent's. Any other needs a permit, and goes
// to this session's server unless its id is one of the proxy's own.
func (s *session) planKill(r *request, t *step, i int) error {
	part := s.part(r)
	id, ok := part.Target(i)
	if sibling := s.gate.Sibling(id); ok && sibling != nil && !t.covered {
		if s.ambiguous(id) {
			return engine.Deny(engine.Rejected, "sessions on several servers have the id %d; give the thread id that the driver has", id)
		}
		if t.Control == classify.Kill || !sibling.Withdraw() {
			s.kill(t, sibling)
		}
		t.Statement = &done
		t.replace([]byte(standIn(0)))
		return nil
	}
	if !t.covered {
		return engine.Deny(engine.Rejected, "session %d has ended", id)
	}
	known, _ := s.protocol.aliases.Load(id)
	if other, aliased := known.(*session); ok && aliased {
		s.kill(t, other)
		t.replace([]byte(standIn(0)))
	}
	return nil
}

// killable is a session of this proxy or of another.
type killable interface {
	Is(id uint64) bool
	Cancel(cause *engine.Denial)
	End(cause *engine.Denial)
}

func (s *session) kill(t *step, target killable) {
	switch {
	case t.Control == classify.Cancel:
		target.Cancel(nil)
	case target.Is(uint64(s.login.alias)):
		s.end(errKilled)
	default:
		target.End(errKilled)
	}
}

// ambiguous reports whether several of the agent's sessions have an id, each on its own server.
func (s *session) ambiguous(id uint64) bool {
	n := 0
	for _, known := range s.protocol.aliases.Range {
		if other, ok := known.(*session); ok && other.login.Agent == s.login.Agent && other.Is(id) {
			n++
		}
	}
	return n > 1
}

var errKilled = engine.Deny(engine.Terminated, "the session was ended by KILL")

// restateReadOnly hides the second guard from a query of @@transaction_read_only where the client could
// write. MySQL Connector/J asks before each write, and would never send one that deserves a denial.
func (s *session) restateReadOnly(t *step, x *exchange) {
	if t.Verb != "SELECT" || !bytes.Contains(t.sql, []byte("@@")) || s.guard.ReadOnlySession() || !s.login.ConnectorJ && !s.gate.Tx.MayWrite() {
		return
	}
	rewrite(t, x, s.env, func(name string) (string, bool) {
		return "0", name == "@@transaction_read_only" || name == "@@tx_read_only"
	})
}
