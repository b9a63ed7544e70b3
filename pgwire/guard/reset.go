package guard

import "writegate/classify"

// RestoreAfterReset gives the statements that make the session's defaults, the read-only one included.
// They are needed behind a pooler, where RESET ALL and DISCARD ALL go back to the server's own.
func (g *Guard) RestoreAfterReset(sql []string) { g.restore = sql }

func (g *Guard) losesDefaults(statement *classify.Statement) bool {
	return statement.Control == classify.Reset && g.restore != nil
}

// leaveReset puts the defaults back before anything else of the client's is sent.
func (g *Guard) leaveReset(statement *classify.Statement) error {
	g.asked = g.askedAtLogin
	if !g.losesDefaults(statement) {
		return nil
	}
	// A reset that has committed leaves the next transaction writable, so only the guard may use that one.
	if statement.Is(classify.Standalone) {
		if _, ok := g.link.Try(g.restore...); !ok {
			return ErrLost
		}
		return nil
	}
	// RESET ALL leaves its own transaction read-only, and stands or falls with these. Alone in a Query
	// it has committed, but then nothing of the client's runs before End.
	g.link.Send(g.restore...)
	g.suspect = true
	return nil
}
