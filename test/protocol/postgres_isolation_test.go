package protocol

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/test/lab"
)

// Two sessions each see that the other is on call, and leave. However their transactions begin, the
// server must refuse one.
func TestPostgresSerializableRefusesWriteSkew(t *testing.T) {
	t.Parallel()
	const begin, count = "BEGIN ISOLATION LEVEL SERIALIZABLE", "SELECT count(*) FROM rota WHERE on_call"
	p := lab.Start(t, classify.Postgres)
	p.DB.Exec(t, "CREATE TABLE rota AS SELECT id, true AS on_call FROM generate_series(1, 2) id")
	p.Unlock(t)
	for name, opening := range map[string][]string{
		"a read":          {begin, count},
		"a preview":       {begin},
		"one text":        {begin + "; " + count},
		"the default":     {"SET default_transaction_isolation = serializable", "BEGIN", count},
		"a chain":         {begin, count, "COMMIT AND CHAIN", count},
		"a failed chain":  {begin, "SELECT 1/0", "ROLLBACK AND CHAIN", count},
		"settings first":  {"BEGIN", "SET LOCAL work_mem = '5MB'", "SHOW work_mem", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "SHOW work_mem", count},
		"a savepoint":     {begin, "SAVEPOINT a", count, "ROLLBACK TO a"},
		"the proxy's own": {"SET default_transaction_isolation = serializable", count + "; BEGIN"},
	} {
		t.Run(name, func(t *testing.T) {
			p.DB.Exec(t, "UPDATE rota SET on_call = true")
			both := []*pgRaw{pgDial(t, p.URL(lab.Agent)), pgDial(t, p.URL(lab.Agent))}
			for _, session := range both {
				for _, sql := range opening {
					session.query(t, sql)
				}
			}
			for i, session := range both {
				session.send(t, pgBatch(fmt.Sprintf("UPDATE rota SET on_call = false WHERE id = %d AND (%s) = 2", i+1, count))...)
				lab.Until(t, "the preview", func() bool { return p.Card(t).Statements[0].Impact != nil })
				p.Approve(t, p.Card(t).ID)
				require.Contains(t, session.until(t, "Ready"), "UPDATE 1")
			}
			require.Equal(t, []string{"COMMIT", "Ready I"}, both[0].query(t, "COMMIT"))
			require.Equal(t, []string{"Error 40001", "Ready I"}, both[1].query(t, "COMMIT"))
		})
	}
}

// A transaction that waits for a lock before it reads sees what was committed meanwhile.
func TestPostgresLockComesBeforeTheSnapshot(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t)
	agent := p.Connect(t)
	agent.Exec(t, "BEGIN ISOLATION LEVEL REPEATABLE READ")
	agent.Exec(t, "LOCK TABLE orders IN ACCESS SHARE MODE")
	lock := agent.Go("LOCK TABLE notes; DELETE FROM notes WHERE id < 0")
	lab.Until(t, "the preview", func() bool { return p.Card(t).Statements[1].Impact != nil })
	p.DB.Exec(t, "INSERT INTO notes (body) VALUES ('meanwhile')")
	p.Approve(t, p.Card(t).ID)
	lock.Succeeds(t)
	require.Equal(t, "1", agent.Value(t, "SELECT count(*) FROM notes WHERE body = 'meanwhile'"))
}
