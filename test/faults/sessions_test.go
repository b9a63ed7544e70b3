package faults

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/test/lab"
)

func TestLimitSessions(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		const most = 5
		p := lab.Start(t, dialect, lab.Set("connections.shop.max_sessions", most))
		sessions, logins := make([]*lab.Session, 3*most), []*lab.Call{}
		for i := range sessions {
			logins = append(logins, lab.Go(func() (_ int64, err error) {
				sessions[i], err = lab.TryConnect(t, p.URL(lab.Agent))
				return 0, err
			}))
		}
		var open []*lab.Session
		for i, login := range logins {
			if _, err := login.Wait(t); err != nil {
				lab.Denied(t, err, engine.TooManySessions)
			} else {
				open = append(open, sessions[i])
			}
		}
		require.Len(t, open, most)
		requireReads(t, open[0])
		open[0].Close()
		requireReads(t, connectAgain(t, p))
	})
}

func TestLimitIdleTransaction(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t, "--mode", "auto-accept-edits")
		idle, reader, writer, waiter := p.Connect(t), p.Connect(t), p.Connect(t), p.Connect(t)
		requireReads(t, idle)
		for _, session := range []*lab.Session{reader, writer, waiter} {
			session.Exec(t, "BEGIN")
			requireReads(t, session)
		}
		writer.Exec(t, changeOrder)
		held := waiter.Go("DELETE FROM notes")
		card := p.Card(t)

		p.Reload(t, lab.Set("connections.shop.idle_transaction_timeout", "200ms"))
		awaitSessions(t, p, 2)
		requireUndone(t, p)
		require.Error(t, writer.Go("COMMIT").Fails(t))
		assert.Equal(t, new(false), p.Entry(t, changeOrder).Committed)

		// Neither a session outside a transaction nor one that waits for an operator is idle in one.
		requireReads(t, idle)
		p.Approve(t, card.ID)
		held.Succeeds(t)
	})
}

func TestLimitStatementTime(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t, "--mode", "auto-accept-edits")
		reader, writer, waiter := p.Connect(t), p.Connect(t), p.Connect(t)
		requireReads(t, reader)
		held := waiter.Go("DELETE FROM notes")
		card := p.Card(t)
		blocker := lab.Connect(t, p.DB.URL)
		blocker.Exec(t, "BEGIN")
		blocker.Exec(t, changeOrder)

		p.Reload(t, lab.Set("connections.shop.statement_timeout", "500ms"))
		read := reader.Go(lab.Pick(dialect, "SELECT pg_sleep(600)", "SELECT id FROM orders WHERE SLEEP(600) = 0"))
		write := writer.Go(changeOrder)
		assert.Contains(t, read.Denied(t, engine.Cancelled), "500ms")
		assert.False(t, write.Done(), "the limit is for reads")
		blocker.Exec(t, "ROLLBACK")
		write.Succeeds(t)

		// The sessions live on, and the wait for an operator did not count.
		p.Reload(t, lab.Set("connections.shop.statement_timeout", nil))
		requireReads(t, reader)
		requireReads(t, writer)
		p.Approve(t, card.ID)
		held.Succeeds(t)
	})
}
