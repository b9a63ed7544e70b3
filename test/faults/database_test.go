package faults

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

// cable carries the proxy's links to the database, and can lose what is on them.
type cable struct {
	// Once the proxy has sent trigger on a link, nothing more comes back on it.
	trigger atomic.Pointer[string]
	// cut loses everything, in both directions.
	cut atomic.Bool
}

// startWithCable runs a proxy that reaches its database through a cable.
func startWithCable(t *testing.T, db *testdb.DB) (*lab.Proxy, *cable) {
	c := &cable{}
	return lab.StartOn(t, db, lab.Set("connections.shop.upstream", lab.Relay(t, db, c.carry))), c
}

func (c *cable) carry(near, far net.Conn) {
	var deaf atomic.Bool
	go func() {
		defer near.Close()
		_, _ = io.Copy(lossy{near, func([]byte) bool { return deaf.Load() || c.cut.Load() }}, far)
	}()
	_, _ = io.Copy(lossy{far, func(sent []byte) bool {
		if trigger := c.trigger.Load(); trigger != nil && bytes.Contains(sent, []byte(*trigger)) {
			deaf.Store(true)
		}
		return c.cut.Load()
	}}, near)
}

type lossy struct {
	to    io.Writer
	loses func([]byte) bool
}

func (l lossy) Write(b []byte) (int, error) {
	if l.loses(b) {
		return len(b), nil
	}
	return l.to.Write(b)
}

func TestFaultCatalogLoadOutlivesItsSession(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		db := testdb.New(t, dialect)
		midLoad := []byte(lab.Pick(dialect, "json_agg", "information_schema.views"))
		var cuts atomic.Int32
		p := lab.StartOn(t, db, lab.Set("connections.shop.upstream", lab.Relay(t, db, func(near, far net.Conn) {
			go func() {
				defer near.Close()
				_, _ = io.Copy(near, far)
			}()
			_, _ = io.Copy(lossy{far, func(sent []byte) bool {
				if bytes.Contains(sent, midLoad) && cuts.Add(1) <= 2 {
					far.Close()
				}
				return false
			}}, near)
		})))
		requireReads(t, p.Connect(t))
		assert.Greater(t, cuts.Load(), int32(2))
		assert.NotContains(t, p.Process.Log(), "cannot read the database's catalog")
	})
}

func TestFaultDatabaseRestarts(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		db := testdb.Private(t, dialect, testdb.Options{})
		db.SQL.SetMaxIdleConns(0)
		p, cable := startWithCable(t, db)

		// One session is held, behind an uncommitted write.
		p.Unlock(t, "--mode", "auto-accept-edits")
		holder := p.Connect(t)
		holder.Exec(t, "BEGIN")
		holder.Exec(t, changeOrder)
		held := holder.Go("DELETE FROM customers")
		card := p.Card(t)

		// Two have committed, and the answers are lost: one by COMMIT, and one outside a transaction.
		committer := p.Connect(t)
		committer.Exec(t, "BEGIN")
		committer.Exec(t, "INSERT INTO notes (body) VALUES ('explicit')")
		lone := p.Connect(t)
		cable.trigger.Store(new("COMMIT"))
		commit := committer.Go("COMMIT")
		lab.Until(t, "the first commit", func() bool { return len(p.Notes(t)) == 1 })
		cable.trigger.Store(new("COMMIT"))
		autocommit := lone.Go("INSERT INTO notes (body) VALUES ('implicit')")
		lab.Until(t, "the second commit", func() bool { return len(p.Notes(t)) == 2 })
		cable.trigger.Store(nil)

		db.Server.Crash()
		for _, call := range []*lab.Call{held, commit, autocommit} {
			assert.NotContains(t, call.Fails(t).Error(), "rolled back")
		}
		assert.Equal(t, activity.Withdrawn, entryOf(t, p, card.ID).Status)
		_, err := lab.TryConnect(t, p.URL(lab.Agent))
		assert.ErrorContains(t, err, "the database cannot be reached")

		require.NoError(t, db.Server.Start())
		p.Fails(t, "approve", card.ID)
		awaitSessions(t, p, 0)
		requireUndone(t, p)
		assert.Equal(t, new(false), p.Entry(t, changeOrder).Committed)
		assert.Nil(t, p.Entry(t, "explicit").Committed, "the proxy cannot know")
		assert.Nil(t, p.Entry(t, "implicit").Committed, "the proxy cannot know")

		// New sessions work, under both guards, and nothing was sent again.
		session := connectAgain(t, p)
		requireReads(t, session)
		session.Exec(t, insertNote, "after")
		require.Error(t, session.Go("SELECT vouched_note('disguised')").Fails(t))
		assert.Equal(t, []string{"explicit", "implicit", "after"}, p.Notes(t))
		requireChain(t, p)
	})
}

func TestFaultDatabaseFallsSilent(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p, cable := startWithCable(t, testdb.New(t, dialect))
		p.Unlock(t, "--mode", "full-access")
		writer, reader := p.Connect(t), p.Connect(t)
		writer.Exec(t, "BEGIN")
		writer.Exec(t, changeOrder)

		cable.cut.Store(true)
		read := reader.Go("SELECT 1")
		p.Lock(t)
		// The rollback gets no answer, so the session ends instead.
		awaitSessions(t, p, 1)
		requireUndone(t, p)
		p.Stop(t)
		require.Error(t, read.Fails(t))
	})
}
