package faults

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/test/lab"
)

// memoryLimit is the cap that nothing may bring the proxy to.
const memoryLimit = 1024 * mib

// connectUnbounded logs in with a driver that sends requests of any size whole.
func connectUnbounded(t *testing.T, p *lab.Proxy) *lab.Session {
	t.Helper()
	return lab.Connect(t, p.URL(lab.Agent)+lab.Pick(p.DB.Dialect, "", "?maxAllowedPacket=1073741824"))
}

func TestLimitOversizedRequest(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t, "--mode", "full-access")
		text := strings.Repeat("x", length(engine.MaxRequestBytes, 4*engine.MaxRequestBytes))
		// go-sql-driver hangs up after this error, as a server would.
		assert.Contains(t, connectUnbounded(t, p).Go("INSERT INTO notes (body) VALUES ('"+text+"')").Denied(t, engine.TooLarge), "64 MiB")
		connectUnbounded(t, p).Go(insertNote, text).Denied(t, engine.TooLarge)
		requireReads(t, p.Connect(t))
		assert.Empty(t, p.Notes(t))
		requirePeakBelow(t, p, 512*mib)
	})
}

func TestLimitOverDeepRequest(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		session := p.Connect(t)
		assert.Equal(t, "1", session.Value(t, "SELECT "+strings.Repeat("(", 2000)+"1"+strings.Repeat(")", 2000)))

		const depth = 50_000
		nest := func(before, after string) string {
			return strings.Repeat(before, depth) + "1" + strings.Repeat(after, depth)
		}
		for _, deep := range []string{nest("(", ")"), nest("abs(", ")"), nest("(SELECT ", ")")} {
			session.Go("SELECT "+deep).Denied(t, engine.TooComplex)
		}
		// A chain makes a deep tree with no brackets. A held one is parsed again, for its impact.
		p.Unlock(t)
		for _, deep := range []string{nest("1+", ""), nest("NOT ", ""), nest("CASE WHEN true THEN ", " END")} {
			write := session.Go("UPDATE orders SET total = " + deep + " WHERE id = 1")
			lab.Until(t, "a refusal, or a card with its impact", func() bool {
				for _, card := range p.Pending(t) {
					if card.Statements[0].Impact != nil {
						p.Reject(t, card.ID)
					}
				}
				return write.Done()
			})
			assert.ErrorContains(t, write.Fails(t), "writegate:")
		}
		requireReads(t, session)
		requirePeakBelow(t, p, 384*mib)
	})
}

// atOnce sends one request from each of n sessions. Each must end with the code, which is zero for
// success, or be refused for want of room. All the room must come back, so that it runs when it is sent again.
func atOnce(t *testing.T, p *lab.Proxy, n int, code engine.Code, query string, args ...any) {
	t.Helper()
	sessions, calls := make([]*lab.Session, n), make([]*lab.Call, n)
	for i := range sessions {
		sessions[i] = connectUnbounded(t, p)
	}
	for i, session := range sessions {
		calls[i] = session.Go(query, args...)
	}
	check := func(err error) {
		if code == (engine.Code{}) {
			require.NoError(t, err)
		} else {
			lab.Denied(t, err, code)
		}
	}
	refused := 0
	for _, call := range calls {
		// They take turns, so patience starts again whenever one ends.
		for !call.Done() {
			ended := countDone(calls)
			lab.Until(t, "another request to end", func() bool { return call.Done() || countDone(calls) > ended })
		}
		if _, err := call.Wait(t); hasCode(err, engine.Overloaded) {
			refused++
		} else {
			check(err)
		}
	}
	t.Logf("%d of %d refused for want of room", refused, n)
	assert.LessOrEqual(t, refused, length(0, n), "only the full form passes the budget")
	for _, session := range sessions {
		requireReads(t, session)
	}
	_, err := sessions[0].Go(query, args...).Wait(t)
	check(err)
	requirePeakBelow(t, p, length(256*mib, memoryLimit))
}

func countDone(calls []*lab.Call) (n int) {
	for _, call := range calls {
		if call.Done() {
			n++
		}
	}
	return n
}

func TestLimitManyLargeRequests(t *testing.T) {
	t.Parallel()
	n, size := length(4, 16), length(mib, 60*mib)
	seats := lab.Set("connections.shop.max_sessions", 150)
	// A syntax tree is many times the size of its text.
	dense := func(size int) string {
		return "DELETE FROM notes WHERE id IN (" + strings.Repeat("id,", size/3) + "id)"
	}
	for name, load := range map[string]func(*testing.T, *lab.Proxy){
		"reads": func(t *testing.T, p *lab.Proxy) {
			atOnce(t, p, n, engine.Code{}, "SELECT length('"+strings.Repeat("x", size)+"')")
		},
		"writes": func(t *testing.T, p *lab.Proxy) {
			p.DB.Exec(t, "CREATE TABLE files (body "+lab.Pick(p.DB.Dialect, "text", "longtext")+")")
			p.Unlock(t, "--mode", "full-access")
			atOnce(t, p, n, engine.Code{}, "INSERT INTO files VALUES ($1)", strings.Repeat("x", size))
		},
		"trees": func(t *testing.T, p *lab.Proxy) {
			atOnce(t, p, length(4, 90), engine.Locked, dense(length(20<<10, 250<<10)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			lab.Each(t, func(t *testing.T, dialect classify.Dialect) { load(t, lab.Start(t, dialect, seats)) })
		})
	}
}
