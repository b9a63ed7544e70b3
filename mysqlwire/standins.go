package mysqlwire

import (
	"bytes"
	"fmt"
	"strings"

	"writegate/classify"
	"writegate/wire"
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
func (s *session) statusQuery() []byte {
	columns, values := s.gate.Status()
	cells := make([]string, len(columns))
	for i := range columns {
		cells[i] = literal(values[i]) + " AS " + quoteName(columns[i])
	}
	return []byte("SELECT " + strings.Join(cells, ", ") + " LIMIT 1")
}

// planKill carries out a KILL of a session of the same agent's. Any other needs a permit, and reaches
// the server with the server's own id.
func (s *session) planKill(r *request, t *step, i int) error {
	part := s.part(r)
	id, ok := part.Target(i)
	if sibling, peer, found := s.gate.Sibling(id); ok && found && !t.covered {
		switch {
		case t.Control == classify.Kill:
			peer.End(wire.Deny(wire.Terminated, "the session was ended by KILL"))
		case !sibling.Withdraw(wire.ErrCancelled):
			peer.Cancel(nil)
		}
		t.Statement = &done
		t.replace([]byte(standIn(0)))
		return nil
	}
	if !t.covered {
		return wire.Deny(wire.Rejected, "session %d has ended", id)
	}
	if known, aliased := s.protocol.aliases.Load(id); ok && aliased {
		verb := "KILL CONNECTION"
		if t.Control == classify.Cancel {
			verb = "KILL QUERY"
		}
		t.replace(fmt.Appendf(nil, "%s %d", verb, known))
	}
	return nil
}

// planReadOnlyProbe answers with the client's own setting when MySQL Connector/J asks, as it does before
// each write, whether the session is read-only. Told of the guard, it would never send the write.
func (s *session) planReadOnlyProbe(t *step) {
	for _, variable := range []string{"@@session.transaction_read_only", "@@session.tx_read_only"} {
		if bytes.EqualFold(t.sql, []byte("SELECT "+variable)) {
			t.replace(fmt.Appendf(nil, "SELECT %t AS `%s` LIMIT 1", s.guard.ReadOnlySession(), variable))
		}
	}
}
