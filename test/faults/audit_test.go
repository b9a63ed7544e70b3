package faults

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/test/lab"
)

// audit stops the crowd and the proxy, and holds three accounts against each other: the rows in the
// database, the log's file, and what the clients were told. It returns how many requests were held.
func (c *crowd) audit() (held int) {
	t, p := c.t, c.p
	t.Helper()
	c.stop()
	p.Stop(t)

	rows := c.auditRows()
	chain, err := os.ReadFile(filepath.Join(p.StateDir, audit.ChainFile))
	require.NoError(t, err)
	permitted, latest := map[string]bool{}, map[string]activity.Entry{}
	for line := range bytes.Lines(chain) {
		var entry activity.Entry
		require.NoError(t, json.Unmarshal(line, &entry))
		note := noteOf(&entry)
		if note == "" {
			continue
		}
		switch entry.Status {
		case activity.Pending:
			held++
		case activity.Running:
			assert.Equal(t, activity.Pending, latest[note].Status, "%s was permitted with no card", note)
			permitted[note] = entry.DecidedBy == lab.Operator
		}
		latest[note] = entry
	}
	for note := range rows {
		assert.True(t, permitted[note], "%s has no permission on record", note)
	}
	endings := map[activity.Status]int{}
	for note, entry := range latest {
		endings[entry.Status]++
		assert.False(t, entry.Status == activity.Running || entry.HeldUntil != nil, "%s was left open", note)
		if entry.Committed != nil {
			assert.Equal(t, *entry.Committed, rows[note], "whether %s committed, as logged and as it did: %+v", note, entry)
		}
		if rows[note] {
			assert.Contains(t, []activity.Status{activity.Succeeded, activity.Unknown}, entry.Status, "%s committed: %+v", note, entry)
		}
	}
	require.NotEmpty(t, rows)
	t.Logf("%d reads, %d held, %d rows, %d chained records; endings: %v", c.reads.Load(), held, len(rows), requireChain(t, p).Records, endings)
	return held
}

// auditRows holds the rows in the database against what the clients were told.
func (c *crowd) auditRows() map[string]bool {
	t, p := c.t, c.p
	t.Helper()
	rows := map[string]bool{}
	for _, note := range p.Notes(t) {
		assert.False(t, rows[note], "%s ran twice", note)
		assert.True(t, strings.HasPrefix(note, toApprove), "%s ran", note)
		rows[note] = true
	}
	for note, committed := range c.told.Range {
		assert.Equal(t, committed, rows[note.(string)], "whether %s committed, as its client was told and as it did", note)
	}
	return rows
}
