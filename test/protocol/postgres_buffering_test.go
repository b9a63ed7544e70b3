package protocol

import (
	"os"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/test/lab"
)

// An asynchronous libpq client takes the first result as the sign that a Query has ended, and then blocks.
func TestAQueryIsAnsweredWhenItsLastStatementEnds(t *testing.T) {
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t, "--mode", "full-access")
	holder := pgDial(t, p.DB.URL)
	for _, url := range []string{p.DB.URL, p.URL(lab.Agent)} {
		client := pgDial(t, url)
		block := func(first string) {
			holder.query(t, "SELECT pg_advisory_lock(1)")
			client.send(t, &pgproto3.Query{String: first + "; SELECT pg_advisory_xact_lock(1)"})
			lab.Until(t, "the second statement's wait", func() bool {
				return p.DB.Value(t, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'") == "1"
			})
		}

		block("INSERT INTO notes (body) VALUES ('first')")
		require.NoError(t, client.conn.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
		_, err := client.conn.Read(make([]byte, 1))
		require.ErrorIs(t, err, os.ErrDeadlineExceeded, "nothing has been sent yet")
		holder.query(t, "SELECT pg_advisory_unlock(1)")
		assert.Equal(t, []string{"INSERT 0 1", "RowDescription", "Row []", "SELECT 1", "Ready I"}, client.until(t, "Ready"))

		block("SELECT 1; DROP TABLE IF EXISTS absent")
		assert.Equal(t, []string{"RowDescription", "Row [1]", "SELECT 1"}, client.until(t, "SELECT"), "a notice sends what has gathered")
		holder.query(t, "SELECT pg_advisory_unlock(1)")
		client.until(t, "Ready")
	}
}
