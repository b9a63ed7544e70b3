package faults

import (
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/operator/history"
	"writegate/internal/store/sqlite"
	"writegate/internal/testdb"
	"writegate/locks"
	"writegate/test/lab"
)

// busy starts a proxy with its lock lifted, and a crowd on it.
func busy(t *testing.T, dialect classify.Dialect) (*lab.Proxy, *crowd) {
	p := lab.Start(t, dialect, roomForAll)
	p.Unlock(t, "--for", "24h")
	c := newCrowd(t, p)
	c.operator(5 * time.Millisecond)
	c.agents(6, 5*time.Millisecond, c.write)
	c.agents(2, 20*time.Millisecond, c.read)
	return p, c
}

func TestFaultKilledAtRandomMoments(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p, c := busy(t, dialect)
		random := rand.New(rand.NewPCG(9, 9))
		moment := func(within time.Duration) { time.Sleep(time.Duration(random.Int64N(int64(within)))) }
		kills := length(5, 200)
		for kill := range kills {
			// Every fifth kill aims at the start, where the last crash is being cleared up.
			if kill%5 == 3 {
				moment(40 * time.Millisecond)
			} else {
				c.await(1 + random.IntN(8))
				moment(50 * time.Millisecond)
			}
			p.Kill()
			require.NoError(t, p.Begin())
		}
		c.await(1)
		t.Logf("%d kills", kills)
		c.audit()
	})
}

func TestFaultShutdownUnderLoad(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p, c := busy(t, dialect)
		for range length(2, 30) {
			c.await(5)
			p.Stop(t)
			requests, err := sqlite.OpenCopy(t.Context(), p.StateDir)
			require.NoError(t, err)
			defer requests.Close()
			stopped := history.History{Requests: requests, Reads: history.Stopped(p.StateDir)}
			entries, err := history.Collect(stopped.Query(t.Context(), activity.Filter{Limit: 1000}))
			require.NoError(t, err)
			for _, entry := range entries {
				assert.False(t, entry.Status == activity.Running || entry.HeldUntil != nil, "a shutdown left %s open", entry.ID)
			}
			require.NoError(t, p.Launch())
		}
		c.audit()
	})
}

func TestFaultReloadUnderLoad(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p, c := busy(t, dialect)
		second := map[string]any{"listen": testdb.FreeAddr(t), "upstream": p.DB.URL}
		for round := range length(2, 30) {
			c.await(2)
			p.Reload(t, lab.Set("connections.second", second), lab.Set("connections.shop.read_functions", []string{fmt.Sprint("f", round)}))
			c.await(2)
			require.NoError(t, os.WriteFile(p.ConfigFile, []byte("connections: ["), 0o600))
			p.Hangup(t)
			p.Reload(t, lab.Set("connections.second", nil), lab.Set("agents.reader.password", fmt.Sprint("another-password-", round)))
		}
		c.stop()
		c.requireUndisturbed()
		c.audit()
	})
}

func TestFaultLockingUnderLoad(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p, c := busy(t, dialect)
		api := operatorOf(p)
		for range length(8, 200) {
			c.await(2)
			_, err := api.Lock(t.Context(), lab.Connection)
			require.NoError(t, err)
			_, err = api.Unlock(t.Context(), lab.Connection, locks.Supervised, time.Hour)
			require.NoError(t, err)
		}
		c.audit()
	})
}

func TestFaultTwoProxiesOnOneStateDirectory(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		write := p.Connect(t).Go(insertNote, "held")
		card := p.Card(t)

		rival, err := lab.Prepare(lab.Binary(t), p.DB, lab.Set("state_dir", p.StateDir))
		require.NoError(t, err)
		defer rival.Close()
		assert.ErrorContains(t, rival.Launch(), "another writegate is already using the state directory")

		// The first still has its socket, its card and its log.
		p.Approve(t, card.ID)
		write.Succeeds(t)
		assert.Equal(t, activity.Succeeded, entryOf(t, p, card.ID).Status)

		p.Lock(t)
		p.Kill()
		require.NoError(t, rival.Launch())
		rival.Connect(t).Go(insertNote, "refused").Denied(t, engine.Locked)
		rival.Stop(t)
		requireChain(t, p)
	})
}
