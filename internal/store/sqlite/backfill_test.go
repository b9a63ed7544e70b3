package sqlite

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/activity"
	"writegate/internal/store/storetest"
	"writegate/internal/store/tables"
)

func TestRequestsStoredWithoutTermsAreFound(t *testing.T) {
	d := newStateDir(t)
	s := d.open()
	request := storetest.Request("x", activity.Rejected)
	request.Tables, request.DecidedBy = []string{`shop."Orders"`}, "ops"
	storetest.Put(t, s, request)
	// This is what the migration that adds terms leaves.
	_, err := s.(*Store).database.Load().writer.Exec("DELETE FROM terms; UPDATE trail SET unindexed = (SELECT max(rowid) FROM requests)")
	require.NoError(t, err)
	assert.Equal(t, tables.Agreement{Checked: 1}, d.agreement())
	assert.Equal(t, []string{request.ID}, storetest.Found(t, d.open(), activity.Filter{Table: "orders", DecidedBy: "ops", Writes: true, Limit: 5}))
}
