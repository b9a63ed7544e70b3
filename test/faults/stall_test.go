package faults

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/test/lab"
)

// stopReading asks for endless rows, takes one, and waits until the proxy can send no more.
func stopReading(t *testing.T, p *lab.Proxy, session *lab.Session) (hangUp func()) {
	t.Helper()
	ctx, hangUp := context.WithCancel(t.Context())
	rows, err := session.Conn.QueryContext(ctx, endlessRows)
	require.NoError(t, err)
	require.True(t, rows.Next(), rows.Err())
	var sent float64
	lab.Until(t, "the result to back up", func() bool {
		time.Sleep(200 * time.Millisecond)
		before := sent
		sent = p.Metric(t, "writegate_bytes_total", `direction="out"`)
		return sent == before
	})
	return hangUp
}

// stallWithWrite leaves a client that has stopped reading, with an uncommitted write.
func stallWithWrite(t *testing.T, p *lab.Proxy) (hangUp func()) {
	t.Helper()
	session := p.Connect(t)
	session.Exec(t, "BEGIN")
	session.Exec(t, changeOrder)
	return stopReading(t, p, session)
}

func TestFaultClientStopsReading(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t, "--mode", "full-access")
		other := p.Connect(t)
		requireReads(t, other)
		before := peakMemory(t, p)
		hangUp := stallWithWrite(t, p)
		requireReads(t, other)
		other.Exec(t, insertNote, "meanwhile")
		assert.Less(t, peakMemory(t, p)-before, 32*mib, "the result is being buffered")

		t.Log("the client leaves")
		hangUp()
		requireUndone(t, p)
		awaitSessions(t, p, 1)

		t.Log("the lock comes down")
		stallWithWrite(t, p)
		p.Lock(t)
		requireUndone(t, p)
		requireReads(t, other)

		t.Log("the proxy shuts down")
		p.Unlock(t, "--mode", "full-access")
		stallWithWrite(t, p)
		p.Stop(t)
		requireUndone(t, p)
	})
}

func TestLimitEndsAClientThatStopsReading(t *testing.T) {
	t.Parallel()
	for _, limit := range []string{"idle_transaction_timeout", "statement_timeout"} {
		t.Run(limit, func(t *testing.T) {
			lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
				p := lab.Start(t, dialect)
				p.Unlock(t, "--mode", "full-access")
				stallWithWrite(t, p)
				p.Reload(t, lab.Set("connections.shop."+limit, "200ms"))
				awaitSessions(t, p, 0)
				requireUndone(t, p)
			})
		})
	}
}

func TestFaultControlClientStalls(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		session := p.Connect(t)
		// The card is larger than a socket's buffer, so each answer that carries it blocks.
		large := strings.Repeat("x", mib)
		write := session.Go(insertNote, large)
		card := p.Card(t)
		for _, request := range []string{
			"GET /v1/events?activity=true HTTP/1.1\r\nHost: writegate\r\n\r\n",
			"GET /v1/pending HTTP/1.1\r\nHost: writegate\r\n\r\n",
			"GET /v1/activity HTTP/1.1\r\nHost: writegate\r\n\r\n",
			"GET /v1/pend",
			fmt.Sprintf("POST /v1/requests/%s/approve HTTP/1.1\r\nHost: writegate\r\nAuthorization: Bearer %s\r\nContent-Length: 99\r\n\r\n{", card.ID, lab.Token),
		} {
			conn, err := net.Dial("unix", p.Socket)
			require.NoError(t, err)
			defer conn.Close()
			_, err = conn.Write([]byte(request))
			require.NoError(t, err)
		}

		p.Reject(t, p.Card(t).ID)
		write.Denied(t, engine.Rejected)
		write = session.Go(insertNote, "small")
		p.Approve(t, p.Card(t).ID)
		write.Succeeds(t)
		p.Lock(t)
		session.Go(insertNote, large).Denied(t, engine.Locked)
		requireReads(t, session)
		p.Stop(t)
		assert.Equal(t, []string{"small"}, p.Notes(t))
	})
}
