package stories

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/operator/control"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

func allSessions(t *testing.T, p *lab.Proxy) (sessions []control.Session) {
	t.Helper()
	p.Get(t, "/v1/sessions", &sessions)
	return sessions
}

func TestProxiesAreOne(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		store := lab.NewStore(t)
		team := lab.StartTeam(t, dialect, 3, store.URL)
		a, b, c := team[0], team[1], team[2]
		c.Unlock(t)

		t.Run("a card is the same everywhere, and an edit is counted by its session", func(t *testing.T) {
			write := a.Connect(t).Go("UPDATE orders SET status = 'edited' WHERE id < 3")
			card := boundCard(t, a)
			require.NotNil(t, card.Statements[0].Impact.Sample)
			assert.Equal(t, card, b.Card(t))
			edit := "UPDATE orders SET status = 'edited' WHERE id = 1"
			var preview activity.Entry
			require.NoError(t, json.Unmarshal([]byte(b.Run(t, "show", card.ID, "--sql", edit, "--json")), &preview))
			assert.Equal(t, new(int64(1)), preview.Statements[0].Impact.Rows)
			b.Approve(t, card.ID, "--sql", edit)
			assert.EqualValues(t, 1, write.Succeeds(t))
			c.AwaitOutcome(t, edit, activity.Committed)
		})

		t.Run("first sends at once make one card", func(t *testing.T) {
			for round := range 3 {
				var calls []*lab.Call
				for _, session := range []*lab.Session{a.Connect(t), b.Connect(t), c.Connect(t)} {
					calls = append(calls, session.Go(lab.InsertBoundNote, fmt.Sprint("twin ", round)))
				}
				lab.Until(t, "two calls to give way", func() bool {
					done := 0
					for _, call := range calls {
						if call.Done() {
							done++
						}
					}
					return done == 2
				})
				b.Approve(t, a.Card(t).ID)
				lab.Until(t, "the write", func() bool { return len(a.Notes(t)) == round+1 })
			}
		})

		t.Run("a password is on the card and not in the store", func(t *testing.T) {
			sql := lab.Pick(dialect, "CREATE ROLE team_user PASSWORD 'hunter2-secret'", "CREATE USER team_user IDENTIFIED BY 'hunter2-secret'")
			write := a.Connect(t).Go(sql)
			id := boundCard(t, a).ID
			lab.Until(t, "the whole card", func() bool { return c.Card(t).Statements[0].SQL == sql })
			assert.Equal(t, "0", store.Value(t, "SELECT count(*) FROM writegate.requests WHERE body LIKE '%hunter2%' OR position('hunter2' IN card) > 0"))
			c.Reject(t, id)
			write.Denied(t, engine.Rejected)
		})

		t.Run("a session is listed and ended from any proxy", func(t *testing.T) {
			write := b.Connect(t).Go("DELETE FROM notes WHERE id = 0")
			card := a.Card(t)
			var held []control.Session
			lab.Until(t, "the held session", func() bool {
				held = nil
				for _, session := range allSessions(t, c) {
					if session.State == "held" {
						held = append(held, session)
					}
				}
				return len(held) == 1
			})
			assert.Equal(t, card.Session, held[0].ID)
			assert.True(t, strings.HasSuffix(held[0].Proxy, "#2"), held[0].Proxy)
			c.Run(t, "sessions", "end", strconv.FormatUint(card.Session, 10))
			write.Fails(t)
			a.Cards(t, 0)
		})

		t.Run("a cancel comes to another proxy", func(t *testing.T) {
			if dialect == classify.MySQL {
				session := a.Connect(t)
				id := session.Value(t, "SELECT CONNECTION_ID()")
				write := session.Go("DELETE FROM notes WHERE id = 0")
				a.Card(t)
				b.Connect(t).Exec(t, "KILL QUERY "+id)
				write.Denied(t, engine.Cancelled)
				return
			}
			conn, err := pgconn.Connect(t.Context(), a.URL(lab.Agent))
			require.NoError(t, err)
			defer conn.Close(context.Background())
			read := lab.Go(func() (int64, error) { return 0, conn.Exec(t.Context(), "SELECT pg_sleep(600)").Close() })
			cancel, err := (&pgproto3.CancelRequest{ProcessID: conn.PID(), SecretKey: conn.SecretKey()}).Encode(nil)
			require.NoError(t, err)
			lab.Until(t, "the cancel", func() bool {
				link, err := net.Dial("tcp", b.Addr)
				require.NoError(t, err)
				defer link.Close()
				_, err = link.Write(cancel)
				require.NoError(t, err)
				_, _ = link.Read(make([]byte, 1))
				return read.Done()
			})
			assert.ErrorContains(t, read.Fails(t), "57014")
		})

		t.Run("a session's grant is listed and revoked from any proxy", func(t *testing.T) {
			session := a.Connect(t)
			write := session.Go("DELETE FROM notes WHERE id = -1")
			id := b.Card(t).ID
			b.Approve(t, id, "--session")
			write.Succeeds(t)
			assert.Contains(t, c.Run(t, "status", "--json"), id)
			_, err := control.NewClient(c.Socket, lab.Token).Revoke(t.Context(), lab.Connection, id)
			require.NoError(t, err)
			write = session.Go("DELETE FROM notes WHERE id = -2")
			c.Reject(t, c.Card(t).ID)
			write.Denied(t, engine.Rejected)
		})

		t.Run("a deadline is on record once", func(t *testing.T) {
			a.Unlock(t, "--for", "1s")
			passed := func() string {
				return store.Value(t, "SELECT count(*) FROM writegate.requests WHERE body LIKE '%the deadline passed%'")
			}
			lab.Until(t, "the deadline", func() bool { return passed() != "0" })
			b.Unlock(t)
			assert.Equal(t, "1", passed())
		})

		t.Run("an approval for a dead proxy's call says that nothing ran", func(t *testing.T) {
			write := a.Connect(t).Go("DELETE FROM notes")
			id := b.Card(t).ID
			a.Kill()
			write.Fails(t)
			assert.Regexp(t, "did not run|withdrawn", b.Fails(t, "approve", id))
			assert.Len(t, b.Notes(t), 3)
		})
	})
}

