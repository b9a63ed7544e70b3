package faults

import (
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/operator/control"
	"writegate/test/lab"
)

func logTimes(t *testing.T, what string, times []time.Duration) {
	slices.Sort(times)
	t.Logf("%d %s: median %s, longest %s", len(times), what, times[len(times)/2].Round(time.Millisecond), times[len(times)-1].Round(time.Millisecond))
}

func awaitStore(t *testing.T, p *lab.Proxy, usable bool) (problem string) {
	t.Helper()
	lab.Until(t, "the store's state in the status", func() bool {
		c, err := operatorOf(p).Connection(t.Context(), lab.Connection)
		problem = c.Problem
		return err == nil && (problem == "") == usable && (usable || c.Locked)
	})
	return problem
}

func TestFaultTeamKilled(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		store := lab.NewStore(t)
		m, random := busyTeam(t, dialect, store, store.URL), rand.New(rand.NewPCG(17, 5))
		// The two dialects make 1,000 together.
		kills := length(4, 500)
		var locking []time.Duration
		for kill := 1; kill <= kills; kill++ {
			m.await(1)
			time.Sleep(time.Duration(random.Int64N(int64(20 * time.Millisecond))))
			i := random.IntN(len(m.proxies))
			m.proxies[i].Kill()
			require.NoError(t, m.proxies[i].Launch())
			if kill%length(4, 100) == 0 {
				other := m.proxies[(i+1)%len(m.proxies)]
				locking = append(locking, m.lock(other, m.someTries))
				m.unlock(m.proxies[i])
			}
		}
		m.await(1)
		t.Logf("%d kills", kills)
		logTimes(t, "locks just after a kill", locking)
		m.audit()
	})
}

func TestFaultTeamLocking(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		store := lab.NewStore(t)
		m := busyTeam(t, dialect, store, store.URL)
		var locking []time.Duration
		for round := range length(5, 100) {
			m.await(2)
			locking = append(locking, m.lock(m.proxies[round%3], m.someTries))
			m.unlock(m.proxies[(round+1)%3])
		}
		logTimes(t, "locks", locking)
		m.audit()
	})
}

func TestFaultTeamFrozen(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		store := lab.NewStore(t)
		m := busyTeam(t, dialect, store, store.URL)
		var locking []time.Duration
		for round := range length(1, 6) {
			frozen, other := m.proxies[round%3], m.proxies[(round+1)%3]
			m.await(2)
			session := frozen.Connect(t)
			session.Exec(t, "BEGIN")
			write := session.Go(changeOrder)
			var id string
			lab.Until(t, "the card", func() bool {
				for _, card := range other.Pending(t) {
					if card.Statements[0].SQL == changeOrder {
						id = card.ID
					}
				}
				return id != ""
			})
			other.Approve(t, id)
			write.Succeeds(t)

			require.NoError(t, frozen.Process.Freeze())
			commit := session.Go("COMMIT")
			locking = append(locking, m.lock(other, func() {
				requireUndone(t, other)
				// Every other time it wakes to a lock that has been lifted again.
				if round%2 == 1 {
					require.NoError(t, frozen.Process.Signal(syscall.SIGCONT))
					awaitStore(t, frozen, true)
					m.someTries()
				}
			}))
			m.unlock(other)
			require.NoError(t, frozen.Process.Signal(syscall.SIGCONT))
			commit.Fails(t)
			requireUndone(t, other)
			assert.Contains(t, []activity.Outcome{activity.InDoubt, activity.RolledBack}, entryOf(t, other, id).Outcome)
			awaitStore(t, frozen, true)
		}
		m.await(2)
		logTimes(t, "locks with a frozen proxy", locking)
		m.audit()
	})
}

// valve is a link's writer that holds everything back while stall is locked.
type valve struct {
	io.Writer
	stall *sync.RWMutex
}

func (v valve) Write(b []byte) (int, error) {
	v.stall.RLock()
	v.stall.RUnlock() //nolint:staticcheck,gocritic // it only waits
	return v.Writer.Write(b)
}

func TestFaultTeamLosesItsStore(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		store := lab.NewStore(t)
		var stall sync.RWMutex
		m := busyTeam(t, dialect, store, lab.Relay(t, store, func(proxy, server net.Conn) {
			go func() {
				_, _ = io.Copy(valve{server, &stall}, proxy)
				server.Close()
			}()
			_, _ = io.Copy(valve{proxy, &stall}, server)
		}))
		whileLost := func(p *lab.Proxy) {
			session := p.Connect(t)
			requireReads(t, session)
			assert.Contains(t, awaitStore(t, p, false), "store")
			requireReads(t, p.Connect(t))
			assert.ErrorContains(t, session.Go(changeOrder).Fails(t), "store")
		}
		for round := range length(1, 5) {
			p := m.proxies[round%3]
			m.await(2)
			store.Server.Crash()
			require.NoError(t, store.Server.Start())
			m.await(5)

			func() {
				stall.Lock()
				defer stall.Unlock()
				whileLost(p)
			}()
			m.await(5)
			if round == 0 && length(false, true) {
				store.Server.Stop()
				whileLost(p)
				require.NoError(t, store.Server.Start())
			}
		}

		// A lock that cannot be saved says so, and holds everywhere once it can be.
		store.Server.Stop()
		_, err := operatorOf(m.proxies[1]).Lock(t.Context(), lab.Connection)
		require.ErrorContains(t, err, "not on others")
		require.NoError(t, store.Server.Start())
		for _, p := range m.proxies {
			lab.Until(t, "the lock", func() bool {
				var connections []control.Connection
				p.Get(t, "/v1/connections", &connections)
				return connections[0].Locked && connections[0].Problem == ""
			})
		}
		m.audit()
	})
}
