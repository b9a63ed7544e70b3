package pgwire

import (
	"github.com/jackc/pgx/v5/pgproto3"

	"writegate/classify"
	"writegate/pgwire/codec"
	"writegate/pgwire/guard"
)

// A read always runs read-only, so the server would tell a client that can write that it cannot.
// Where the client asks, the proxy corrects the answer.

const readOnlyNow = "transaction_read_only"

// columnsOff gives the columns in which a statement shows a read-only setting that is on only for
// the guard's sake.
func (r *run) columnsOff(statement *classify.Statement) (columns []int) {
	for i, name := range statement.Shows {
		if name == readOnlyDefault && r.defaultsToWritable() || name == readOnlyNow && r.writableNow() {
			columns = append(columns, i)
		}
	}
	return columns
}

func (r *run) defaultsToWritable() bool {
	return !r.session.standby.Load() && !r.session.guard.ReadOnlySession() && r.session.gate.Tx.MayWrite()
}

// writableNow reports whether a write could run in place of the next statement.
func (r *run) writableNow() bool {
	if r.session.guard.Status() == guard.Idle {
		return r.defaultsToWritable()
	}
	if !r.session.guard.Writable() || !r.session.gate.Tx.MayWrite() {
		return false
	}
	// Only the server knows what savepoints and chains have left of the client's own READ ONLY.
	r.session.guard.Enter(guard.Step{Statement: &classify.Statement{Control: classify.SetTransaction}})
	shown := result{keep: 1}
	r.session.sendOwn(reply{show: showErrors, result: &shown}, []byte("SHOW "+readOnlyNow), nil, noValues)
	return r.session.link.drain() && shown.table != nil && *shown.table.Rows[0][0] == "off"
}

// turnOff gives a DataRow with "off" for "on" in the given columns.
func turnOff(message []byte, columns []int) []byte {
	var row pgproto3.DataRow
	if row.Decode(message[codec.HeaderBytes:]) != nil {
		return message
	}
	for _, i := range columns {
		if i < len(row.Values) && string(row.Values[i]) == "on" {
			row.Values[i] = []byte("off")
		}
	}
	return encode(nil, &row)
}

// reportedDefault is the default that a ParameterStatus gives: the client's own, whatever the lock.
// Clients that look for a primary would otherwise pass this server by.
func (s *session) reportedDefault() string {
	if s.guard.ReadOnlySession() {
		return "on"
	}
	return "off"
}
