package locks

import (
	"cmp"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
)

func TestModeTable(t *testing.T) {
	for _, c := range []struct {
		kind     classify.Kind
		sweeping bool
		runsIn   []Mode
	}{
		{classify.Read, false, Modes()},
		{classify.Edit, false, []Mode{AutoAcceptEdits, FullAccess}},
		{classify.Edit, true, []Mode{FullAccess}},
		{classify.Schema, false, []Mode{FullAccess}},
		{classify.Unknown, false, []Mode{FullAccess}},
		{classify.Admin, false, nil},
	} {
		var got []Mode
		for _, mode := range Modes() {
			if mode.Runs(c.kind, c.sweeping) {
				got = append(got, mode)
			}
		}
		assert.Equal(t, c.runsIn, got, c.kind)
	}
	assert.False(t, Mode("FULL-ACCESS").Runs(classify.Edit, false))
	assert.True(t, FullAccess.Wider(AutoAcceptEdits))
	assert.False(t, Supervised.Wider(Supervised))
}

var value = regexp.MustCompile(`\$?\d+|'[^']*'`)

func shape(sql string) Shape {
	found := Shape{Pattern: strings.Join(strings.Fields(value.ReplaceAllString(sql, "?")), " ")}
	for _, text := range value.FindAllString(sql, -1) {
		found.Values = append(found.Values, cmp.Or(map[byte]string{'$': AnyValue, '\'': classify.StringValue}[text[0]], classify.NumberValue))
	}
	return found
}

func shaped(w Write) Write {
	w.Shape = shape(w.SQL)
	return w
}

func TestRuleCoversOnlyItsOwnWrite(t *testing.T) {
	approved := Write{Agent: "coder", Database: "shop", SearchPath: "public", Kind: classify.Edit, SQL: "UPDATE t SET a = 1 WHERE id = 2"}
	rule, err := NewRule(Supervised, shaped(approved))
	require.NoError(t, err)
	assert.Equal(t, "UPDATE t SET a = ? WHERE id = ?", rule.Statement)
	for name, c := range map[string]struct {
		change  func(*Write, *Access)
		matches bool
	}{
		"other values":      {func(w *Write, _ *Access) { w.SQL = "UPDATE t  SET a = 7 WHERE id = $1" }, true},
		"other types":       {func(w *Write, _ *Access) { w.SQL = "UPDATE t SET a = 1 WHERE id = 'x'" }, false},
		"other shape":       {func(w *Write, _ *Access) { w.SQL += " OR true" }, false},
		"other agent":       {func(w *Write, _ *Access) { w.Agent = "reader" }, false},
		"other database":    {func(w *Write, _ *Access) { w.Database = "blog" }, false},
		"other search path": {func(w *Write, _ *Access) { w.SearchPath = "archive" }, false},
		"no search path":    {func(w *Write, _ *Access) { w.SearchPath = "" }, false},
		"stricter kind":     {func(w *Write, _ *Access) { w.Kind = classify.Unknown }, false},
		"other mode":        {func(_ *Write, a *Access) { a.Mode = AutoAcceptEdits }, false},
		"locked":            {func(_ *Write, a *Access) { a.Locked = true }, false},
		"exact rule":        {func(_ *Write, a *Access) { a.Rules[0].Exact = true }, false},
	} {
		write, access := approved, Access{Mode: Supervised, Rules: []Rule{rule}}
		c.change(&write, &access)
		_, ok := access.Match(shaped(write), shape, 1000)
		assert.Equal(t, c.matches, ok, name)
	}
	_, ok := Access{Mode: Supervised, Rules: []Rule{rule}}.Match(approved, func(string) Shape { return Shape{} }, 1000)
	assert.False(t, ok, "texts without a shape are not alike")
}

func TestSchemaNeedsTheExactTextAndAdminAlwaysAsks(t *testing.T) {
	write := Write{Agent: "coder", Kind: classify.Schema, SQL: "ALTER TABLE t ADD c int DEFAULT 1"}
	rule, err := NewRule(Supervised, shaped(write))
	require.NoError(t, err)
	access := Access{Mode: Supervised, Rules: []Rule{rule}}
	_, ok := access.Match(shaped(write), shape, 1000)
	assert.True(t, ok)
	_, ok = access.Match(shaped(Write{Agent: "coder", Kind: classify.Schema, SQL: "ALTER TABLE t ADD c int DEFAULT 2"}), shape, 1000)
	assert.False(t, ok)

	write.Kind = classify.Admin
	_, ok = access.Match(shaped(write), shape, 1000)
	assert.False(t, ok)
	_, err = NewRule(Supervised, shaped(write))
	assert.ErrorContains(t, err, "cannot be always-allowed")
}
