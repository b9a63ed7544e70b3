package gate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/contention"
	"writegate/internal/engine"
)

// listedLocks is how many locks, or waiters, a card names.
const listedLocks = 5

// holdings gives a card's warning of the locks that its session already has, if it has any.
func (s *Session) holdings() (warnings []string) {
	if s.tx.size() == 0 && !s.tx.mayHoldState() || s.Backend() == 0 {
		return nil
	}
	c := s.connection
	var locks []string
	if c.Upstream.Dialect == classify.Postgres {
		c.lookout.mu.Lock()
		defer c.lookout.mu.Unlock()
		c.monitor(s.server(), func(ctx context.Context, m *contention.Monitor) (err error) {
			locks, err = m.Held(ctx, s.Backend())
			return err
		})
	}
	if len(locks) == 0 && s.tx.size() > 0 {
		for _, table := range s.doing.writtenTables() {
			locks = append(locks, "rows of "+table)
		}
	}
	if len(locks) == 0 {
		return nil
	}
	return []string{"While it waits, its transaction holds locks on " + shortList(locks) + "."}
}

// withWaiters adds to a card who is waiting for its session now.
func (g *Gate) withWaiters(request *approvals.Request, card activity.Entry) activity.Entry {
	found, _ := g.sessions.Load(card.Session)
	s, _ := found.(*Session)
	if s == nil || request.Unattended() || request.Owner != g.owner || phaseOf(s.phase.Load()) != engine.Waiting {
		return card
	}
	waiters := s.obstruction.waiters.Load()
	if waiters == nil || len(*waiters) == 0 {
		return card
	}
	var names []string
	for _, wait := range *waiters {
		if wait.Backend == 0 {
			names = append(names, "a session that the proxy's account cannot see")
		} else {
			names = append(names, fmt.Sprintf("backend %d of %s", wait.Backend, wait.User))
		}
	}
	card.Warnings = append(slices.Clone(card.Warnings), fmt.Sprintf("The application is waiting for its transaction's locks: %s. "+
		"After %s of that, the transaction is rolled back.", shortList(names), s.connection.Settings().MaxBlocking))
	return card
}

func shortList(items []string) string {
	text := strings.Join(items[:min(len(items), listedLocks)], "; ")
	if more := len(items) - listedLocks; more > 0 {
		text += fmt.Sprintf("; and %d more", more)
	}
	return activity.ValidText(text)
}
