package activity

import (
	"strings"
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

func TestClaim(t *testing.T) {
	type said struct {
		speaker string
		tokens  *int64
	}
	for sql, want := range map[string]said{
		"SELECT 1 /*speaker='analyst',tokens='420'*/;\n":              {"analyst", new(int64(420))},
		"/* tokens = '0', route='%2Fa', speaker='a%2Cb' */ SELECT 1":  {"a,b", new(int64(0))},
		`SELECT 1 /*speaker='o\'neil+%C3%A9'*/ /* other */`:           {"o'neil+é", nil},
		"/*speaker='first'*/ SELECT 1 /*speaker='last'*/":             {"last", nil},
		"SELECT 1 /*speaker='a',tokens='-1'*/":                        {"a", nil},
		"SELECT 1 /*speaker='%zz',tokens='7'*/":                       {"", new(int64(7))},
		"SELECT 1 /*speaker='%ff',tokens='99999999999999999999999'*/": {},
		"SELECT 1 /*speaker='" + strings.Repeat("a", 200) + "'*/":     {},
		"SELECT 1 /*loudspeaker='a',tokens=5*/":                       {},
		"SELECT $$/*speaker='a'*/$$":                                  {},
		"SELECT 1 /*speaker='a%":                                      {},
	} {
		var claim Claim
		claim.Read([]byte(sql))
		got := said{speaker: string(claim.Speaker())}
		if tokens, ok := claim.Tokens(); ok {
			got.tokens = &tokens
		}
		assert.Equal(t, want, got, sql)
	}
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
