// Package faults tests the promises while things break, fill up and go on for long. The tests are
// quick unless WRITEGATE_LONG is set, and log the figures that docs/reliability.md gives.
package faults

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/internal/operator/control"
	"writegate/internal/store/sqlite"
	"writegate/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

const (
	insertNote = "INSERT INTO notes (body) VALUES ($1)"
	// endlessRows is 100 GB of result, which the servers make as they send it.
	endlessRows = "SELECT repeat('x', 1000) FROM orders a, orders b, orders c, orders d, orders e, orders f, orders g, orders h"
	// changeOrder takes a row lock.
	changeOrder = "UPDATE orders SET status = 'changed' WHERE id = 1"

	mib = 1 << 20
)

// length chooses between a test's quick form and its full one.
func length[T any](quick, full T) T {
	if os.Getenv("WRITEGATE_LONG") != "" {
		return full
	}
	return quick
}

func operatorOf(p *lab.Proxy) *control.Client { return control.NewClient(p.Socket, lab.Token) }

func awaitSessions(t *testing.T, p *lab.Proxy, n int) {
	t.Helper()
	lab.Until(t, "the count of sessions", func() bool {
		var sessions []control.Session
		p.Get(t, "/v1/sessions", &sessions)
		return len(sessions) == n
	})
}

// connectAgain waits until a login succeeds.
func connectAgain(t *testing.T, p *lab.Proxy) (session *lab.Session) {
	t.Helper()
	lab.Until(t, "a login", func() bool {
		session, _ = lab.TryConnect(t, p.URL(lab.Agent))
		return session != nil
	})
	return session
}

func requireReads(t *testing.T, session *lab.Session) {
	t.Helper()
	require.Equal(t, "5", session.Value(t, "SELECT count(*) FROM customers"))
}

// requireUndone waits for the row lock of changeOrder to go, and requires that the change went with it.
func requireUndone(t *testing.T, p *lab.Proxy) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), lab.Patience)
	defer cancel()
	var status string
	require.NoError(t, p.DB.SQL.QueryRowContext(ctx, "SELECT status FROM orders WHERE id = 1 FOR UPDATE").Scan(&status))
	require.Equal(t, "paid", status)
}

func requireChain(t *testing.T, p *lab.Proxy) audit.Report {
	t.Helper()
	report, err := audit.Verify(p.StateDir)
	require.NoError(t, err)
	require.True(t, report.Anchored)
	_, err = sqlite.Verify(t.Context(), p.StateDir)
	require.NoError(t, err)
	return report
}

// entryOf waits until a request has ended, and gives its entry.
func entryOf(t *testing.T, p *lab.Proxy, id string) (entry activity.Entry) {
	t.Helper()
	lab.Until(t, "the end of request "+id, func() bool {
		p.Get(t, "/v1/requests/"+id, &entry)
		return entry.Status != activity.Pending && entry.Status != activity.Approved && entry.Status != activity.Running
	})
	return entry
}
