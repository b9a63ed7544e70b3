package faults

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/internal/operator/control"
	"writegate/internal/testdb"
	"writegate/locks"
	"writegate/test/lab"
)

const balancerConfig = `global
  maxconn 500
listen shop
  mode tcp
  balance roundrobin
  retries 5
  option redispatch 1
  timeout connect 1s
  timeout client 1h
  timeout server 1h
  bind %s
`

// team is three proxies behind HAProxy, with their lock lifted and a crowd on them.
type team struct {
	*crowd
	proxies []*lab.Proxy
	store   *testdb.DB
	// deciding has the cards that an operator is at, since a dead proxy's may keep one waiting.
	deciding sync.Map
}

// busyTeam takes the store by storeURL, which may lead through a relay.
func busyTeam(t *testing.T, dialect classify.Dialect, store *testdb.DB, storeURL string) *team {
	proxies := lab.StartTeam(t, dialect, 3, storeURL, roomForAll, lab.Set("connections.shop.max_sessions", 30))
	front, dir := &lab.Proxy{DB: proxies[0].DB, Addr: testdb.FreeAddr(t)}, t.TempDir()
	text := fmt.Sprintf(balancerConfig, front.Addr)
	for i, p := range proxies {
		text += fmt.Sprintf("  server proxy%d %s\n", i, p.Addr)
	}
	file := filepath.Join(dir, "haproxy.cfg")
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	balancer, err := testdb.StartProcess(exec.Command(testdb.Program(t, "haproxy"), "-db", "-f", file), filepath.Join(dir, "log"), syscall.SIGKILL)
	require.NoError(t, err)
	t.Cleanup(func() { balancer.End(syscall.SIGKILL) })
	require.NoError(t, balancer.AwaitListener(front.Addr))

	m := &team{crowd: newCrowd(t, front), proxies: proxies, store: store}
	m.unlock(proxies[0])
	m.join(m.operate)
	m.agents(6, 5*time.Millisecond, m.write)
	m.agents(2, 20*time.Millisecond, m.read)
	return m
}

// operate lists the cards on one proxy and decides on each on another, both at random.
func (m *team) operate(random *rand.Rand) {
	ctx := m.t.Context()
	anyProxy := func() *control.Client { return operatorOf(m.proxies[random.IntN(len(m.proxies))]) }
	for going := true; ctx.Err() == nil && (going || m.pool.Stats().InUse > 0); time.Sleep(10 * time.Millisecond) {
		going = going && m.rest(random, time.Millisecond)
		cards, _ := anyProxy().Pending(ctx)
		for _, card := range cards {
			intent, _, _ := strings.Cut(noteOf(&card), "-")
			if _, taken := m.deciding.LoadOrStore(card.ID, nil); taken {
				continue
			}
			api := anyProxy()
			m.members.Go(func() {
				defer m.deciding.Delete(card.ID)
				switch intent {
				case toApprove:
					_ = api.Approve(ctx, card.ID, control.Approval{})
				case toReject:
					_ = api.Reject(ctx, card.ID, "")
				}
			})
		}
	}
}

func (m *team) unlock(p *lab.Proxy) {
	lab.Until(m.t, "the unlock", func() bool {
		_, err := operatorOf(p).Unlock(m.t.Context(), lab.Connection, locks.Supervised, 24*time.Hour)
		return err == nil
	})
}

// lock locks through one proxy, and requires that no row is added from then until meanwhile has returned.
func (m *team) lock(p *lab.Proxy, meanwhile func()) (took time.Duration) {
	began := time.Now()
	_, err := operatorOf(p).Lock(m.t.Context(), lab.Connection)
	took = time.Since(began)
	require.NoError(m.t, err)
	rows := m.p.DB.Value(m.t, lab.CountNotes)
	meanwhile()
	require.Equal(m.t, rows, m.p.DB.Value(m.t, lab.CountNotes), "a write committed after lock had returned")
	return took
}

// someTries waits until the crowd has sent a few more writes.
func (m *team) someTries() {
	goal := m.notes.Load() + 10
	lab.Until(m.t, "more writes to be tried", func() bool { return m.notes.Load() >= goal })
}

// audit holds the rows in the database against the store, the proxies' chains, and what the clients were told.
func (m *team) audit() {
	t := m.t
	t.Helper()
	m.stop()
	m.lock(m.proxies[0], func() {})
	lab.Until(t, "every request to end", func() bool {
		return m.store.Value(t, "SELECT count(*) FROM writegate.requests WHERE status IN ('pending', 'approved', 'running') OR outcome = 'open'") == "0"
	})
	rows := m.auditRows()

	permits := map[string]int{}
	for _, p := range m.proxies {
		p.Stop(t)
		_, err := audit.Verify(p.StateDir)
		require.NoError(t, err)
		require.NoError(t, audit.Replay(p.StateDir, 0, func(record *audit.Record) error {
			if record.Entry.Status == activity.Running && record.Entry.DecidedBy == lab.Operator {
				permits[noteOf(&record.Entry)]++
			}
			return nil
		}))
	}
	recorded, endings := map[string]bool{}, map[activity.Status]int{}
	for _, body := range m.store.Column(t, "SELECT body FROM writegate.requests") {
		var entry activity.Entry
		require.NoError(t, json.Unmarshal([]byte(body), &entry))
		note := noteOf(&entry)
		if note == "" {
			continue
		}
		endings[entry.Status]++
		if entry.Committed != nil {
			assert.Equal(t, *entry.Committed, rows[note], "whether %s committed, as stored and as it did: %s", note, body)
		}
		recorded[note] = recorded[note] || entry.DecidedBy == lab.Operator && (entry.Outcome == activity.Committed || entry.Outcome == activity.InDoubt)
	}
	for note := range rows {
		assert.True(t, recorded[note], "%s is not in the store as approved and run", note)
		assert.Equal(t, 1, permits[note], "the permits of %s on the chains", note)
	}
	require.NotEmpty(t, rows)
	t.Logf("%d reads, %d writes sent, %d rows; endings: %v", m.reads.Load(), m.notes.Load(), len(rows), endings)
}
