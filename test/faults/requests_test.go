package faults

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/test/lab"
	"writegate/wire"
)

// memoryLimit is the container's limit in deploy/kubernetes, which no request may bring the proxy near.
const memoryLimit = 2048 * mib

// connectUnbounded logs in with a driver that sends requests of any size whole.
func connectUnbounded(t *testing.T, p *lab.Proxy) *lab.Session {
	t.Helper()
	return lab.Connect(t, p.URL(lab.Agent)+lab.Pick(p.DB.Dialect, "", "?maxAllowedPacket=1073741824"))
}

func TestLimitOversizedRequest(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t, "--mode", "full-access")
		text := strings.Repeat("x", length(wire.MaxRequestBytes, 4*wire.MaxRequestBytes))
		// go-sql-driver hangs up after this error, as a server would.
		assert.Contains(t, connectUnbounded(t, p).Go("INSERT INTO notes (body) VALUES ('"+text+"')").Denied(t, wire.TooLarge), "64 MiB")
		connectUnbounded(t, p).Go(insertNote, text).Denied(t, wire.TooLarge)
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
			session.Go("SELECT "+deep).Denied(t, wire.TooComplex)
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

// atOnce sends one request from each of n sessions. Each must end as check wants or be refused for
// want of room, and some must get through.
func atOnce(t *testing.T, p *lab.Proxy, n int, check func(error), query string, args ...any) {
	t.Helper()
	sessions, calls := make([]*lab.Session, n), make([]*lab.Call, n)
	for i := range sessions {
		sessions[i] = connectUnbounded(t, p)
	}
	for i, session := range sessions {
		calls[i] = session.Go(query, args...)
	}
	refused := 0
	for i, call := range calls {
		if _, err := call.Wait(t); hasCode(err, wire.Overloaded) {
			refused++
		} else {
			check(err)
		}
		requireReads(t, sessions[i])
		sessions[i].Close()
	}
	t.Logf("%d requests of %.40q: %d refused for want of room, peak %d MiB", n, query, refused, peakMemory(t, p)/mib)
	require.Less(t, refused, n)
}

func TestLimitManyLargeRequests(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		succeeds := func(err error) { require.NoError(t, err) }
		locked := func(err error) { lab.Denied(t, err, wire.Locked) }
		n, text := length(4, 16), strings.Repeat("x", length(2*mib, 60*mib))
		atOnce(t, p, n, succeeds, "SELECT length('"+text+"')")
		atOnce(t, p, n, locked, insertNote, text)

		// A syntax tree is many times the size of its text, so small dense texts are large too.
		dense := func(size int) string {
			return "DELETE FROM notes WHERE id IN (" + strings.Repeat("id,", size/3) + "id)"
		}
		atOnce(t, p, length(4, 90), locked, dense(length(30<<10, 250<<10)))
		atOnce(t, p, length(1, 8), locked, dense(length(30<<10, mib)))

		// The log spells a control character in six bytes.
		p.Unlock(t, "--mode", "full-access")
		p.DB.Exec(t, "CREATE TABLE files (body "+lab.Pick(dialect, "text", "longtext")+")")
		atOnce(t, p, n, succeeds, "INSERT INTO files VALUES ($1)", strings.Repeat("\x01", len(text)))

		// All the room has been given back.
		awaitSessions(t, p, 0)
		assert.Equal(t, strconv.Itoa(len(text)), connectUnbounded(t, p).Value(t, "SELECT length('"+text+"')"))
		requirePeakBelow(t, p, length(256*mib, memoryLimit))
	})
}
