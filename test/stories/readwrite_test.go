package stories

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/test/lab"
)

func TestAReadOnlyTransactionCanStillAskForReadWrite(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	connect := func(protocol string) *lab.Session {
		return lab.Connect(t, lab.WithQuery(p.URL(lab.Agent), "default_query_exec_mode="+protocol))
	}
	const readWrite = "SET TRANSACTION READ WRITE"
	locked := connect("exec")
	locked.Exec(t, "BEGIN READ ONLY")
	locked.Exec(t, readWrite)
	assert.Equal(t, "on", locked.Value(t, "SHOW transaction_read_only"))
	locked.Go(lab.InsertNote).Denied(t, engine.Locked)

	p.Unlock(t)
	written := 0
	for _, opening := range [][]string{
		{"BEGIN READ ONLY", readWrite},
		{"BEGIN", "SET TRANSACTION READ ONLY", readWrite},
		{"BEGIN READ ONLY", "BEGIN READ WRITE"},
		{"SET default_transaction_read_only = on", "BEGIN", readWrite},
	} {
		for _, protocol := range []string{"simple_protocol", "cache_statement"} {
			agent := connect(protocol)
			for _, sql := range opening {
				agent.Query(t, sql)
			}
			assert.Equal(t, "off", agent.Value(t, "SHOW transaction_read_only"), opening)
			assert.Equal(t, "on", agent.Value(t, "SELECT setting FROM pg_settings WHERE name = 'transaction_read_only'"), "reads stay guarded")
			p.ApproveCall(t, agent.Go(lab.InsertNote))
			agent.Exec(t, "COMMIT")
			agent.Close()
		}
		agent := connect("simple_protocol")
		p.ApproveCall(t, agent.Go(strings.Join(append(opening, lab.InsertNote, "COMMIT"), "; ")))
		agent.Close()
		written += 3
		assert.Len(t, p.Notes(t), written, opening)
	}

	agent := connect("exec")
	agent.Exec(t, "BEGIN READ ONLY")
	agent.Exec(t, readWrite)
	p.ApproveCall(t, agent.Go(lab.InsertNote))
	p.Lock(t)
	agent.Go("COMMIT").Fails(t)
	assert.Len(t, p.Notes(t), written, "a lock takes the write back")
}
