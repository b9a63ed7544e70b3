package faults

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/internal/engine"
	"writegate/internal/store/accessfile"
	"writegate/test/lab"
)

// limitFiles stops the proxy from writing any file beyond a size, as a full disk would, until free is called.
func limitFiles(t *testing.T, p *lab.Proxy, size int64) (free func()) {
	var usual unix.Rlimit
	require.NoError(t, unix.Prlimit(p.Process.PID(), unix.RLIMIT_FSIZE, nil, &usual))
	require.NoError(t, unix.Prlimit(p.Process.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: uint64(size), Max: usual.Max}, nil))
	return func() { require.NoError(t, unix.Prlimit(p.Process.PID(), unix.RLIMIT_FSIZE, &usual, nil)) }
}

func TestFaultFullDisk(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t, "--mode", "auto-accept-edits")
		session, early, doomed := p.Connect(t), p.Connect(t), p.Connect(t)
		early.Exec(t, "BEGIN")
		early.Exec(t, "INSERT INTO notes (body) VALUES ('early')")
		doomed.Exec(t, "BEGIN")
		doomed.Exec(t, changeOrder)
		held := session.Go("DELETE FROM orders")
		card := p.Card(t)

		// There is room for the start of one more record.
		chain, err := os.Stat(filepath.Join(p.StateDir, audit.ChainFile))
		require.NoError(t, err)
		free := limitFiles(t, p, chain.Size()+40)
		const cause = "file too large"
		assert.Contains(t, p.Fails(t, "approve", card.ID), cause)
		assert.Contains(t, held.Denied(t, engine.Unrecorded), cause)
		session.Go(insertNote, "by mode").Denied(t, engine.Unrecorded)
		session.Go("DELETE FROM orders").Denied(t, engine.Unrecorded)
		assert.Contains(t, p.Fails(t, "mode", lab.Connection, "full-access", "--yes"), cause)
		assert.Contains(t, p.Run(t, "status"), cause)
		assert.Equal(t, 1.0, p.Metric(t, "writegate_log_failing"))
		requireReads(t, session)
		early.Exec(t, "COMMIT") // its write is on record

		// With no room at all, locking still takes effect.
		limitFiles(t, p, 0)
		assert.Contains(t, p.Fails(t, "lock", lab.Connection), "locked, but a restart would undo it")
		requireUndone(t, p)
		doomed.Go("COMMIT").Denied(t, engine.Locked)
		session.Go(insertNote, "locked").Denied(t, engine.Locked)

		free()
		lab.Until(t, "the log to catch up", func() bool {
			return p.Entry(t, "early").Committed != nil && p.Entry(t, changeOrder).Committed != nil
		})
		assert.Equal(t, new(true), p.Entry(t, "early").Committed)
		assert.Equal(t, new(false), p.Entry(t, changeOrder).Committed)
		assert.Equal(t, activity.Refused, entryOf(t, p, card.ID).Status)

		lab.Until(t, "the lock to be recorded", func() bool {
			return slices.ContainsFunc(p.Activity(t), func(e activity.Entry) bool { return e.Tool == "lock" })
		})

		// So has the access file, or a restart would lift the lock.
		lab.Until(t, "the lock to be saved", func() bool {
			return accessfile.Open(p.StateDir).Access(lab.Connection).Locked
		})
		p.Unlock(t, "--mode", "full-access")
		session.Exec(t, insertNote, "after")
		assert.Equal(t, []string{"early", "after"}, p.Notes(t))
		assert.Equal(t, "10", p.DB.Value(t, "SELECT count(*) FROM orders"))
		requireChain(t, p)
	})
}
