package activity

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestStoredLeavesOutWhatOnlyACardMayShow(t *testing.T) {
	e := Entry{Editable: "private", Rules: []string{"private"}, Statements: []Statement{{
		SQL: "UPDATE t SET a = '<\xff>'", Params: []*string{nil, new("\xfe")},
		Impact: &Impact{Rows: new(int64(3)), Sample: &Sample{Columns: []string{"private"}}},
	}}}
	e.Original = e.Statements
	want := []Statement{{SQL: `UPDATE t SET a = '<\xff>'`, Params: []*string{nil, new(`\xfe`)}, Impact: &Impact{Rows: new(int64(3))}}}
	assert.Equal(t, Entry{Time: e.Time.UTC(), Statements: want, Original: want}, e.Stored())
	assert.NotNil(t, e.Statements[0].Impact.Sample, "the caller's card is unchanged")
}

func TestIDsDifferFromTheStart(t *testing.T) {
	ids, prefixes := map[string]bool{}, map[string]bool{}
	for range 100_000 {
		id := NewID()
		ids[id], prefixes[id[:2]] = true, true
	}
	assert.Len(t, ids, 100_000)
	assert.Len(t, prefixes, 32*32)
}
