package activity

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLongTextsSurviveBeingWrittenInChunksAndAmended(t *testing.T) {
	log := open(t, t.TempDir())
	long := func(of string) string { return strings.Repeat(of, chunkBytes/2) }
	entry := Entry{
		ID: NewID(), Time: time.Now().UTC(), Status: Running,
		Statements: []Statement{
			{SQL: long("楓😀\"\x01"), Params: []*string{nil, new("short"), new(long("\\é\n"))}, Body: long("body")},
			{SQL: "short", Params: []*string{}},
		},
		Original: []Statement{{SQL: long("original"), Params: []*string{}}},
	}
	require.NoError(t, log.Append(entry, true))
	entry.Status = Succeeded
	amend, err := log.Shelve(entry)
	require.NoError(t, err)

	followed := log.Follow(t.Context(), Filter{})
	require.NoError(t, amend(func(e *Entry) { e.Committed = new(true) }))
	entry.Committed = new(true)
	stored, err := log.Get(entry.ID)
	require.NoError(t, err)
	assert.True(t, assert.ObjectsAreEqual(entry, stored))
	assert.True(t, assert.ObjectsAreEqual(entry, <-followed))
	report, err := log.Verify()
	require.NoError(t, err)
	assert.EqualValues(t, 3, report.Records)
}
