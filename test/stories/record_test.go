package stories

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

// listedSQL runs `activity --json`, and returns each request's first statement.
func listedSQL(t *testing.T, p *lab.Proxy, filters ...string) (listed []string) {
	t.Helper()
	for line := range strings.Lines(p.Run(t, append([]string{"activity", "--json"}, filters...)...)) {
		var entry activity.Entry
		require.NoError(t, json.Unmarshal([]byte(line), &entry))
		if len(entry.Statements) > 0 {
			listed = append(listed, entry.Statements[0].SQL)
		}
	}
	return listed
}

// filesHolding lists the proxy's output and state files that contain the text.
func filesHolding(t *testing.T, p *lab.Proxy, text string) (paths []string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(p.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || path == p.ConfigFile {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte(text)) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func TestLogTellsWhatEachRequestCameTo(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		const (
			read     = "SELECT name FROM customers /*speaker='analyst',tokens='420'*/"
			mistake  = "SELECT no_such_column FROM orders"
			refused  = "DELETE FROM orders"
			approved = "UPDATE orders SET status = 'void' WHERE customer_id = 1"
			rejected = "DROP TABLE notes"
		)
		p := lab.Start(t, dialect)
		agent := p.Connect(t)
		agent.Query(t, read)
		failure := agent.Go(mistake).Fails(t)
		lab.Connect(t, p.URL(lab.ReadOnlyAgent)).Go(refused).Denied(t, engine.Locked)
		p.Unlock(t)
		p.ApproveCall(t, agent.Go(approved))
		drop := agent.Go(rejected)
		p.Reject(t, p.Card(t).ID, "--reason", "still in use")
		drop.Denied(t, engine.Rejected)

		entry := p.Entry(t, read)
		assert.Equal(t, []any{activity.Succeeded, classify.Read, "SELECT", new(int64(5)), "analyst", new(int64(420))},
			[]any{entry.Status, entry.Kind, entry.Tool, entry.Rows, entry.Speaker, entry.Tokens})
		assert.Nil(t, entry.Output, "results are not kept unless the config asks")
		entry = p.Entry(t, mistake)
		assert.Equal(t, activity.Failed, entry.Status)
		assert.Contains(t, entry.Error, "no_such_column", failure)
		entry = p.Entry(t, approved)
		assert.Equal(t, []any{activity.Succeeded, lab.Agent, lab.Operator, new(int64(3))},
			[]any{entry.Status, entry.Agent, entry.DecidedBy, entry.Rows})
		assert.NotNil(t, entry.DecidedAt)
		entry = p.Entry(t, rejected)
		assert.Equal(t, []any{activity.Rejected, lab.Operator, "still in use"}, []any{entry.Status, entry.DecidedBy, entry.Reason})
		assert.True(t, slices.ContainsFunc(p.Activity(t), func(e activity.Entry) bool {
			return e.Action && e.Tool == "unlock" && e.DecidedBy == lab.Operator
		}), "the unlock is on record")

		assert.Equal(t, []string{approved}, listedSQL(t, p, "--kind", "edit", "--status", "succeeded"))
		assert.Equal(t, []string{refused}, listedSQL(t, p, "--agent", lab.ReadOnlyAgent, "--status", "refused"))
		assert.Equal(t, []string{rejected}, listedSQL(t, p, "--limit", "1"))
	})
}

func TestLogKeepsAReadsValuesAndOnRequestItsFirstRows(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, lab.Set("activity.capture_rows", 1))
		p.Connect(t).Query(t, "SELECT id, name FROM customers WHERE id > $1 ORDER BY id", 2)
		entry := p.Entry(t, "FROM customers")
		assert.Equal(t, []*string{new("2")}, entry.Statements[0].Params)
		assert.Equal(t, &engine.Table{Columns: []string{"id", "name"}, Rows: [][]*string{{new("3"), new("Café Cèdre")}}}, entry.Output)
	})
}

func TestOperatorFollowsTheLog(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		agent := p.Connect(t)
		follower := lab.Spawn(t, p.Command(t, "activity", "--follow", "--json"))
		for _, word := range []string{"earlier", "later"} {
			agent.Query(t, "SELECT '"+word+"'")
			lab.Until(t, "the "+word+" read", func() bool { return strings.Contains(follower.Stdout.String(), word) })
		}
	})
}

func TestNoSecretIsWrittenDown(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		const inSQL, guessed = "hunter2-in-sql", "hunter2-guessed"
		p := lab.Start(t, dialect)
		_, err := lab.TryConnect(t, testdb.URL(dialect, lab.Agent, guessed, p.Addr, p.DB.Name))
		require.Error(t, err)
		createUser := "CREATE USER someone " + lab.Pick(dialect, "PASSWORD", "IDENTIFIED BY") + " '" + inSQL + "'"
		agent := p.Connect(t)
		agent.Go(createUser).Denied(t, engine.Locked)
		agent.Go(createUser+" 'unclosed").Denied(t, engine.BadSyntax)
		p.Unlock(t)
		mustAsk(t, p, agent, createUser)
		p.Stop(t)

		assert.NotEmpty(t, filesHolding(t, p, "CREATE USER someone"))
		for _, secret := range []string{inSQL, guessed, lab.Password, lab.Token, testdb.Password} {
			assert.Empty(t, filesHolding(t, p, secret), secret)
		}
	})
}

func TestVerifyNoticesARewrittenRecord(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t, "--mode", "full-access")
		p.Connect(t).Exec(t, lab.InsertBoundNote, "what happened")
		p.Lock(t)
		p.Run(t, "activity", "--verify")

		chain := filepath.Join(p.StateDir, audit.ChainFile)
		require.Contains(t, filesHolding(t, p, "what happened"), chain)
		record, err := os.ReadFile(chain)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(chain, bytes.ReplaceAll(record, []byte("what happened"), []byte("a better tale")), 0o600))
		p.Fails(t, "activity", "--verify")
	})
}

func TestHeldWriteDoesNotRunWhenTheProxyEnds(t *testing.T) {
	for name, end := range map[string]func(*testing.T, *lab.Proxy){
		"shutdown": func(t *testing.T, p *lab.Proxy) { p.Stop(t) },
		"crash":    func(_ *testing.T, p *lab.Proxy) { p.Kill() },
	} {
		t.Run(name, func(t *testing.T) {
			lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
				p := lab.Start(t, dialect)
				p.Unlock(t)
				agent := p.Connect(t)
				p.ApproveCall(t, agent.Go("INSERT INTO notes (body) VALUES ('kept')"))
				lost := agent.Go("INSERT INTO notes (body) VALUES ('lost')")
				card := p.Card(t)
				end(t, p)
				_, err := lost.Wait(t)
				require.Error(t, err)

				require.NoError(t, p.Launch())
				if name == "shutdown" { // its client was told to send it again
					assert.Equal(t, card.ID, p.Card(t).ID)
				} else {
					p.Fails(t, "approve", card.ID)
					assert.Equal(t, activity.Withdrawn, p.Entry(t, "'lost'").Status)
				}
				assert.Equal(t, lab.Operator, p.Entry(t, "'kept'").DecidedBy)
				assert.Equal(t, []string{"kept"}, p.Notes(t))
				p.Run(t, "activity", "--verify")
			})
		})
	}
}
