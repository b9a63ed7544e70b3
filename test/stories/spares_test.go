package stories

import (
	"testing"

	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

func TestASpareSessionIsUnusedCurrentAndShortLived(t *testing.T) {
	t.Parallel()
	db := testdb.Private(t, classify.Postgres, testdb.Options{Args: []string{"--autovacuum=off"}})
	p := lab.StartOn(t, db)
	url := lab.WithQuery(p.URL(lab.Agent), "application_name=brief")
	const backends = "SELECT pid FROM pg_stat_activity WHERE application_name = 'brief'"
	served := map[string]bool{}
	ask := func(query string) (pid, answer string) {
		agent := lab.Connect(t, url)
		defer agent.Close()
		row := agent.Query(t, "SELECT pg_backend_pid(), "+query)[0]
		require.False(t, served[row[0]], "a backend served two clients")
		served[row[0]] = true
		return row[0], row[1]
	}
	awaitSpare := func() (spare string) {
		lab.Until(t, "a spare", func() bool {
			ask("1")
			for range 20 {
				for _, pid := range db.Column(t, backends) {
					if !served[pid] {
						spare = pid
					}
				}
			}
			return spare != ""
		})
		return spare
	}

	lab.Until(t, "a client to get the spare", func() bool {
		spare := awaitSpare()
		pid, guard := ask("(SELECT setting FROM pg_settings WHERE name = 'default_transaction_read_only')")
		require.Equal(t, "on", guard)
		return pid == spare
	})

	awaitSpare()
	db.Exec(t, "ALTER ROLE CURRENT_USER SET work_mem = '7MB'")
	_, memory := ask("current_setting('work_mem')")
	require.Equal(t, "7MB", memory)

	awaitSpare()
	lab.Until(t, "the spare to expire", func() bool { return len(db.Column(t, backends)) == 0 })

	awaitSpare()
	db.Exec(t, "ALTER ROLE CURRENT_USER PASSWORD 'another'")
	_, err := lab.TryConnect(t, url)
	require.Error(t, err)
}
