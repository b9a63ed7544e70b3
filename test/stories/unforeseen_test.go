package stories

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/test/lab"
)

func TestCardSaysWhatItsSessionHasSwitchedOff(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		agent := p.Connect(t)
		warningsAfter := func(setting string) string {
			p.ApproveCall(t, agent.Go("SET "+setting))
			write := agent.Go(lab.InsertNote)
			defer boundAsks(t, p, write)
			return strings.Join(p.Card(t).Warnings, " ")
		}
		off := lab.Pick(dialect, "session_replication_role = replica", "foreign_key_checks = 0")
		assert.Contains(t, warningsAfter(off), off)
		assert.Empty(t, warningsAfter(lab.Pick(dialect, "session_replication_role = origin", "foreign_key_checks = 1 + 0")))
	})
}

func TestLateApprovalKeepsToItsRole(t *testing.T) {
	t.Parallel()
	p := startImpatient(t, classify.Postgres)
	const takeRole = "SET ROLE pg_write_all_data"
	p.Approve(t, outlast(t, p, p.Connect(t), lab.InsertNote))
	other := p.Connect(t)
	p.Approve(t, outlast(t, p, other, takeRole))
	other.Exec(t, takeRole)

	outlast(t, p, other, lab.InsertNote)
	assert.Contains(t, strings.Join(p.Card(t).Warnings, " "), "the role pg_write_all_data")
	assert.Empty(t, p.Notes(t))
	p.Connect(t).Exec(t, lab.InsertNote)
	assert.Equal(t, []string{"x"}, p.Notes(t))
}

func TestOlderRuleCoversNoObjectThatItDoesNotName(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	access := fmt.Sprintf(`{"version": 1, "connections": {"shop": {"locked": false, "mode": "supervised", "always_allow": {"supervised": [
		{"agent": %[1]q, "statement": "SELECT setval($1, $2)"}, {"agent": %[1]q, "statement": "SELECT setval('notes_id_seq', $1)"}]}}}}`, lab.Agent)
	require.NoError(t, os.WriteFile(filepath.Join(p.StateDir, "access.json"), []byte(access), 0o600))
	agent := p.Connect(t)
	agent.Exec(t, "SELECT setval('notes_id_seq', 7)")
	boundAsks(t, p, agent.Go("SELECT setval('orders_id_seq', 7)"))
	boundAsks(t, p, agent.Go("SELECT setval($1, $2)", "orders_id_seq", 7))
}

func TestReadWriteThatComesTooLateGetsTheServersError(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t, "--mode", "full-access")
	for _, protocol := range []string{"simple_protocol", "exec"} {
		agent := lab.Connect(t, lab.WithQuery(p.URL(lab.Agent), "default_query_exec_mode="+protocol))
		agent.Exec(t, "BEGIN READ ONLY")
		agent.Exec(t, "SET TRANSACTION READ WRITE")
		agent.Exec(t, "SET TRANSACTION READ ONLY")
		agent.Exec(t, "SELECT 1")
		var refusal *pgconn.PgError
		require.ErrorAs(t, agent.Go("SET TRANSACTION READ WRITE").Fails(t), &refusal)
		assert.Equal(t, "25001", refusal.Code)
		agent.Exec(t, "ROLLBACK")
	}
}
