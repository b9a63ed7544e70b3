package gate

import "writegate/internal/engine"

// Drain starts a shutdown for one session. It is called again and again, and ends the session once that cuts
// nothing short. A call that could be sent again is told to, and its card stays.
func (s *Session) Drain() {
	if phase, _ := s.Phase(); phase == engine.Idle {
		s.End(ErrShutdown)
	} else if a := s.admission.Load(); a != nil {
		if h := s.gate().holdOf(a.call); h != nil {
			h.drainOnce.Do(h.wake)
		}
	}
}

// draining reports whether the proxy is shutting down.
func (g *Gate) draining() bool { return g.admitting.Err() != nil }