func TestProxiesHandOverAtShutdown(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		team := lab.StartTeam(t, dialect, 3, lab.NewStore(t).URL, lab.Set("shutdown_grace", "5m"))
		a, b, c := team[0], team[1], team[2]
		a.Unlock(t)
		open := a.Connect(t)
		open.Exec(t, "BEGIN")
		b.ApproveCall(t, open.Go(lab.InsertBoundNote, "first"))
		held := a.Connect(t).Go(lab.InsertBoundNote, "held")
		id := boundCard(t, b).ID

		require.NoError(t, a.Process.Signal(syscall.SIGTERM))
		assert.Contains(t, held.Denied(t, engine.StillWaiting), id)
		ready, err := http.Get("http://" + a.MetricsAddr + "/readyz")
		require.NoError(t, err)
		ready.Body.Close()
		assert.Equal(t, http.StatusServiceUnavailable, ready.StatusCode)
		b.Approve(t, id)

		b.ApproveCall(t, open.Go(lab.InsertBoundNote, "second"))
		open.Exec(t, "COMMIT")
		<-a.Process.Exited()
		c.Connect(t).Exec(t, lab.InsertBoundNote, "held")
		assert.Equal(t, []string{"first", "second", "held"}, c.Notes(t))
		assert.Equal(t, id, b.Activity(t)[2].ID)
	})
}

func TestProxiesRefuseAStoreThatAgentsCouldReach(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, classify.Postgres)
	bySocket := fmt.Sprintf("postgres://%s:%s@/postgres?host=%s&port=%d", testdb.User, testdb.Password, db.Server.Dir, db.Server.Port)
	for _, url := range []string{db.URL, db.Server.URL("postgres"), bySocket} {
		p, err := lab.Prepare(lab.Binary(t), db, lab.Set("store", url))
		require.NoError(t, err)
		defer p.Close()
		assert.Contains(t, lab.Spawn(t, lab.Command(t, lab.Binary(t), "serve", "--config", p.ConfigFile)).Fails(t), "an agent could reach it")
	}
}

func TestProxiesTakeOverAStateDirectory(t *testing.T) {
	t.Parallel()
	p, store := lab.Start(t, classify.Postgres), lab.NewStore(t)
	p.Unlock(t)
	long := strings.Repeat("x", 5000)
	p.ApproveCall(t, p.Connect(t).Go(lab.InsertBoundNote, long), "--always")
	written := p.AwaitOutcome(t, "INSERT", activity.Committed)
	p.Connect(t).Go("DELETE FROM notes")
	waiting := p.Card(t).ID
	require.NoError(t, p.Configure(lab.Set("store", store.URL)))
	assert.Contains(t, p.Fails(t, "import-state"), "already using the state directory")
	p.Kill()

	assert.Contains(t, p.Run(t, "import-state"), "Added 4 requests")
	// An import that was cut short has left some out.
	store.Exec(t, "DELETE FROM writegate.requests WHERE id = $1", written.ID)
	assert.Contains(t, p.Run(t, "import-state"), "Added 1 request,")

	other := lab.StartOn(t, p.DB, lab.Set("store", store.URL))
	assert.Equal(t, written, other.Entry(t, "INSERT"))
	assert.Contains(t, other.Run(t, "activity", "--table", "notes", "--key", "1", "--json"), written.ID)
	assert.Contains(t, other.Run(t, "show", waiting, "--json"), `"withdrawn"`)
	var connections []control.Connection
	other.Get(t, "/v1/connections", &connections)
	require.True(t, connections[0].Locked)
	require.Len(t, connections[0].Rules, 1)

	other.Run(t, "allow", "remove", lab.Connection, connections[0].Rules[0].ID)
	p.Run(t, "import-state")
	other.Unlock(t)
	other.Get(t, "/v1/connections", &connections)
	assert.Empty(t, connections[0].Rules)
}
