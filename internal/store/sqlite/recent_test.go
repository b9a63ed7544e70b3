package sqlite

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/impact/capture"
	"writegate/internal/store"
	"writegate/internal/store/storetest"
)

// crash gives the state directory as a kill at this moment would leave it.
func (d *stateDir) crash(s store.Store) *stateDir {
	s.(*Store).writing.Lock()
	defer s.(*Store).writing.Unlock()
	left := newStateDir(d.t)
	require.NoError(d.t, os.CopyFS(left.path, os.DirFS(d.path)))
	require.NoError(d.t, os.Remove(filepath.Join(left.path, FileName+"-shm")))
	return left
}

func TestRecentWriteAndItsRowsSurviveACrash(t *testing.T) {
	d := newStateDir(t)
	s := d.open()
	request := storetest.Put(t, s, storetest.Request("UPDATE orders", activity.Running))
	kept := storetest.Kept(request.ID, 1, time.Now(), capture.Change{Before: capture.Row{[]byte("1"), nil}})
	require.NoError(t, s.Keep(t.Context(), kept, store.Synced))

	s = d.crash(s).open()
	assert.Equal(t, request.Entry, storetest.Get(t, s, request.ID).Entry)
	assert.Equal(t, []string{request.ID}, storetest.Found(t, s, activity.Filter{Table: "shop.orders", Key: "1", Limit: 10}))
	rows, err := s.KeptBy(t.Context(), request.ID)
	require.NoError(t, err)
	assert.Equal(t, []*store.Kept{kept}, rows)
}

// A power cut may take from the tables the mark of a statement that has run.
func TestTheTrailRestoresWhatWasTakenFromAPlan(t *testing.T) {
	d := newStateDir(t)
	plan := storetest.Request("x", activity.Approved)
	plan.Terms = &approvals.Terms{MaxRows: 1}
	storetest.Put(t, d.open(), plan)
	runAndLose := func(status activity.Status) (store.Store, string) {
		d.stop()
		behind := d.read(FileName)
		taker := storetest.Request("x", status)
		taker.Plan, taker.Statements[0].PlanStatement = plan.ID, 3
		storetest.Put(t, d.open(), taker)
		d.stop()
		d.write(FileName, behind)
		return d.open(), taker.ID
	}

	s, taker := runAndLose(activity.Running)
	takes, err := s.Takes(t.Context(), plan.ID, 0, 10)
	require.NoError(t, err)
	assert.Equal(t, []store.Take{{Step: 2, Turn: 1, Request: taker}}, takes)
	assert.NotNil(t, storetest.Get(t, s, plan.ID).Terms)

	s, _ = runAndLose(activity.Failed)
	assert.Nil(t, storetest.Get(t, s, plan.ID).Terms)
}

func TestWritesAreRefusedWhileTheTablesTakeNone(t *testing.T) {
	s, ctx := newStateDir(t).open().(*Store), t.Context()
	exec := func(sql string) {
		_, err := s.database.Load().writer.Exec(sql)
		require.NoError(t, err)
	}
	exec("CREATE TRIGGER broken BEFORE INSERT ON requests BEGIN SELECT raise(ABORT, 'no room'); END")
	first := storetest.Put(t, s, storetest.Request("x", activity.Running))
	require.ErrorContains(t, s.Check(ctx), "no room")
	require.ErrorContains(t, s.Put(ctx, storetest.Request("x", activity.Running), store.Synced), "no room")
	assert.Equal(t, first, storetest.Get(t, s, first.ID))

	exec("DROP TRIGGER broken")
	require.NoError(t, s.Check(ctx))
	assert.Equal(t, []string{first.ID}, storetest.Found(t, s, activity.Filter{Limit: 10}))
}
