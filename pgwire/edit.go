package pgwire

import (
	"slices"

	"writegate/internal/engine"
	"writegate/pgwire/codec"
)

var errEditedColumns = engine.Deny(engine.Rejected,
	"an operator's edit returns other columns than the statement that the driver prepared, so it did not run; send it again")

// keepsColumns reports whether the client can read the rows of an edit, which has just been parsed
// in its statement's place. One that does not describe its portal goes by the statement's columns.
func (r *run) keepsColumns(original *statement) bool {
	describes := func(m message) bool {
		return m.kind == codec.MsgDescribe && m.statement == original && r.bytes(&m)[codec.HeaderBytes] == codec.OfPortal
	}
	if slices.ContainsFunc(r.batch.messages, describes) {
		return true
	}
	var was, is statement
	r.session.sendAs(reply{show: showErrors, statement: &was, result: &result{keep: 1}}, codec.MsgDescribe, []byte{codec.OfStatement}, codec.CString(original.name))
	r.session.sendAs(reply{show: showErrors, statement: &is, result: &result{keep: 1}}, codec.MsgDescribe, []byte{codec.OfStatement}, ownCName)
	// After a failure the server skips the Bind anyway.
	return !r.session.link.drain() || slices.EqualFunc(was.columns, is.columns, func(a, b column) bool { return a.oid == b.oid })
}
