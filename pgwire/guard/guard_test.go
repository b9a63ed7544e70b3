package guard

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/engine/enginetest"
)

// postgresModel is the little of a server that the guard relies on, and a gate beside it.
type postgresModel struct {
	defaultOn, block, failed bool
	// levels has the transaction and then its savepoints. It is empty between transactions.
	levels []postgresLevel
	// erred says that the request has failed, and skipping that no Sync has come since.
	erred, skipping bool

	history []string
}

type postgresLevel struct {
	name     string
	readOnly bool
}

func (m *postgresModel) top() *postgresLevel {
	if len(m.levels) == 0 {
		m.levels = []postgresLevel{{readOnly: m.defaultOn}}
	}
	return &m.levels[len(m.levels)-1]
}

// run gives the command tag, or nothing if the statement failed or was skipped.
func (m *postgresModel) run(sql string) string {
	m.history = append(m.history, sql)
	if m.skipping {
		return ""
	}
	if tag := m.apply(sql); tag != "" {
		return tag
	}
	if m.erred, m.skipping, m.failed = true, true, m.block; !m.block {
		m.levels = nil
	}
	return ""
}

func (m *postgresModel) apply(sql string) string {
	verb, name := strings.Fields(sql)[0], sql[strings.LastIndex(sql, " ")+1:]
	top := m.top()
	switch {
	case sql == "COMMIT" || sql == "ROLLBACK":
		if m.failed {
			sql = "ROLLBACK"
		}
		m.levels, m.block, m.failed = nil, false, false
	case strings.HasPrefix(sql, "ROLLBACK TO"), verb == "RELEASE" && !m.failed:
		for i := len(m.levels) - 1; i > 0; i-- {
			if m.levels[i].name == name {
				if m.levels, m.failed = m.levels[:i], false; verb == "ROLLBACK" {
					m.levels = append(m.levels, postgresLevel{name, m.top().readOnly})
				}
				return verb
			}
		}
		return ""
	case m.failed, sql == Failure, verb == "SAVEPOINT" && !m.block:
		return ""
	case verb == "SAVEPOINT":
		m.levels = append(m.levels, postgresLevel{name, top.readOnly})
	case sql == readWrite && top.readOnly && len(m.levels) > 1:
		return ""
	case sql == defaultOn || sql == defaultOff:
		m.defaultOn = sql == defaultOn
	default:
		m.block = m.block || verb == "BEGIN"
		top.readOnly = strings.HasSuffix(sql, "READ ONLY") || top.readOnly && !strings.HasSuffix(sql, "READ WRITE")
	}
	return sql
}

func (m *postgresModel) Send(sql ...string) {
	for _, text := range sql {
		m.run(text)
	}
}

func (m *postgresModel) Sync() Status {
	m.history, m.skipping = append(m.history, "(sync)"), false
	switch {
	case m.failed:
		return Failed
	case m.block:
		return InBlock
	}
	m.levels = nil
	return Idle
}

func (m *postgresModel) Try(sql ...string) (Status, bool) {
	erred := m.erred
	m.Send(sql...)
	ok := !m.skipping
	m.erred = erred
	return m.Sync(), ok
}

func (m *postgresModel) Commit()             { m.run("COMMIT") }
func (m *postgresModel) Wait() bool          { return !m.erred }
func (m *postgresModel) Fail(*engine.Denial) { m.run(Failure) }

// In any order of statements, errors and changes of the lock, a read runs read-only, and the gate
// knows of every transaction in which a write runs.
func TestPostgresReadsNeverRunWritable(t *testing.T) {
	statements := map[string]classify.Statement{
		"read": {}, Failure: {}, "write": {Kind: classify.Edit}, defaultOff: {Kind: classify.Admin},
		"vacuum":                    {Kind: classify.Schema, Traits: classify.Standalone},
		"BEGIN":                     {Control: classify.Begin},
		"BEGIN READ ONLY":           {Control: classify.Begin, Access: classify.ReadOnly},
		"SET TRANSACTION READ ONLY": {Control: classify.SetTransaction, Access: classify.ReadOnly},
		readWrite:                   {Control: classify.SetTransaction, Access: classify.ReadWrite},
		"COMMIT":                    {Control: classify.Commit}, "ROLLBACK": {Control: classify.Rollback},
		"SAVEPOINT a": {Control: classify.Savepoint}, "RELEASE a": {Control: classify.Release}, "ROLLBACK TO a": {Control: classify.RollbackTo},
	}
	texts := append(slices.Sorted(maps.Keys(statements)), "read", "read", "write", "BEGIN", "COMMIT")
	reads, writes := 0, 0
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		m := &postgresModel{defaultOn: true}
		tx := &enginetest.Tx{}
		g := New(m, tx, false)
		for range 12 {
			tx.Lifted, m.erred = random.IntN(5) > 0, false
			n := 1 + random.IntN(4)
			for i := 0; i < n && !m.erred; i++ {
				sql := texts[random.IntN(len(texts))]
				statement := statements[sql]
				covered := statement.Kind != classify.Read
				if covered && !tx.Lifted {
					m.Fail(nil)
					break
				}
				if g.Enter(Step{Statement: &statement, Covered: covered, Alone: n == 1, Block: n > 1, Writable: tx.Lifted}); covered && !g.Open() {
					m.Fail(nil)
				} else if covered {
					tx.Write()
				}
				if !g.Executes(Step{Statement: &statement}) {
					break
				}
				if statement.Access == classify.ReadWrite && !g.Writable() {
					sql = "SET TRANSACTION READ ONLY"
				}
				g.Touch(&statement, Bound)
				switch tag := m.run(sql); {
				case tag == "read":
					reads++
					require.True(t, m.top().readOnly, "seed %d: %q", seed, m.history)
				case tag != "" && covered && !m.top().readOnly:
					writes++
					require.True(t, g.Open(), "seed %d: %q", seed, m.history)
				case tag != "":
					require.NoError(t, g.Leave(&statement, tag))
				}
			}
			require.NoError(t, g.End())
			tx.Idle()
			require.Equal(t, m.Sync(), g.Status(), "seed %d: %q", seed, m.history)
			require.True(t, m.block || m.defaultOn && !g.Open(), "seed %d: %q", seed, m.history)
		}
	}
	require.Greater(t, min(reads, writes), 2000)
}
