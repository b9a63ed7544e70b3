package proxy

import (
	"runtime/debug"

	"writegate/internal/engine"
)

// contain, when deferred, turns a panic on a goroutine that works for the session into the end of
// that session alone. Closing the client's socket needs nothing of the protocol that has just failed.
func (s *session) contain() {
	if failure := recover(); failure != nil {
		s.connection.reportPanic(failure)
		s.Withdraw(errFailed)
		_ = s.client.Close()
	}
}

func (c *connection) reportPanic(failure any) {
	c.log.Error("panic in a session", "panic", failure, "stack", string(debug.Stack()))
}

// containedPeer is a Peer whose panic ends its own session, whichever goroutine called it.
type containedPeer struct {
	engine.Peer
	session *session
}

func (p containedPeer) Cancel(cause *engine.Denial) {
	defer p.session.contain()
	p.Peer.Cancel(cause)
}

func (p containedPeer) Revoke() {
	defer p.session.contain()
	p.Peer.Revoke()
}

func (p containedPeer) End(cause *engine.Denial) {
	defer p.session.contain()
	p.Peer.End(cause)
}
