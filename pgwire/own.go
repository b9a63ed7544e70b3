package pgwire

import (
	"writegate/internal/engine"
	"writegate/pgwire/codec"
	"writegate/pgwire/guard"
)

// ownName names the proxy's own statement and portal, which leaves the client's unnamed ones alone.
// It is closed before each use, so nothing that a client has put there can run.
const ownName = "writegate_own"

var (
	ownCName  = codec.CString(ownName)
	noValues  = make([]byte, 6) // no formats, no values and no result formats
	allRows   = make([]byte, 4)
	syncBytes = codec.AppendMessage(nil, codec.MsgSync)
)

// ownStatements sends the proxy's statements on the client's session. It is the guard's link.
type ownStatements struct{ session *session }

// Send implements guard.Link.
func (o ownStatements) Send(sql ...string) {
	for _, text := range sql {
		o.session.sendOwn(reply{show: showErrors}, []byte(text), nil, noValues)
	}
}

// Commit implements guard.Link.
func (o ownStatements) Commit() {
	o.session.sendOwn(reply{show: showNotices, deferred: o.session.atCommit}, []byte("COMMIT"), nil, noValues)
	o.session.closeCheck()
}

// Wait implements guard.Link.
func (o ownStatements) Wait() bool { return o.session.link.drain() }

// Sync implements guard.Link. It gives 0 if the database has gone.
func (o ownStatements) Sync() guard.Status { return o.session.sync(showNotices) }

// Fail implements guard.Link.
func (o ownStatements) Fail(denial *engine.Denial) { o.session.fail(denial) }

// Try implements guard.Link.
func (o ownStatements) Try(sql ...string) (guard.Status, bool) { return o.session.try(sql...) }

// try runs statements that put the session's state right, so no cancel may reach them.
func (s *session) try(sql ...string) (guard.Status, bool) {
	s.cancelling.Lock()
	defer s.cancelling.Unlock()
	var last result
	for i, text := range sql {
		r := reply{show: showNothing}
		if i == len(sql)-1 {
			r.result = &last
		}
		s.sendOwn(r, []byte(text), nil, noValues)
	}
	status := s.sync(showNothing)
	return status, status != 0 && last.tag != "" && last.err == ""
}

// sync sends a Sync, unless the server has nothing to end, and waits for it.
func (s *session) sync(show showing) guard.Status {
	if s.link.sent == sentSync {
		s.link.drain()
	}
	if s.link.sent != sentSync || s.link.state().skipping {
		s.link.send(reply{to: codec.MsgSync, show: show}, syncBytes)
		s.link.drain()
	}
	if s.link.state().closed {
		return 0
	}
	if status := s.link.takeStatus(); status != 0 {
		return status
	}
	return s.guard.Status()
}

// fail has the server itself fail at this point, so that the transaction and the rest of the
// pipeline fare exactly as after any error.
func (s *session) fail(denial *engine.Denial) {
	s.parseOwn(reply{show: showErrors, denial: denial}, []byte(guard.Failure), nil)
	s.link.drain()
}

// resumeSkipping puts the server back to ignoring the client's messages, after a Sync of the proxy's.
func (s *session) resumeSkipping() {
	s.parseOwn(reply{show: showNothing}, []byte(guard.Failure), nil)
	s.link.drain()
}

// sendOwn runs one statement. r is the reply to its Execute, and tail its Bind after the names.
func (s *session) sendOwn(r reply, sql []byte, types []uint32, tail []byte) {
	step := reply{show: r.show, result: r.result}
	s.closeName(r.show, codec.OfPortal, ownCName)
	s.parseOwn(step, sql, types)
	s.sendAs(step, codec.MsgBind, ownCName, ownCName, tail)
	if r.result != nil && r.result.keep > 0 {
		s.sendAs(step, codec.MsgDescribe, []byte{codec.OfPortal}, ownCName)
	}
	s.sendAs(r, codec.MsgExecute, ownCName, allRows)
	s.closeName(r.show, codec.OfPortal, ownCName)
	s.closeName(r.show, codec.OfStatement, ownCName)
}

func (s *session) parseOwn(r reply, sql []byte, types []uint32) {
	s.closeName(max(r.show, showErrors), codec.OfStatement, ownCName)
	s.sendAs(r, codec.MsgParse, codec.ParseBody(ownCName, sql, types))
}

func (s *session) closeName(show showing, of byte, name []byte) {
	s.sendAs(reply{show: show}, codec.MsgClose, []byte{of}, name)
}

func (s *session) sendAs(r reply, kind byte, pieces ...[]byte) {
	r.to = kind
	s.link.send(r, codec.AppendMessage(nil, kind, pieces...))
}

// holdsSecret reports whether a message's text may have a password or a key in it.
func (m *message) holdsSecret() bool {
	return m.verdict != nil && (m.verdict.Masked != "" || m.verdict.Secrets != nil)
}

// replaceShownText takes the last statement out of pg_stat_activity, where it would stay for other
// agents to read. An empty text can be parsed in any state of a transaction, and takes no snapshot.
func (s *session) replaceShownText() {
	s.cancelling.Lock()
	defer s.cancelling.Unlock()
	s.parseOwn(reply{show: showNothing}, nil, nil)
	s.closeName(showNothing, codec.OfStatement, ownCName)
	s.sync(showNothing)
}
