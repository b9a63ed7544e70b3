package pgwire

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"writegate/internal/engine"
)

const cancelTime = 2 * time.Second

// Cancel implements engine.Canceller.
func (p *Protocol) Cancel(key []byte) bool {
	found, ok := p.cancellable.Load(string(key))
	if !ok {
		return false
	}
	s := found.(*session)
	if !s.gate.Withdraw() {
		s.Cancel(nil)
	}
	return true
}

// Is implements engine.Peer.
func (s *session) Is(id uint64) bool { return id != 0 && id == uint64(s.pid.Load()) }

// Cancel implements engine.Peer. It returns once the server has signalled the backend.
func (s *session) Cancel(cause *engine.Denial) {
	s.cancelling.Lock()
	defer s.cancelling.Unlock()
	busy := false
	s.link.update(func() {
		busy = s.link.owed > 0
		if busy {
			s.link.cancelCause = cause
		}
	})
	if !busy {
		return
	}
	ctx, done := context.WithTimeout(context.Background(), cancelTime)
	defer done()
	conn, err := pgconn.Construct(s.upstream)
	if err == nil {
		err = conn.CancelRequest(ctx)
	}
	if err != nil {
		s.host.Log().Warn("a statement could not be cancelled", "error", err)
	}
}

// RollBack implements engine.Peer.
func (s *session) RollBack() {
	s.turn.Lock()
	defer s.turn.Unlock()
	if s.ctx.Err() == nil {
		s.rollBack()
	}
}

func (s *session) mustRollBack() bool { return engine.StateOf(s.gate.Tx) == engine.TxRevoked }

// rollBack carries out a revocation, if one is due.
func (s *session) rollBack() {
	state, revocation := s.gate.Tx.State()
	if state != engine.TxRevoked {
		return
	}
	s.link.drain()
	skipping := s.link.state().skipping
	if err := s.guard.Revoke(); err != nil {
		s.stop(revocation)
	} else if skipping {
		s.resumeSkipping()
	}
}
