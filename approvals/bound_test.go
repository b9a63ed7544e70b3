package approvals

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"writegate/internal/activity"
	"writegate/locks"
)

func counted(rows, total int64, exact bool) activity.Statement {
	return activity.Statement{Impact: &activity.Impact{Rows: &rows, TotalRows: &total, Exact: exact}}
}

func TestCardBoundFollowsItsNumber(t *testing.T) {
	for name, c := range map[string]struct {
		statement activity.Statement
		earlier   *Overrun
		want      int64
	}{
		"exact":                   {counted(20, 20, true), nil, 22},
		"exact and small":         {counted(9, 9, true), nil, 9},
		"with cascades":           {counted(1, 101, true), nil, 111},
		"an estimate":             {counted(1, 1, false), nil, 11},
		"a large estimate":        {counted(500, 500, false), nil, 550},
		"no number":               {activity.Statement{}, nil, 1000},
		"measured":                {counted(1, 1, false), &Overrun{Rows: []int64{5000}}, 5500},
		"measured, below a guess": {counted(900, 900, false), &Overrun{Rows: []int64{50}}, 60},
		"measured, above a count": {counted(1, 1, true), &Overrun{Rows: []int64{50}}, 60},
		"counted since":           {counted(70, 70, true), &Overrun{Rows: []int64{50}}, 77},
		"an edit was measured":    {counted(1, 1, true), &Overrun{Rows: []int64{50}, Edited: true}, 1},
	} {
		bound := CardBound([]Reach{Measurable}, []activity.Statement{c.statement}, c.earlier, 1000)
		assert.Equal(t, c.want, *bound.Most(), name)
	}
}

func TestLongBatchWithNoNumbersHasARowForEachStatement(t *testing.T) {
	bound := CardBound(slices.Repeat([]Reach{Measurable}, 30), make([]activity.Statement, 30), nil, 10)
	assert.EqualValues(t, 30, *bound.Most())
}

func TestWordsSayWhatHasNoBound(t *testing.T) {
	words := func(maxRows int64, reaches ...Reach) string {
		return CardBound(reaches, make([]activity.Statement, len(reaches)), nil, maxRows).Words(reaches)
	}
	assert.Equal(t, "rolled back if it touches more than 1,000 rows", words(1000, NoWrite, Measurable, Rowless))
	assert.Equal(t, "rolled back if it touches more than 1 row; statement 2 has no bound, because it changes the schema", words(1, Measurable, Definition))
	assert.Equal(t, "none: there is no bound, because it is a bulk load, which only adds rows", words(1000, BulkLoad))
	assert.Equal(t, "none: there is no bound, because it may touch any number of rows", words(locks.Unlimited, Measurable))
}

func TestRevisionIsStaleOnlyIfTheBoundHasGrown(t *testing.T) {
	r := &Request{Terms: &Terms{Reaches: []Reach{Measurable}, MaxRows: 1000}}
	show := func(statement activity.Statement) {
		r.Card = &Card{Statements: []activity.Statement{statement}}
		r.Revise()
	}
	show(activity.Statement{})
	show(counted(5, 5, true))
	assert.Equal(t, 2, r.Revision)
	assert.False(t, r.Terms.GrownSince(1))
	assert.True(t, r.Terms.GrownSince(3), "there is no such revision")
	show(counted(50, 50, true))
	assert.False(t, r.Terms.GrownSince(1))
	assert.True(t, r.Terms.GrownSince(2))
	show(activity.Statement{Impact: &activity.Impact{Irreversible: true}})
	assert.True(t, r.Terms.GrownSince(1))
}
