package pgwire

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"writegate/internal/engine"
)

const (
	cancelTime = 2 * time.Second
	// cancelInterval spaces repeated cancels: one that arrives between two statements is lost.
	cancelInterval = 50 * time.Millisecond
	// revokeTime is how long a rollback may take to start before the session is ended instead.
	revokeTime = 3 * time.Second
)

// cancel serves a CancelRequest.
func (p *Protocol) cancel(key []byte) {
	if found, ok := p.cancellable.Load(string(key)); ok {
		if s := found.(*session); !s.gate.Withdraw(engine.ErrCancelled) {
			s.Cancel(nil)
		}
	}
}

// Is implements engine.Peer.
func (s *session) Is(id uint64) bool { return id != 0 && id == uint64(s.pid.Load()) }

// Cancel implements engine.Peer. It returns once the server has signalled the backend.
func (s *session) Cancel(cause *engine.Denial) {
	s.cancelling.Lock()
	defer s.cancelling.Unlock()
	busy := false
	s.link.update(func() {
		if busy = s.link.owed > 0; busy {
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

// Revoke implements engine.Peer.
func (s *session) Revoke() {
	denial := s.gate.Revoked()
	if denial == nil {
		return
	}
	watchdog := time.AfterFunc(revokeTime, func() { s.stop(denial) })
	defer watchdog.Stop()
	for s.ctx.Err() == nil && s.mustRollBack() {
		if s.turn.TryLock() {
			if !s.link.busy() && s.ctx.Err() == nil {
				s.rollBack()
			}
			s.turn.Unlock()
		}
		if s.mustRollBack() {
			s.Cancel(nil)
			time.Sleep(cancelInterval)
		}
	}
	if s.ctx.Err() != nil {
		s.End(denial)
	}
}

func (s *session) mustRollBack() bool {
	denial := s.gate.Revoked()
	return denial != nil && denial != s.rolledBack.Load()
}

// rollBack carries out a revocation, if one is due.
func (s *session) rollBack() {
	if !s.mustRollBack() {
		return
	}
	s.rolledBack.Store(s.gate.Revoked())
	s.link.drain()
	skipping := s.link.state().skipping
	if err := s.guard.Revoke(); err != nil {
		s.stop(s.rolledBack.Load())
	} else if skipping {
		s.resumeSkipping()
	}
}
