package sqlite

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/internal/fulldisk"
	"writegate/internal/store"
	"writegate/internal/store/storetest"
	"writegate/internal/store/tables"
)

var longText = strings.Repeat("x", 2*activity.LongTextBytes)

func (d *stateDir) agreement() tables.Agreement {
	d.t.Helper()
	agreement, err := Verify(d.t.Context(), d.path)
	require.NoError(d.t, err)
	return agreement
}

func (d *stateDir) archive() {
	d.stop()
	require.NoError(d.t, os.Remove(filepath.Join(d.path, audit.ChainFile)))
	require.NoError(d.t, os.Remove(filepath.Join(d.path, audit.HeadFile)))
}

func TestVerifyNamesWhatDiffers(t *testing.T) {
	for change, want := range map[string]string{
		"UPDATE requests SET body = replace(body, 'UPDATE', 'SELECT') WHERE id = ?": "differs",
		"UPDATE requests SET body = 'junk' WHERE id = ?":                            "differs",
		"UPDATE requests SET agent = 'other' WHERE id = ?":                          "differs",
		"UPDATE texts SET statements = x'00027801' WHERE id = ?":                    "differs",
		"DELETE FROM terms WHERE request = ?":                                       "differs",
		"DELETE FROM texts WHERE id = ?":                                            "differs",
		"DELETE FROM requests WHERE id = ?":                                         "is on the chain, and missing",
		"UPDATE trail SET seq = 1 WHERE ? != ''":                                    "is in the store, and not",
	} {
		d := newStateDir(t)
		s := d.open()
		untouched := storetest.Put(t, s, storetest.Request("x", activity.Refused))
		request := storetest.Put(t, s, storetest.Request(longText, activity.Refused))
		require.Equal(t, tables.Agreement{Checked: 2}, d.agreement())
		_, err := s.(*Store).database.Load().writer.Exec(change, request.ID)
		require.NoError(t, err)
		for range 2 {
			_, err = Verify(t.Context(), d.path)
			require.ErrorContains(t, err, request.ID+`" `+want, change)
			assert.NotContains(t, err.Error(), untouched.ID)
			d.stop()
		}
	}
}

func TestVerifyUnderLoad(t *testing.T) {
	d := newStateDir(t)
	s := d.open()
	var stop atomic.Bool
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop.Store(true)
	writer.Go(func() {
		for n := 0; n < 2000 && !stop.Load(); n++ {
			request := storetest.Request(longText[:1+n%2*activity.LongTextBytes], activity.Pending)
			assert.NoError(t, s.Put(t.Context(), request, store.Logged))
			request.Status, request.DecidedBy, request.Statements[0].Impact = activity.Approved, "ops", &activity.Impact{Note: "counted"}
			assert.NoError(t, s.Put(t.Context(), request, store.Stored))
			if n%3 > 0 {
				_, err := store.Update(t.Context(), s, request.ID, store.Logged, func(r *approvals.Request) error { return r.Move(activity.Running) })
				assert.NoError(t, err)
			}
		}
	})
	for round := 0; d.agreement().Checked < 50 || round < 5; round++ {
		require.False(t, t.Failed())
	}
}

func TestVerifyAfterArchiving(t *testing.T) {
	d := newStateDir(t)
	assert.Zero(t, d.agreement())
	storetest.Put(t, d.open(), storetest.Request("x", activity.Refused))
	held := storetest.Put(t, d.open(), storetest.Request(longText, activity.Pending))
	d.archive()
	assert.Equal(t, tables.Agreement{Older: 2}, d.agreement())

	s := d.open()
	_, err := store.Update(t.Context(), s, held.ID, store.Logged, (*approvals.Request).Abandon)
	require.NoError(t, err)
	storetest.Put(t, s, storetest.Request("x", activity.Refused))
	assert.Equal(t, tables.Agreement{Checked: 2, Older: 1}, d.agreement())

	d.stop()
	d.write(FileName, nil)
	d.open()
	assert.Equal(t, tables.Agreement{Checked: 2}, d.agreement())
}

func TestPowerCutAfterArchivingLosesNoPermit(t *testing.T) {
	d := newStateDir(t)
	storetest.Put(t, d.open(), storetest.Request("x", activity.Refused))
	d.archive()
	s := d.open()
	synced := d.read(FileName)
	request := storetest.Put(t, s, storetest.Request("y", activity.Running))
	d.stop()
	d.write(FileName, synced)
	assert.Equal(t, activity.Running, storetest.Get(t, d.open(), request.ID).Status)
}

func TestChangeThatCannotCommitLeavesNoRecord(t *testing.T) {
	fulldisk.Test(t, func(limit fulldisk.Limit) {
		d := newStateDir(t)
		s := d.open()
		request := storetest.Request("x", activity.Pending)
		// There is room for the record, and none for a page.
		limit(2048, func() { require.Error(t, s.Put(t.Context(), request, store.Synced)) })
		storetest.Put(t, s, storetest.Request("y", activity.Refused))
		assert.NotContains(t, string(d.read(audit.ChainFile)), request.ID)
		_, err := audit.Verify(d.path)
		require.NoError(t, err)
		assert.Equal(t, tables.Agreement{Checked: 1}, d.agreement())
	})
}
